"""A client notices a service that has gone silent, and waits for one that is only slow.

A client's clock skips ahead while it is connected to a server that the test has silenced, so no
test waits for that timeout. The full run does wait for it, at its usual length."""

import contextlib
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from gateway_harness import PATIENT
from harness import FULL, TIMEOUT, skipping_clock, suspend, wait_for, with_cache
from trace_harness import random_events, xray_log

HASTY = {} if FULL else {"KILN_SILENCE_TIMEOUT_MS": "3000"}
LOG = xray_log(random_events(random.Random(1), 60_000))
HEAD = 128 << 10


@pytest.fixture
def silenced(w):
    """Gives the workspace's programs the clock, and returns a context in which it skips for these
    peers. Each is a port, or the name of a unix socket."""
    peers = w.root / "silent-peers"
    if not FULL:
        w.env |= skipping_clock(w, skips_for=peers)

    @contextlib.contextmanager
    def silenced(*names):
        peers.mkdir()
        for name in names:
            (peers / str(name)).touch()
        yield
        shutil.rmtree(peers)

    return silenced


def start(w, command, **env):
    return w.start(f"kiln {command}", env=HASTY | env, stdin=subprocess.PIPE)


def finish(*cases):
    """Each is a client, the rest of its input, and the status and words that it must end with."""
    with ThreadPoolExecutor(len(cases)) as pool:
        outputs = list(pool.map(lambda case: case[0].communicate(case[1], TIMEOUT), cases))
    for (client, _, status, words), (_, said) in zip(cases, outputs):
        assert client.returncode == status and words in said.decode(), (client.args, said)


@contextlib.contextmanager
def stopped(*pids):
    for pid in pids:
        suspend(pid)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def start_import(w, kind="trace", **env):
    """Returns once the client is connected, and has taken more than a pipe holds."""
    client = start(w, f"{kind} import -", **env)
    client.stdin.write(LOG[:HEAD])
    client.stdin.flush()
    return client


def test_local_services_that_stop_under_a_call(w, h, start_gpu, silenced):
    g = start_gpu(budget="10M", client_quota="4M")
    g.build_example()
    holder = start(w, "gpu run --reserve 8M -- sh -c 'echo; cat'")
    holder.stdout.readline()
    waiters = [start(w, f"gpu run --reserve 8M {flag} -- true") for flag in ("", "--max-wait 600s")]
    wait_for(lambda: len(g.stats().reservations) == 3)

    def silent(name):
        return f"kiln-{name} at {w.kiln_dir}/run/{name}.sock: it does not answer"

    with h.obedient("kiln heap run --"):
        watcher = start(w, "heap watch --interval 600s --json")
        watcher.stdout.readline()
        importers = [start_import(w, kind) for kind in ("trace", "trace", "heap")]
        pids = [w.daemon_pids(name)[-1] for name in ("trace", "heap", "gpu")]
        with stopped(*pids), silenced("trace.sock", "heap.sock", "gpu.sock", "gpu.fd.sock"):
            finish(
                (importers[0], b"", 1, silent("trace")),
                (importers[1], LOG[HEAD:] * 20, 1, silent("trace")),
                (importers[2], LOG[HEAD:] * 20, 1, silent("heap")),
                (watcher, b"", 1, silent("heap")),
                *((waiter, b"", 125, silent("gpu")) for waiter in waiters),
                (start(w, "trace list"), b"", 1, silent("trace")),
                (w.start(["./read_blob", "0" * 64], env=HASTY), None, 1, "it does not answer"),
            )
    # A job that is running waits for no answer, and keeps its reservation.
    wait_for(lambda: [row.is_admitted for row in g.stats().reservations] == [True])
    finish((holder, b"", 0, ""))


class Link:
    """Passes connections on to a port at some pace. Once cut, it takes all and passes nothing."""

    def __init__(self, port, bytes_per_second=None):
        self.target, self.pace = port, bytes_per_second
        self.is_cut = False
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32768)
        self.port = self.listener.getsockname()[1]
        self.url = f"grpc://127.0.0.1:{self.port}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while client := self.listener.accept()[0]:
                server = socket.create_connection(("127.0.0.1", self.target))
                for ends in (client, server), (server, client):
                    threading.Thread(target=self.pump, args=ends, daemon=True).start()

    def pump(self, source, target):
        with contextlib.suppress(OSError), source:
            while data := source.recv(16384):
                time.sleep(len(data) / self.pace if self.pace else 0)
                if not self.is_cut:
                    target.sendall(data)
            target.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)


@with_cache
def test_a_gateway_or_a_replica_that_goes_silent(w, farm, silenced):
    trace, lost = farm.add("trace", "--max-imports 16"), farm.add("trace")
    frozen, healthy, bereft = (
        farm.gateway(replicas=[replica], env=HASTY) for replica in (trace, trace, lost)
    )
    hole = farm.stack.enter_context(contextlib.closing(Link(healthy.port)))
    cases = []
    for url, words in (
        (frozen.url, ""),
        (hole.url, ""),
        (bereft.url, f"kiln-trace at {lost.address}: "),
    ):
        words = f"kiln-gateway at {url}: {words}it does not answer"
        for rest in b"", LOG[HEAD:] * 20:
            cases.append((start_import(w, KILN_GATEWAY=url), rest, 1, words))
    wait_for(lambda: trace.call_count() >= 4 and lost.call_count() >= 2, "the imports")
    hole.is_cut = True
    with stopped(frozen.process.pid, lost.process.pid), silenced(frozen.port, hole.port, lost.port):
        for url in frozen.url, hole.url:
            words = f"kiln-gateway at {url}: it does not answer"
            cases.append((start(w, "status", KILN_GATEWAY=url), b"", 1, words))
            cases.append((start(w, "build -- sh -c 'exit 7'", KILN_GATEWAY=url), b"", 7, words))
        words = f"kiln-store at {hole.url}: it does not answer"
        finish(*cases, (start(w, "store stats", KILN_REMOTE=hole.url), b"", 1, words))
    assert len(json.loads(w.kiln("trace list --json"))["runs"]) == 2


@with_cache
def test_a_build_ends_when_its_gateway_goes_silent_in_mid_import(w, farm, silenced):
    trace = farm.add("trace", "--max-imports 1")
    gateway = farm.gateway(f"{PATIENT} --resolve-interval 600s")
    blocker = start_import(w, KILN_GATEWAY=trace.url)
    wait_for(lambda: trace.call_count() == 1)
    build = start(w, "build -- sh -c 'exit 7'", KILN_GATEWAY=gateway.url)
    wait_for(lambda: trace.call_count() == 2, "the build's import to wait for its turn")
    with stopped(gateway.process.pid), silenced(gateway.port):
        finish((build, b"", 7, f"kiln-gateway at {gateway.url}: it does not answer"))
    finish((blocker, b"", 0, ""))


def test_long_waits_and_slow_links_are_no_silence(w, farm, start_gpu):
    """The clock is real, since one that skipped would leave a healthy server no time to answer."""
    start_gpu(budget="10M", client_quota="4M")
    holder = start(w, "gpu run --reserve 8M -- sh -c 'echo; cat'")
    holder.stdout.readline()
    waiter = start(w, "gpu run --reserve 8M -- true")
    waiter.stderr.readline()
    # As on Kubernetes, the connections are retired under their calls.
    trace = farm.add("trace", "--max-imports 1 --max-connection-age-ms 1000")
    gateway = farm.gateway(f"{PATIENT} --max-connection-age-ms 1000", env=HASTY)
    # The upload takes twice the timeout, and the other waits for its turn all that time.
    pace = len(LOG) // (40 if FULL else 6)
    link = farm.stack.enter_context(contextlib.closing(Link(trace.port, pace)))
    slow = start_import(w, KILN_GATEWAY=link.url)
    wait_for(trace.call_count)
    queued = start_import(w, KILN_GATEWAY=gateway.url)
    finish((slow, LOG[HEAD:], 0, ""), (queued, LOG[HEAD:], 0, ""))
    finish((holder, b"", 0, ""), (waiter, b"", 0, ""))


def test_a_service_that_dies_or_is_not_there_is_named(w, farm):
    trace = farm.add("trace")
    importer = start_import(w, KILN_GATEWAY=trace.url)
    trace.kill()
    finish((importer, LOG[HEAD:], 1, f"at {trace.url}: the connection was lost"))
    words = f"kiln status: kiln-gateway at {trace.url}: Connection refused\n"
    finish((start(w, "status", KILN_GATEWAY=trace.url), b"", 1, words))
