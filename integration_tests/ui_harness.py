"""What the tests of the web UI share: a browser that plays the scenarios in ui/, and runs to show.
The screenshots are among Bazel's outputs."""

import contextlib
import json
import os
import random
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

from gateway_harness import NASTY, Farm, node_env
from harness import RUNFILES, Workspace
from machine import chromium, require
from trace_harness import ENTER, EXIT, XRAY, Event, random_events, xray_log

UI = RUNFILES / "integration_tests/ui"
SCENARIOS = {
    name: path.name
    for path in sorted(UI.glob("*.cjs"))
    for name in re.findall(r"^exports\.(\w+) =", path.read_text(), re.M)
}
# Their scenarios need no builds, and so no cache.
FILES_ON_PROFILES = "heap.cjs", "map.cjs", "runs.cjs"


@contextlib.contextmanager
def start_player(home):
    """One browser plays all scenarios, since starting it takes as long as most of them."""
    chromium()
    env = node_env() | {"HOME": str(home)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["node", UI / "run.cjs"], env=env, **pipes) as player:

        def play(gateway, name, **facts):
            w = gateway.w
            facts["url"] = gateway.site.url
            facts["pictures"] = os.environ["TEST_UNDECLARED_OUTPUTS_DIR"]
            facts |= {"cwd": str(w.dir), "env": w.env | {"KILN_DIR": str(w.kiln_dir)}}
            scenario = {"file": SCENARIOS[name], "name": name, "facts": facts}
            print(json.dumps(scenario), file=player.stdin, flush=True)
            failure = json.loads(player.stdout.readline())
            assert failure is None, failure

        yield play
    assert player.returncode == 0


def dense_events(count):
    """Function 1 keeps calling 2 for 10 us and 3 for 60; so 30 of each 100 are its own."""
    yield Event(0, 1, 1, ENTER)
    rng = random.Random(1)
    for start in range(0, count * 100_000, 100_000):
        start += rng.randrange(20_000)
        for offset, function, kind in (1, 2, ENTER), (11, 2, EXIT), (15, 3, ENTER), (75, 3, EXIT):
            yield Event(start + 1000 * offset, 1, function, kind)
    yield Event(count * 100_000, 1, 1, EXIT)


def record_runs(t):
    require("sampling by perf")
    t.build("shop", f"clang -O2 -g -pthread {XRAY} shop.c till.c")
    t.build("busy", "gcc -O2 -g -pthread -fno-omit-frame-pointer busy.c")
    run, sampled = t.record("-- ./shop")[0], t.record("--via perf -- ./busy")[0]
    descent = next(e for e in t.events(run) if (e.function, e.kind) == ("descend", ENTER))
    top = t.json(f"top {sampled['id']}")
    odd = {"pid": 1, "tid": 1, "name": NASTY}
    events = [odd | {"ph": "X", "ts": 0, "dur": 5}]
    events += [odd | {"ph": "M", "name": "thread_name", "args": {"name": NASTY}}]
    (t.w / NASTY).write_text(json.dumps(events))
    return {
        "run": run,
        "descent_ns": descent.time,
        "sampled": sampled,
        "grind_share": t.top(sampled)["grind"]["inclusive_ns"] / top["total_ns"],
        "long_run": t.take_bytes(xray_log(random_events(random.Random(1), 200_000, faults=0))),
        "dense_run": t.take_bytes(xray_log(dense_events(40_000)))["id"],
        "odd_run": t.take(shlex.quote(NASTY))["id"],
    }


def record_heaps(h):
    return {"heaps": [h.profile(f"{h.build('known.c')} {scale}").id for scale in (1, 3)]}


@contextlib.contextmanager
def workspace_with_farm(bin_dir):
    with tempfile.TemporaryDirectory(prefix="kiln-ui-", dir="/tmp") as directory:
        with contextlib.closing(Workspace(Path(directory), bin_dir)) as w:
            with contextlib.closing(Farm(w)) as farm:
                yield w, farm
