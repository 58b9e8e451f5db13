"""kiln-heap: its queries, its exports, and what it stores."""

import contextlib
import json
import os
import re
import shutil
import signal
import xml.etree.ElementTree as xml
from pathlib import Path

import grpc
import pytest
from harness import TIMEOUT, Stub, skipping_clock, wait_for
from heap_harness import EXACT, MEBIBYTE, SOURCES, Heap, known_bytes, names
from machine import chromium
from store_harness import Store, fails_with, secure_flags

SVG = "{http://www.w3.org/2000/svg}"
MARKUP = "<script>alert(1)</script>]]>&amp;'"


class Server(Store):
    """A kiln-heap on a port. Its client takes no larger messages than any gRPC client does."""

    program = "kiln-heap"

    def connect(self):
        self.channels.append(
            grpc.insecure_channel(self.address, [("grpc.use_local_subchannel_pool", 1)])
        )
        return Stub(self.channels[-1], "protos/kiln/heap/v1/heap.binpb")

    def call(self, method, **fields):
        request = getattr(self.client, f"{method}Request")(**fields)
        return getattr(self.client, method)(request, timeout=TIMEOUT)

    @property
    def h(self):
        return Heap(self.w, KILN_GATEWAY=self.url)


@pytest.fixture
def start(w):
    with contextlib.ExitStack() as stack:

        def start(*arguments, **options):
            server = Server(w, *arguments, **options)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def known(h):
    return h.profile(h.build("known.c"))


# --- Queries.


def test_list_top_and_rm(h):
    assert "no profiles yet" in h.text("list") and "kiln heap run --" in h.error("top")
    first, second = (h.profile(f"{h.build('known.c')} {scale}") for scale in (1, 2))
    assert h.json("list")["profiles"] == [second["profile"], first["profile"]]
    assert h.top() == second and second["profile"]["peak_bytes"] == 6 * 10**6 + 10
    assert re.search(rf"{first.id} .* ended +1 +2.9 MiB +\S+known\d+ 1\n", h.text("list"))
    assert re.search(
        r"976.6 KiB retained in 1000 blocks\n +planted_leak\n +main\n", h.text(f"top {first.id}")
    )
    assert "5000 freed, most within 10 µs" in h.text(f"top {first.id} --by allocated")
    assert len(h.top("--limit 2").only["stacks"]) == 2
    assert sorted(map(names, h.top("--depth 1").only["stacks"])) == sorted(
        [name] for name in known_bytes(1)
    )
    assert "has no such process" in h.error("top --pid 1")
    h.text("rm latest")
    assert h.ids() == [first.id] and "there is no profile" in h.error(f"top {second.id}")
    assert "there is no profile" in h.error(f"rm {second.id}") and "there is no profile" in h.error(
        "top ../x"
    )
    h.text(f"rm {first.id}")
    assert [
        path for path in h.w.kiln_dir.glob("heap/v1/profiles/objects/**/*") if path.is_file()
    ] == []


def test_diff_matches_stacks_across_builds(h, known):
    later = h.profile(f"{h.build('known.c', '-O1')} 3")
    diff = h.json(f"diff {known.id} {later.id}")
    assert (diff["base_bytes"], diff["bytes"], diff["error_bytes"]) == (10**6, 3 * 10**6, 0)
    changes = h.json(f"diff {later.id} {known.id} --by allocated --depth 1")["changes"]
    assert [(names(row)[0], row["change_bytes"]) for row in changes] == [
        ("spike", -6 * 10**6),
        ("churn", -3 * 10**6),
        ("planted_leak", -2 * 10**6),
    ]
    assert re.search(
        r"\+1.9 MiB, from 976.6 KiB to 2.9 MiB\n +planted_leak",
        h.text(f"diff {known.id} latest --depth 2"),
    )
    assert h.json(f"diff {known.id} latest --mappings")["bytes"] == 11 * MEBIBYTE
    for seed in 1, 2:
        h.profile(f"{h.build('known.c')} 50", f"--seed {seed}")
    assert (
        "which may be chance"
        in h.text(f"diff {h.ids()[1]} latest").split("In all")[1].splitlines()[0]
    )


def test_watch_streams_a_live_profile_to_its_end(h):
    with h.obedient(f"kiln heap run {EXACT} --") as process:
        watcher = h.w.start("kiln heap watch --json --interval 20ms --limit 1")
        moments = map(json.loads, watcher.stdout)
        first = next(moments)
        assert first["profile"]["is_live"] and first["processes"][0]["state"] == "STATE_RUNNING"
        process.tell("+7")
        grown = next(
            m["processes"][0] for m in moments if m["processes"][0]["retained_bytes"] > 7 * MEBIBYTE
        )
        assert names(grown["stacks"][0])[0] == "hoard"
        assert h.top().only.figures("hoard")[1] == 7 * MEBIBYTE and " live " in h.text("list")
    last = list(moments)[-1]
    assert (watcher.wait(TIMEOUT), watcher.stderr.read()) == (0, b"")
    assert not last["profile"]["is_live"]
    assert last["processes"][0]["state"] == "STATE_EXITED"
    assert re.search(r"7.0 MiB retained .* hazards\d+\n.*The profile has ended", h.text("watch"))


def test_a_long_answer_comes_in_pages_that_any_client_takes(h, start):
    server = start(dir=h.w.kiln_dir)
    process = h.profile(f"{h.build('hazards.c')} many_stacks 13", view="--expand-frames").only
    assert len(process["stacks"]) == 2**13 and process["allocated_count"] == 2**13
    pages = list(server.call("Top", profile_id="latest", view={"expand_frames": True}))
    parts = [part for page in pages for part in page.processes]
    assert len(parts) > 4 and [part.is_continuation for part in parts] == [False] + [True] * (
        len(parts) - 1
    )
    assert sum(len(part.stacks) for part in parts) == 2**13


def test_requests_that_make_no_sense(h, start, known):
    h.w.kiln("down")
    server = start(dir=h.w.kiln_dir)
    h.profile("true")
    page = server.call("ListProfiles", page_size=1)
    rest = server.call("ListProfiles", page_size=1, page_token=page.next_page_token)
    assert [profile.id for profile in rest.profiles] == [known.id] and not rest.next_page_token
    with fails_with("INVALID_ARGUMENT", "page token"):
        server.call("ListProfiles", page_token="../..")
    with fails_with("INVALID_ARGUMENT", "measure"):
        list(server.call("Top", profile_id="latest", view={"measure": 9}))
    with fails_with("INVALID_ARGUMENT", "format"):
        list(server.call("Export", profile_id="latest"))
    with fails_with("INVALID_ARGUMENT", "interval"):
        list(server.call("Watch", profile_id="latest", interval_ms=1))
    with fails_with("NOT_FOUND"):
        server.call("Collect", profile_id="../../run")


# --- Exports.


def test_gos_pprof_reads_the_export(h, known):
    pprof = Path("/usr/lib/go-1.19/pkg/tool/linux_amd64/pprof")
    h.text("export -o heap.pb.gz")

    def cumulative(flags):
        text = h.w.must(f"{pprof} -top -nodefraction=0 -unit=B {flags} heap.pb.gz").stdout.decode()
        rows = re.findall(r"(\d+)B? +[\d.]+% +(\w+)(?: \(inline\))?$", text, re.M)
        return {name: int(amount) for amount, name in rows}

    for place, flags in enumerate(["-alloc_space", "", "-sample_index=peak_space"]):
        found = cumulative(flags)
        assert {name: found.get(name, 0) for name in known_bytes(1)} == {
            name: figures[place] for name, figures in known_bytes(1).items()
        }
    assert cumulative("-alloc_objects")["churn"] == 5000
    assert re.search(
        rb"leak_one \S+known.c:\d+", h.w.must(f"{pprof} -top -lines heap.pb.gz").stdout
    )


def test_folded_stacks(h, known):
    assert list(h.folded("").values()) == [10**6]
    assert next(iter(h.folded(""))).startswith("_start;") and next(iter(h.folded(""))).endswith(
        ";main;planted_leak"
    )
    assert h.folded("--by peak --depth 1") == {"spike": 3 * 10**6, "born_here": 10}
    assert h.folded("--mappings --depth 1") == {"mappings": 11 * MEBIBYTE}
    program = h.build("known.c")
    h.profile(f"sh -c '{program}; {program}; true'")
    assert h.folded("--depth 1")[f"{program.name};planted_leak"] == 2 * 10**6


def test_odd_names_stay_text(h):
    profile = h.profile(f"{h.build('names.c')} '</text><script>'")
    assert [names(stack)[0] for stack in profile.only["stacks"]] == [
        MARKUP,
        "semi;colon\x01?\uffffé",
    ]
    assert "\x01" not in h.text("top")
    assert h.folded("--depth 1") == {MARKUP.replace(";", ":"): 30000, "semi:colon ?\uffffé": 10000}
    graph = xml.fromstring(h.text("export --format svg"))
    labels = [text.text for text in graph.iter(f"{SVG}text")]
    assert (
        MARKUP in labels and "semi;colon???é" in labels and labels[0].endswith("'</text><script>'")
    )
    (script,) = graph.iter(f"{SVG}script")
    assert "alert" not in script.text


DRIVER = """<!doctype html><object id="o" data="heap.svg" width="1000"></object>
<pre id="out"></pre><script>
onload = () => {
  const page = o.contentDocument, found = {};
  const frame = name => [...page.querySelectorAll(".frame")]
    .find(f => f.querySelector("text").textContent == name);
  const click = node => node.dispatchEvent(new MouseEvent("click"));
  const widths = () => [%s, "main"]
    .map(name => Math.round(frame(name).querySelector("rect").getBoundingClientRect().width));
  found.first = widths();
  click(frame(%s));
  found.zoomed = widths();
  found.hidden = page.querySelectorAll('[style*="none"]').length;
  page.defaultView.prompt = () => "SCRIPT";
  click(page.getElementById("search"));
  found.note = page.getElementById("note").textContent;
  found.matches = page.querySelectorAll(".match").length;
  click(page.getElementById("reset"));
  found.reset = widths();
  found.scripts = page.querySelectorAll("script").length;
  out.textContent = JSON.stringify(found);
};
</script>"""


def test_the_flame_graph_zooms_and_searches_in_a_browser(h):
    browser = chromium()
    h.profile(h.build("names.c"))
    h.text("export -o heap.svg")
    name = json.dumps(MARKUP).replace("<", "\\x3c")
    h.w.write("driver.html", DRIVER % (name, name))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    done = h.w.must(
        f"{browser} {flags} --user-data-dir=browser --dump-dom file://{h.w.dir}/driver.html",
        env={"HOME": str(h.w.root)},
    )
    assert json.loads(re.search(rb'<pre id="out">(.*?)</pre>', done.stdout)[1]) == {
        "first": [750, 1000],
        "zoomed": [1000, 1000],
        "hidden": 1,
        "note": "SCRIPT: 75.0%",
        "matches": 1,
        "reset": [750, 1000],
        "scripts": 1,
    }


# --- Names.


def test_a_binary_that_has_gone_or_changed_is_not_misnamed(h):
    def top_frame(flags):
        shutil.copy(h.build("known.c", flags), h.w / "app")
        process = h.profile(f"sh -c './app && cp {h.build('known.cc')} app'").of("app")
        return names(process["stacks"][0])[0], process["warnings"]

    for flags in "", "-Wl,--build-id=none":
        name, warnings = top_frame(flags)
        assert re.fullmatch(r"app\+0x[0-9a-f]+", name) and "is another build now" in warnings[0]
    h.profile(h.build("known.c"))
    assert top_frame("") == ("planted_leak", [])
    unmarked = h.profile(h.build("known.c", "-Wl,--build-id=none")).only
    assert names(unmarked["stacks"][0])[0] == "planted_leak"


def test_a_running_program_is_indexed_before_its_file_goes(h):
    shutil.copy(h.build("hazards.c"), h.w / "app")
    with h.obedient(f"kiln heap run {EXACT} -- sh -c 'exec ./app obey'") as process:
        process.tell("+2")
        wait_for(lambda: h.json("stats")["built_index_count"] >= 2, "the indexes")
        (h.w / "app").unlink()
        h.w.kiln("down")
    assert h.top().only.figures("hoard")[1] == 2 * MEBIBYTE


def test_a_node_adopts_what_a_killed_job_left(h, start):
    jobs, stale = h.w.root / "jobs", h.w.root / "jobs/stale/heap"
    clock = h.w.write("clock")
    stale.mkdir(parents=True)
    os.utime(stale, (0, 0))
    (jobs / "job/heap").mkdir(parents=True)
    h.w.kiln_dir.mkdir(exist_ok=True)
    (h.w.kiln_dir / "heap").symlink_to(jobs / "job/heap")
    stored = h.profile(h.build("known.c"))
    shutil.copy(h.build("hazards.c"), h.w / "app")
    with h.obedient(f"kiln heap run {EXACT} -- sh -c 'exec ./app obey'") as process:
        process.tell("+2")
        wait_for(lambda: h.json("stats")["built_index_count"] >= 3, "the indexes")
        node = start(f"--adopt {jobs}", skipping_clock(h.w, ahead_by=clock))
        wait_for(lambda: not stale.parent.exists(), "a round")
        assert node.h.ids() == []
        (h.w / "app").unlink()
        for pid in process.pid, h.top().only["pid"], *h.w.daemon_pids("heap"):
            os.kill(pid, signal.SIGKILL)
        process.wait()
    os.truncate(clock, 5)  # the next round is due
    wait_for(lambda: not (jobs / "job/heap/v1").exists(), "the adoption")
    assert without_size(node.h.top(stored.id)) == without_size(stored)
    killed = node.h.top().only
    assert (killed["state"], killed.figures("hoard")[1]) == ("STATE_KILLED", 2 * MEBIBYTE)


def test_a_separate_debug_file(h):
    (h.w / "debug").mkdir()
    h.w.must(f"objcopy --only-keep-debug {h.build('known.c')} debug/app.debug")
    h.w.must(f"objcopy --strip-all --add-gnu-debuglink=debug/app.debug {h.build('known.c')} app")
    assert names(h.profile("./app").only["stacks"][0])[0].startswith("app+0x")
    h.w.kiln("down")
    h.env["KILN_DEBUG_DIR"] = str(h.w / "debug")
    assert names(h.profile("./app").only["stacks"][0])[0] == "planted_leak"


# --- What is stored.


def without_size(profile):
    return {**profile, "profile": {**profile["profile"], "size_bytes": 0}}


def test_a_profile_goes_to_another_machine_as_a_file(h, other, known):
    h.text("export -o it.kiln")
    there = Heap(other)
    for _ in range(2):
        assert there.text(f"import '{h.w / 'it.kiln'}'") == f"{known.id}\n"
    assert without_size(there.top()) == without_size(known) and there.ids() == [known.id]
    whole = (h.w / "it.kiln").read_bytes()
    flipped = whole[:40] + bytes([whole[40] ^ 1]) + whole[41:]
    for content, words in [
        (b"", "no file of"),
        (b"\x1f\x8b" * 20, "no file of"),
        (whole[:-5], "cut short"),
        (flipped, "damaged"),
        (b"KILNHEAP\2" + whole[9:], "later version"),
    ]:
        assert words in there.error("import -", input=content)


def test_what_the_first_format_stored_still_opens(h):
    """An archive, and a ledger that was never collected, both of known.c."""
    fixture = json.loads((SOURCES / "format-1.json").read_text())
    h.text("import -", input=bytes.fromhex(fixture["archive"]))
    assert {name: h.top().only.figures(name) for name in known_bytes(1)} == known_bytes(1)
    session = h.w.kiln_dir / "heap/sessions" / ("f" * 19)
    session.mkdir(parents=True)
    ledger = bytearray(fixture["ledger_size"])
    for offset, part in fixture["ledger_parts"].items():
        ledger[int(offset) : int(offset) + len(part) // 2] = bytes.fromhex(part)
    (session / ("1" * 19)).write_bytes(ledger)
    process = h.top().only
    assert (process["retained_bytes"], process["peak_bytes"], process["mapped_retained_bytes"]) == (
        10**6,
        3 * 10**6 + 10,
        11 * MEBIBYTE,
    )


def test_a_ledger_of_a_later_version_is_kept(h):
    session = h.w.kiln_dir / "heap/sessions" / ("1" * 19)
    session.mkdir(parents=True)
    (session / ("2" * 19)).write_bytes(b"KILNLDG\2" + bytes(8000))
    assert "later version of Kiln" in h.error(f"top {session.name}")
    wait_for(lambda: h.json("stats")["failed_collection_count"], "the collector's try")
    assert h.profile("true").id == h.ids()[0] and len(list(session.parent.glob("*/2*"))) == 1


def test_damage_is_named_and_hides_no_other_profile(h, known):
    later = h.profile(h.build("known.c"))
    (stacks,) = h.w.kiln_dir.glob(f"heap/v1/profiles/objects/stacks/{later.id}-*")
    stacks.write_bytes(stacks.read_bytes()[:-1] + bytes([stacks.read_bytes()[-1] ^ 1]))
    assert f"profile {later.id}, process {later.only['pid']}" in h.error("top")
    (h.w.kiln_dir / f"heap/v1/profiles/objects/summaries/{later.id}").write_bytes(b"junk")
    assert h.ids() == [known.id]


def test_old_profiles_make_room(h, start, known):
    h.w.kiln("down")
    start(f"--max-profiles-size {known['profile']['size_bytes'] * 5 // 2}", dir=h.w.kiln_dir)
    ids = [h.profile(h.build("known.c")).id for _ in range(3)]
    wait_for(lambda: h.ids() == ids[:0:-1], "the sweep")
    assert h.json("stats")["expired_profile_count"] == 2


def test_a_profile_above_the_limit_takes_no_others_with_it(h, start, known):
    h.w.kiln("down")
    start(f"--max-profiles-size {known['profile']['size_bytes'] * 5 // 2}", dir=h.w.kiln_dir)
    large = h.profile(f"{h.build('hazards.c')} many_stacks 10", view="--limit 1")
    assert large["profile"]["size_bytes"] > known["profile"]["size_bytes"] * 3
    later = h.profile(h.build("known.c"))
    wait_for(lambda: large.id not in h.ids(), "the sweep")
    assert h.ids() == [later.id, known.id]


def test_profiles_expire(h, start, known):
    h.w.kiln("down")
    start("--max-profile-age-secs 1", dir=h.w.kiln_dir)
    wait_for(lambda: h.ids() == [], "the sweep")


def test_profiles_go_to_the_gateway_or_else_stay(h, start):
    server = start()
    profile = server.h.profile(h.build("known.c"))
    assert (
        profile.only["retained_bytes"] == 10**6
        and server.h.ids() == [profile.id]
        and h.ids() == []
    )
    server.kill()
    done = server.h.run("run -- sh -c 'exit 3'")
    assert done.returncode == 3 and b"stays on this machine" in done.stderr and len(h.ids()) == 1


def test_a_reader_cannot_change_anything(h, start, known):
    h.text("export -o it.kiln")
    flags, authority = secure_flags(h.w)
    env = {
        "KILN_GATEWAY": f"grpcs://{start(flags).address}",
        "KILN_TLS_CA": str(authority.certificate),
    }
    reader, writer = (
        Heap(h.w, **env, KILN_TOKEN=f"{name}-secret") for name in ("reader", "writer")
    )
    assert "read" in reader.error("import it.kiln")
    writer.text("import it.kiln")
    assert reader.top().only == known.only and reader.folded("") and reader.error("rm latest")


def test_statistics_read_each_summary_in_a_bucket_once(h, start, s3, start_proxy):
    proxy = start_proxy(s3.ports[0])
    flags = f"--s3 s3://farm/once --s3-endpoint http://127.0.0.1:{proxy.port}"
    start(flags, s3.env, dir=h.w.kiln_dir)
    h.profile(h.build("known.c"))
    assert h.json("stats")["profile_count"] == 1
    proxy.sent.clear()
    assert h.json("stats")["profile_count"] == 1
    assert b"list-type" in proxy.sent and b"GET /farm/once/heap/v1/summaries/" not in proxy.sent


def test_replicas_share_a_bucket(h, start, s3):
    start("--s3 s3://farm/kiln", s3.env, dir=h.w.kiln_dir)
    replica = start("--s3 s3://farm/kiln", s3.env)
    profile = h.profile(h.build("known.c"))
    assert replica.h.top() == profile and replica.h.json("stats")["backend"] == "s3"
    replica.h.text("rm latest")
    assert h.ids() == []
