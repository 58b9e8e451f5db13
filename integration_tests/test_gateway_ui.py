"""The web UI in Chromium: builds, the overview, and what holds for all views."""

import shlex

import pytest
from build_harness import LOG_PARTS, build, busy_source, log_store_use, write_project
from gateway_harness import NASTY, PATIENT
from gpu_harness import LAVAPIPE, MIB
from harness import PATIENT_REMOTE
from heap_harness import Heap
from store_harness import secure_flags
from trace_harness import Tracer
from ui_harness import FILES_ON_PROFILES, SCENARIOS, record_heaps, record_runs, workspace_with_farm

WITH_OWN_FARM = [
    "empty_views_give_the_command",
    "signing_in_leads_to_the_view",
    "the_overview_marks_a_dead_replica",
]
ON_A_LAPTOP = [
    name
    for name, file in SCENARIOS.items()
    if name not in WITH_OWN_FARM and file not in FILES_ON_PROFILES
]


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
            "critical_path": report.names("whole_path"),
            "programs": report.names("programs"),
            "shares": report.names("time_shares"),
            "index_of_a": report.work["clang a.c"]["index"],
        }


def record_advised_build(w):
    w.write("stamp.c", "char built[] = __TIME__;", busy_source("work", 100))
    report = build(w, "sh -c 'gcc --version; gcc -c absent.c; gcc -O2 -c stamp.c'")
    return {"id": report.id, "advice": [row["evidence"] for row in report["advice"]]}


@pytest.fixture(scope="module")
def laptop(bin_dir):
    """A gateway before the services of one directory, and facts about what they hold."""
    with workspace_with_farm(bin_dir) as (w, farm):
        w.env |= LAVAPIPE | PATIENT_REMOTE
        w.env["KILN_REMOTE"] = farm.add("store", dir=w.kiln_dir).url
        facts = {"nasty": NASTY, "advised": record_advised_build(w)}
        log = b"".join(LOG_PARTS) + log_store_use(wait_ns=30 * 10**6)
        run = Tracer(w).take_bytes(log)
        facts |= {"with_store": run["id"], "visitor": run["build"]}
        facts |= {"builds": list(record_builds(w))} | record_runs(Tracer(w))
        facts |= record_heaps(Heap(w))
        facts["odd_heap"] = Heap(w).profile(shlex.join(["ls", NASTY])).id
        facts["blob"] = w.must("kiln gpu put -", input=bytes(8 * MIB)).stdout.decode().strip()
        yield farm.gateway(replicas=[], dir=w.kiln_dir), facts


@pytest.mark.parametrize("name", ON_A_LAPTOP)
def test_on_a_laptop(laptop, play, name):
    gateway, facts = laptop
    hit = ["/usr/bin/gcc", "-c", "b.c", "-o", "again.o"]
    gateway.w.must(["kiln-cc", *hit])
    counts = gateway.w.counts() | {"no_source": 0}
    # The overview adds the build that names no host, as it does another machine's.
    visitor = facts["visitor"]
    hits = counts.pop("hit") + visitor["hit_count"]
    others = sum(counts.values()) + visitor["miss_count"] + visitor["uncached_count"]
    profile = {"hit": hit, "hits": hits, "others": others}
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
