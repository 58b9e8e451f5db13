"""The web UI in Chromium. The scenarios are in ui/, and their screenshots among Bazel's outputs."""

import contextlib
import json
import os
import random
import re
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest
from build_harness import build, busy_source, write_project
from gateway_harness import NASTY, PATIENT, Farm, node_env
from gpu_harness import MIB, LAVAPIPE
from harness import PATIENT_REMOTE, RUNFILES, Workspace
from heap_harness import Heap
from machine import installed, require
from store_harness import secure_flags
from trace_harness import ENTER, EXIT, XRAY, Event, Tracer, random_events, xray_log

UI = RUNFILES / "integration_tests/ui"
SCENARIOS = {
    name: path.name
    for path in sorted(UI.glob("*.cjs"))
    for name in re.findall(r"^exports\.(\w+) =", path.read_text(), re.M)
}
WITH_OWN_FARM = [
    "empty_views_give_the_command",
    "signing_in_leads_to_the_view",
    "the_overview_marks_a_dead_replica",
]


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    """One browser plays all scenarios, since starting it takes as long as most of them."""
    installed("chromium")
    env = node_env() | {"HOME": str(tmp_path_factory.mktemp("home"))}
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


def record_builds(w):
    """From cold, and after a change to the header of a.c."""
    write_project(w, "clang")
    w.write("a.c", (w / "a.c").read_text(), busy_source("work", 200))
    for i, labels in enumerate(["", shlex.join(["--label", f"note={NASTY}"])]):
        w.write("one.h", f"#define ONE {i}")
        report = build(w, "make -B CFLAGS=-O2", f"--profile --heap {labels}")
        yield {
            "id": report.id,
            "hit_rate": report["hit_rate"],
            "critical_path": report.names("critical_path"),
            "index_of_a": report.work["clang a.c"]["index"],
        }


def record_advised_build(w):
    w.write("stamp.c", "char built[] = __TIME__;", busy_source("work", 100))
    report = build(w, "sh -c 'gcc --version; gcc -c absent.c; gcc -O2 -c stamp.c'")
    return {"id": report.id, "advice": [row["evidence"] for row in report["advice"]]}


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


@pytest.fixture(scope="module")
def laptop(bin_dir):
    """A gateway before the services of one directory, and facts about what they hold."""
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory(prefix="kiln-ui-", dir="/tmp"))
        w = stack.enter_context(contextlib.closing(Workspace(Path(directory), bin_dir)))
        require("sampling by perf")
        w.env |= LAVAPIPE | PATIENT_REMOTE
        farm, h = stack.enter_context(contextlib.closing(Farm(w))), Heap(w)
        w.env["KILN_REMOTE"] = farm.add("store", dir=w.kiln_dir).url
        facts = {"nasty": NASTY, "advised": record_advised_build(w)}
        facts |= {"builds": list(record_builds(w))} | record_runs(Tracer(w))
        facts["heaps"] = [h.profile(f"{h.build('known.c')} {scale}").id for scale in (1, 3)]
        facts["odd_heap"] = h.profile(shlex.join(["ls", NASTY])).id
        facts["blob"] = w.must("kiln gpu put -", input=bytes(8 * MIB)).stdout.decode().strip()
        yield farm.gateway(replicas=[], dir=w.kiln_dir), facts


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in WITH_OWN_FARM])
def test_on_a_laptop(laptop, play, name):
    gateway, facts = laptop
    hit = ["/usr/bin/gcc", "-c", "b.c", "-o", "again.o"]
    gateway.w.must(["kiln-cc", *hit])
    counts = gateway.w.counts() | {"no_source": 0}
    profile = {"hit": hit, "hits": counts.pop("hit"), "others": sum(counts.values())}
    play(gateway, name, profile=profile, **facts)


def test_empty_views_give_the_command(w, farm, play):
    play(farm.gateway(dir=w.kiln_dir), "empty_views_give_the_command")


def test_signing_in_leads_to_the_view(w, farm, play):
    farm.add("trace")
    gateway = farm.gateway(f"{PATIENT} {secure_flags(w)[0]}")
    play(gateway, "signing_in_leads_to_the_view", tokens=str(w.root / "tokens"))


def test_the_overview_marks_a_dead_replica(farm, play):
    victim, _ = farm.add("trace"), farm.add("trace")
    facts = {"pid": victim.process.pid, "address": victim.address}
    play(farm.gateway(), "the_overview_marks_a_dead_replica", **facts)
