"""Runs and heap profiles keep their order, and age, after a clock has been ahead."""

import json
import uuid

import grpc
import pytest
from harness import PRELOAD, RUNFILES, TIMEOUT, Stub, wait_for
from store_harness import Store
from trace_harness import CHROME

YEARS = 10 * 365 * 24 * 3600


class Shelf:
    """The runs or the profiles of one service, whose clock can be set."""

    def __init__(self, w, kind, flags="", env=None):
        self.w, self.kind, self.flags = w, kind, flags
        self.env = env or {}
        self.noun = {"trace": "run", "heap": "profile"}[kind]
        self.server = None
        w.must(f"gcc -shared -fPIC {RUNFILES}/integration_tests/testdata/clock_ahead.c -o ahead.so")
        w.write("trace.json", CHROME)

    def start(self, ahead=0, flags=""):
        self.stop()
        self.clock = PRELOAD | {"LD_PRELOAD": f"{self.w.dir}/ahead.so"} if ahead else {}
        self.clock |= {"CLOCK_AHEAD_SECS": str(ahead)}
        server = type("Server", (Store,), {"program": f"kiln-{self.kind}"})
        env = self.env | self.clock
        self.server = server(self.w, f"{self.flags} {flags}", env, dir=self.w.kiln_dir)

    def stop(self):
        if self.server:
            self.server.stop()

    def json(self, arguments):
        return json.loads(self.w.kiln(f"{self.kind} {arguments} --json"))

    def add(self):
        if self.kind == "trace":
            return self.w.must("kiln trace import trace.json").stdout.decode().strip()
        return self.w.must("kiln heap run -- true", env=self.clock).stderr.decode().split()[3]

    def latest(self):
        return self.json("show latest" if self.kind == "trace" else "top")[self.noun]["id"]

    def ids(self):
        return [row["id"] for row in self.json("list")[f"{self.noun}s"]]

    def ids_by_pages(self, server=None, page_size=1):
        with grpc.insecure_channel((server or self.server).address) as channel:
            stub = Stub(channel, f"protos/kiln/{self.kind}/v1/{self.kind}.binpb")
            method = f"List{self.noun.title()}s"
            request, ids = getattr(stub, f"{method}Request")(page_size=page_size), []
            while not ids or request.page_token:
                page = getattr(stub, method)(request, timeout=TIMEOUT)
                ids += [row.id for row in getattr(page, f"{self.noun}s")]
                request.page_token = page.next_page_token
            return ids


@pytest.fixture(params=["trace", "heap"])
def shelf(request, w):
    shelf = Shelf(w, request.param)
    yield shelf
    shelf.stop()


@pytest.mark.parametrize("backend", ["disk", "s3"])
def test_what_is_made_after_the_clock_is_back_is_the_latest(request, shelf, farm, backend):
    if backend == "s3":
        shelf.flags, shelf.env = f"--s3 s3://farm/{uuid.uuid4()}", request.getfixturevalue("s3").env
    shelf.start()
    made = [shelf.add()]
    shelf.start(ahead=YEARS)
    made += [shelf.add(), shelf.add()]
    shelf.start()
    assert shelf.latest() == made[-1]
    made += [shelf.add(), shelf.add()]
    assert shelf.latest() == made[-1] and shelf.ids() == shelf.ids_by_pages() == made[::-1]
    gateway = farm.gateway(f"--{shelf.kind}-at {shelf.server.url}")
    assert shelf.ids_by_pages(gateway, 2) == shelf.ids_by_pages(gateway, 9) == made[::-1]
    # Also when the time of the jump has come.
    shelf.start(ahead=2 * YEARS)
    assert shelf.ids() == made[::-1]


def test_what_was_made_ahead_goes_first_for_room_and_for_its_age(shelf):
    shelf.start(ahead=YEARS)
    early = shelf.add()
    shelf.start()
    later = shelf.add()
    room = shelf.json("stats")[f"{shelf.noun}_bytes"]
    shelf.start(flags=f"--max-{shelf.noun}s-size {room - 1}")
    wait_for(lambda: early not in shelf.ids(), "the sweep")
    assert shelf.ids() == [later]
    shelf.start(ahead=YEARS)
    shelf.add()
    shelf.start(flags=f"--max-{shelf.noun}-age-secs 1")
    shelf.add()
    wait_for(lambda: shelf.ids() == [], "the sweep")


@pytest.mark.parametrize("shelf", ["heap"], indirect=True)
def test_a_live_profile_comes_first_and_an_import_from_the_future_takes_its_turn(shelf, h):
    shelf.start(ahead=YEARS)
    imported = shelf.add()
    h.text("export -o it.kiln")
    h.text(f"rm {imported}")
    shelf.add()
    shelf.start()
    with h.obedient("kiln heap run --"):
        assert h.top()["profile"]["is_live"]
    h.text("import it.kiln")
    assert shelf.latest() == imported
    assert shelf.add() == shelf.latest()
