"""Recordings of perf, beside perf's own reading of them."""

import os
import re
import shutil
import signal
from collections import Counter

import pytest
from harness import wait_for
from machine import require

BUILDS = {
    "pointers": "gcc -O1 -g -pthread -fno-omit-frame-pointer -no-pie busy.c",
    "bare": "clang -O2 -g -pthread -fomit-frame-pointer busy.c",
}
RECORD = "perf record -q -N --no-bpf-event -F 2000"
OWN = ("grind", "descend", "compare", "sort", "in_child", "main")
# perf has names of its own for the rest: kernel modules, BPF programs and unmapped addresses.
NAMED_ALIKE = r"pointers|.*\.so\.\d+|\[vdso\]|\[kernel\.kallsyms\]"


@pytest.fixture(autouse=True, scope="module")
def perf(t):
    require("sampling by perf")
    for name, command in BUILDS.items():
        t.build(name, command)


def report(t, grouping):
    """For each event: the samples that ended in each binary and function."""
    command = f"perf report -i perf.data {grouping} -g none --no-children -F sample,dso,sym -t |"
    tables = t.w.must(command).stdout.decode().split("# Samples: ")[1:]
    rows = r"^ *(\d+) *\|(\S+) *\|\[.\] (.*?) *$"
    found = {}
    for table in tables:
        counts = found[re.search("of events? '(.*)'", table)[1]] = Counter()
        for count, binary, symbol in re.findall(rows, table, re.M):
            counts[binary, symbol] += int(count)
    return found


def by_binary(counts):
    sums = Counter()
    for (binary, _), count in counts.items():
        sums[binary if re.fullmatch(NAMED_ALIKE, binary) else "elsewhere"] += count
    return sums


def check_against_report(t, run, name, grouping="--no-group"):
    expected = report(t, grouping)
    assert {e["name"]: e["sample_count"] for e in run["sampled_events"]} == {
        event: counts.total() for event, counts in expected.items()
    }
    for event, theirs in expected.items():
        ours = Counter()
        for row in t.rows(run, f"--event {event}"):
            ours[row["binary"], row["symbol"]] += row["self_samples"]
        assert +by_binary(ours) == by_binary(theirs)
        assert [ours[name, symbol] for symbol in OWN] == [theirs[name, symbol] for symbol in OWN]
    assert t.top(run)["grind"]["self_samples"] > 10


def chains(t):
    """How many samples perf finds each function in. It cannot unwind from every place."""
    text = t.w.must("perf script -i perf.data -F ip,sym --no-inline").stdout.decode()
    samples = (set(re.findall(r"^\s+\w+ (\S+)", part, re.M)) for part in text.split("\n\n"))
    return Counter(name for sample in samples for name in sample & {*OWN} or ["elsewhere"])


@pytest.mark.parametrize(
    "flags",
    [
        "-e cpu-clock",
        "-e cpu-clock -g -z",
        "-e cpu-clock,page-faults/period=1/,task-clock -g --buildid-mmap",
        "-e {cpu-clock,task-clock}:S",
    ],
    ids=["plain", "compressed", "several", "group"],
)
def test_samples_are_those_of_perf_report(t, flags):
    t.w.must(f"{RECORD} {flags} -o perf.data ./pointers")
    check_against_report(t, t.take("perf.data"), "pointers")


def test_a_sample_at_an_unmapped_address_counts_and_has_no_binary(t):
    t.w.must(f"{RECORD} -e cpu-clock,page-faults/period=1/ -o perf.data ./pointers stray")
    run = t.take("perf.data")
    check_against_report(t, run, "pointers")
    unknown = t.top(run, "--event page-faults/period=1/")["[unknown]"]
    assert unknown["binary"] == "" and unknown["self_samples"] >= 1


def test_a_pipe(t):
    content = t.w.must(f"{RECORD} -e cpu-clock -g -o - ./pointers").stdout
    (t.w / "perf.data").write_bytes(content)
    # With --no-group, perf 6.1 crashes on a pipe's content for one event id in 256.
    check_against_report(t, t.take("-", input=content), "pointers", grouping="")


@pytest.mark.parametrize("name, graph", [("pointers", "fp"), ("bare", "dwarf")])
def test_stacks_are_those_that_perf_finds_and_its_text_gives_the_same(t, name, graph):
    t.w.must(f"{RECORD} -e cpu-clock:u --call-graph {graph} -o perf.data ./{name}")
    run, theirs = t.take("perf.data"), chains(t)
    text = t.w.must("perf script -i perf.data --no-inline").stdout
    unwound = theirs["elsewhere"] if graph == "dwarf" else 0
    for top, slack in (t.top(run), unwound), (t.top(t.take_bytes(text)), 0):
        for symbol in OWN:
            ours = top[symbol]["inclusive_samples"] if symbol in top else 0
            assert 0 <= ours - theirs[symbol] <= slack, symbol
        assert top["grind"]["self_ns"] == top["grind"]["self_samples"] * 500000
    assert any(stack.endswith("main;" + "descend;" * 6 + "grind") for stack in t.stacks(run))
    assert t.top(run)["grind"]["file"] == str(t.w / "busy.c")


def test_a_binary_that_has_moved_is_named_and_one_that_was_rebuilt_is_refused(t):
    shutil.copy(t.w / "pointers", t.w / "moving")
    t.w.must(f"{RECORD} -e cpu-clock:u -o perf.data ./moving")
    (t.w / "moving").unlink()
    shutil.copy(t.w / "bare", t.w / "moving")
    t.w.kiln("down")
    shutil.rmtree(t.w.kiln_dir)
    run = t.take("perf.data")
    assert "[moving]" in t.top(run) and "grind" not in t.top(run)
    assert re.search("not found, or has changed .*moving", "".join(run["warnings"]))
    assert "moving is not the binary that was recorded" in t.error(
        "import perf.data --binary moving"
    )
    assert "grind" in t.top(t.take("perf.data --binary pointers"))
    assert "grind" in t.top(t.take("perf.data"))


def test_each_of_several_files_gets_its_binaries(t):
    for name in BUILDS:
        t.w.must(f"{RECORD} -e cpu-clock:u -o {name}.data ./{name}")
    rows = t.rows(t.take("pointers.data bare.data"))
    assert {row["binary"] for row in rows if row["symbol"] == "grind"} == set(BUILDS)


def test_record_samples_a_program_that_is_not_built_for_xray(t):
    run, output = t.record("-- sh -c './bare; echo done; exit 3'", status=3)
    assert (output, run["sources"][0]["format"]) == (b"done\n", "perf")
    assert any(re.search(r"sort;.*qsort.*;compare$", stack) for stack in t.stacks(run))
    assert "perf recorded nothing" in t.error("record --event nonsense -- true")


def test_record_runs_the_command_as_a_shell_would(t):
    (t.w / "own").mkdir()
    t.w.script("own/uname", "env | sort", "exec grep -E '^Sig(Blk|Ign)' /proc/self/status")
    env = {"PATH": f"{t.w / 'own'}:{t.w.env['PATH']}"}
    run, output = t.record("-- uname", env=env)
    assert output == t.w.must("uname", env=env).stdout
    assert "kiln" not in {binary["name"] for binary in run["binaries"]}


def test_ctrl_c_is_the_commands_to_handle(t):
    t.w.script("calm", "trap './pointers; exit 5' INT", "touch ready", "while :; do sleep .1; done")
    process = t.w.start("kiln trace record -- ./calm", start_new_session=True)
    wait_for((t.w / "ready").exists)
    os.killpg(process.pid, signal.SIGINT)
    stderr = process.communicate()[1].decode()
    assert process.returncode == 5
    assert "grind" in t.top({"id": stderr.split()[-1]})


def test_the_text_may_have_source_lines_and_other_records(t):
    t.w.must("perf record -q -N -F 200 -e cpu-clock:u --call-graph dwarf -o perf.data ./bare")
    plain, lines, records = (
        t.take_bytes(t.w.must(f"perf script {flags}").stdout)
        for flags in ("", "-F +srcline", "--show-task-events --show-round-events")
    )
    assert t.stacks(lines) == t.stacks(plain)
    assert records["sampled_events"] == plain["sampled_events"]


def test_record_attaches_to_a_process(t):
    process = t.w.start("sh -c 'while :; do :; done'")
    try:
        run, _ = t.record(f"--via perf --pid {process.pid} --duration-secs 1")
    finally:
        process.kill(), process.communicate()
    assert t.json(f"top {run['id']}")["threads"] == [process.pid]
