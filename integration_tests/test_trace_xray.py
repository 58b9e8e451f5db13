"""XRay logs of real programs, beside llvm-xray."""

import csv
import hashlib
import re
import shutil
import signal
from collections import Counter

import pytest
from harness import wait_for
from trace_harness import ENTER, EXIT, XRAY, XRAY_ENV, Event, pair, totals, totals_of

C = f"clang -O2 -g -pthread {XRAY} shop.c till.c"
RUST = "rustc -g -Copt-level=1 -Zinstrument-xray=always -Clinker=clang -Clink-arg=-fxray-instrument"
PROGRAMS = {
    "c-pie": f"{C} -fPIE -pie",
    "c-fixed": f"{C} -fno-PIE -no-pie -fuse-ld=lld",
    "cxx": f"clang++ -O1 -g -pthread {XRAY} shop.cc",
    "rust": f"{RUST} -Csymbol-mangling-version=v0 shop.rs",
}
C_CALLS = {"main": 1, "serve": 2, "descend": 200, "pass_on": 1400, "ring_up": 1400}
C_CALLS |= {"round_off": 4200}


def log_of(t, name, arguments="", env=XRAY_ENV):
    t.build(name, PROGRAMS.get(name))
    for old in t.w.dir.glob(f"log.{name}.*"):
        old.unlink()
    t.w.must(f"./{name} {arguments}", env=env)
    (log,) = t.w.dir.glob(f"log.{name}.*")
    return log.name


def llvm_events(t, log):
    """Their functions are XRay's ids."""
    text = t.w.must(f"llvm-xray convert {log} -f yaml").stdout.decode()
    rate = int(re.search(r"cycle-frequency: *(\d+)", text)[1])
    pattern = r"func-id: (\d+),.*?thread: (\d+),.*?kind: function-([a-z-]+),\s+tsc: (\d+)"
    records = re.findall(pattern, text, re.S)
    start = min(int(record[3]) for record in records)
    return [
        Event((int(ticks) - start) * 10**9 // rate, int(thread), int(id), int("exit" in kind))
        for id, thread, kind, ticks in sorted(records, key=lambda record: int(record[3]))
    ]


def check_against_llvm(t, run, log):
    """Gives the function of each of XRay's ids."""
    answer = t.json(f"events {run['id']}")
    assert [event["seq_no"] for event in answer["events"]] == list(range(run["total_events"]))
    ours = [
        Event(e["t_ns"], e["thread_id"], e["function_index"], e["kind"] == "EVENT_KIND_EXIT")
        for e in answer["events"]
    ]
    assert [event.time for event in ours] == sorted(event.time for event in ours)
    assert run["duration_ns"] == ours[-1].time
    assert [row["id"] for row in answer["threads"]] == list({e.thread: 0 for e in ours})
    theirs, indexes = llvm_events(t, log), {}
    for a, b in zip(
        *(sorted(side, key=lambda e: e.thread) for side in (theirs, ours)), strict=True
    ):
        assert a._replace(function=indexes.setdefault(a.function, b.function)) == b
    assert len(set(indexes.values())) == len(indexes)
    expected = {indexes[id]: sums for id, sums in totals(pair(theirs)[0]).items()}
    assert totals_of(t.rows(run), "function_index") == expected
    return {
        id: row for row in t.rows(run) for id in indexes if indexes[id] == row["function_index"]
    }


@pytest.mark.parametrize("name", PROGRAMS)
def test_every_event_count_and_time_is_that_of_llvm_xray(t, name):
    log = log_of(t, name)
    run = t.take(f"{log} --binary {name}")
    rows = check_against_llvm(t, run, log)
    t.w.must(f"llvm-xray convert {log} -f raw -o sorted")
    table = t.w.must("llvm-xray account sorted -d -k -f csv").stdout.decode().splitlines()
    calls, _ = pair(llvm_events(t, log))
    recursive = {call.stack[-1] for call in calls if call.stack[-1] in call.stack[:-1]}
    compared = [line for line in csv.DictReader(table) if int(line["funcid"]) not in recursive]
    assert len(compared) > 4
    for line in compared:
        row = rows[int(line["funcid"])]
        assert row["calls"] == int(line["count"]), row["symbol"]
        for ours, theirs in (("inclusive_ns", "sum"), ("min_ns", "min"), ("max_ns", "max")):
            assert row[ours] == pytest.approx(float(line[theirs]) * 1e9, 1e-5, row["calls"])

    (binary,) = run["binaries"]
    listed = t.w.must(f"llvm-xray extract {name}").stdout.decode()
    assert binary["name"] == name
    assert binary["sha256"] == hashlib.sha256((t.w / name).read_bytes()).hexdigest()
    assert binary["instrumented_function_count"] == len(set(re.findall(r" id: (\d+)", listed)))
    assert binary["record_count"] == run["total_events"]


@pytest.mark.parametrize("name", ["c-pie", "c-fixed"])
def test_functions_have_their_lines_and_namesakes_stay_apart(t, name):
    run = t.take(f"{log_of(t, name)} --binary {name}")
    assert run["warnings"] == []
    assert t.calls(run) == C_CALLS
    rounders = {row["file"]: row for row in t.rows(run) if row["symbol"] == "round_off"}
    for source, calls in (("shop.c", 1400), ("till.c", 2800)):
        row = rounders[str(t.w / source)]
        assert row["calls"] == calls
        assert "int round_off(" in (t.w / source).read_text().splitlines()[row["line"] - 1]


def test_without_debug_info_there_are_names_but_no_lines(t):
    t.build("plain", C.replace(" -g ", " "))
    run = t.take(f"{log_of(t, 'plain')} --binary plain")
    assert t.calls(run) == C_CALLS
    assert {(row["file"], row["line"]) for row in t.rows(run)} == {("", 0)}


def test_cxx_paths_and_exceptions(t):
    run = t.take(f"{log_of(t, 'cxx')} --binary cxx")
    calls = t.calls(run, "path")
    assert calls["shop::Bag::operator<"] == calls["shop::refuse"] == calls["shop::attempt"] == 200
    assert calls["shop::run"] == 2 + 200
    assert "shop::Bag<int>::operator<(shop::Bag<int> const&) const" in t.top(run)
    assert (run["unwound_call_count"], run["unfinished_call_count"]) == (200, 0)
    assert "as after an exception" in run["warnings"][0]


def test_rust_paths_and_panics(t):
    run = t.take(f"{log_of(t, 'rust')} --binary rust")
    paths = {row["symbol"]: (row["path"], row["calls"]) for row in t.rows(run)}
    assert paths["<shop::Bag<u8> as shop::Count<u8>>::count"] == ("shop::Bag::count", 30)
    assert paths["shop::sum::<u8, alloc::vec::Vec<u8>>"] == ("shop::sum", 1)
    assert paths["shop::run::{closure#0}"] == ("shop::run", 30)
    assert paths["shop::refuse"] == ("shop::refuse", 30)
    assert run["unwound_call_count"] >= 6


@pytest.mark.parametrize("buffers", [100, 4], ids=["whole", "wrapped"])
def test_a_flight_recorders_log(t, buffers):
    t.build("shop.o", f"clang -O2 -g {XRAY} -Dmain=shop_main -c shop.c")
    t.build("fdr", f"clang -O2 -g -pthread {XRAY} flight.c shop.o till.c")
    options = f"func_duration_threshold_us=0:buffer_size=16384:buffer_max={buffers}"
    env = {"XRAY_OPTIONS": "xray_logfile_base=log.", "FLIGHT_OPTIONS": options}
    log = log_of(t, "fdr", env=env)
    run = t.take(f"{log} --binary fdr")
    assert run["sources"][0]["format"] == "xray-fdr"
    check_against_llvm(t, run, log)
    assert (t.calls(run)["round_off"] == 4200) == (buffers == 100)


def test_a_run_joins_logs_and_binaries_in_any_order(t):
    run = t.take(f"{log_of(t, 'cxx')} {log_of(t, 'c-pie')} --binary c-pie --binary cxx")
    calls = t.calls(run)
    assert (calls["shop::attempt(int)"], calls["ring_up"], calls["main"]) == (200, 1400, 2)
    assert sum(binary["record_count"] for binary in run["binaries"]) == run["total_events"]
    assert run["thread_count"] == 5


def test_records_that_a_fork_wrote_twice_count_once(t):
    run = t.take(f"{log_of(t, 'c-pie', 'fork')} --binary c-pie")
    assert t.calls(run) == C_CALLS | {"descend": 210}
    assert "a fork wrote twice" in run["warnings"][0]


@pytest.mark.parametrize(
    "options, words",
    [
        ("func_duration_threshold_us=0", "reach 64 frames"),
        ("max_stack_depth=999", "shorter than 5"),
    ],
)
def test_xrays_silent_losses_are_warned_of(t, options, words):
    t.w.write("slow.c", "#include <unistd.h>", "int main() { return usleep(1000); }")
    name = "c-pie" if "64" in words else t.build("slow", f"clang {XRAY} slow.c")
    log = log_of(t, name, env=XRAY_ENV | {"XRAY_BASIC_OPTIONS": options})
    assert words in "".join(t.take(f"{log} --binary {name}")["warnings"])


def test_a_binary_that_cannot_have_written_the_log_is_refused(t):
    log = log_of(t, "cxx")
    t.build("c-pie", PROGRAMS["c-pie"])
    assert "is not the binary that wrote this log" in t.error(f"import {log} --binary c-pie")
    assert "true has no xray_instr_map" in t.error(f"import {log} --binary /bin/true")
    assert "shop.c: not an ELF file" in t.error(f"import {log} --binary shop.c")
    assert "a binary, not a recording" in t.error("import cxx")
    shutil.copy(t.w / log, t.w / "xray-log.other.123456")
    assert "for another program" in t.take("xray-log.other.123456 --binary cxx")["warnings"][0]


def test_record_sets_the_options_and_passes_output_and_status_on(t):
    run, output = t.record(f"--label k=v -- ./{t.build('c-pie', PROGRAMS['c-pie'])} 7", status=7)
    assert (output, run["warnings"], run["labels"]) == (b"sold\n", [], [{"key": "k", "value": "v"}])
    assert t.calls(run) == C_CALLS
    assert list(t.w.kiln_dir.glob("trace/recordings/*")) == []


def test_record_finds_the_programs_that_a_script_runs(t):
    (t.w / "sub dir").mkdir()
    shutil.copy(t.w / t.build("c-pie", PROGRAMS["c-pie"]), t.w / "sub dir/prüfe")
    t.w.script(
        "check", "cd 'sub dir'", "./prüfe", "./prüfe", f"../{t.build('cxx', PROGRAMS['cxx'])}"
    )
    run, output = t.record("--via xray -- ./check")
    assert output == b"sold\n" * 3
    assert sorted(binary["name"] for binary in run["binaries"]) == ["cxx", "prüfe"]
    assert (t.calls(run)["ring_up"], t.calls(run)["shop::attempt(int)"]) == (2800, 200)


def tiny(t, path, function, ending="return 0;"):
    (t.w / path).parent.mkdir(exist_ok=True)
    t.w.write(
        "tiny.c",
        "#include <pthread.h>\n#include <signal.h>\n#include <unistd.h>",
        f"pthread_barrier_t b; void {function}(void) {{}}",
        f"void *idle(void *p) {{ {function}(); pthread_barrier_wait(&b); pause(); return p; }}",
        "int main() { pthread_t t; pthread_barrier_init(&b, 0, 2); pthread_create(&t, 0, idle, 0);",
        f"pthread_barrier_wait(&b); {function}(); {ending} }}",
    )
    t.w.must(f"clang -pthread {XRAY} tiny.c -o {path}")


def test_record_tells_programs_of_one_name_apart(t):
    tiny(t, "a/test", "first"), tiny(t, "b/test", "second")
    run, _ = t.record("--via xray -- sh -c 'a/test; b/test; b/test'")
    assert t.calls(run) == {"main": 3, "idle": 3, "first": 2, "second": 4}


@pytest.mark.parametrize(
    "compiler",
    [
        "gcc -fsanitize=address",
        "gcc -fsanitize=thread",
        "gcc -fsanitize=leak",
        "clang -fsanitize=address",
        "clang -fsanitize=thread",
        "gcc -Wl,--no-as-needed -ljemalloc",
        f"clang {XRAY} -Wl,--no-as-needed -ljemalloc",
    ],
)
def test_record_runs_programs_with_sanitizers_and_allocators_as_they_run_bare(t, compiler):
    tiny(t, "a/test", "work")
    t.w.write(
        "runner.c",
        "#include <dlfcn.h>\n#include <pthread.h>\n#include <stdio.h>\n#include <stdlib.h>",
        'void *say(void *p) { puts(getenv("GLIBC_TUNABLES") ?: "unset"); return p; }',
        "int main(int count, char **v) { pthread_t t; while (*v) puts(*v++);",
        "pthread_create(&t, 0, say, 0); pthread_join(t, 0); fflush(stdout);",
        'return !dlopen("libstdc++.so.6", RTLD_NOW) || system("a/test"); }',
    )
    t.w.must(f"{compiler} -pthread runner.c -o runner")
    t.w.script("interpreted", shell="./runner option")
    tuned = "GLIBC_TUNABLES=glibc.malloc.check=0:glibc.malloc.perturb=0"
    t.w.script("all", f"./runner one '' two && ./interpreted three && {tuned} ./runner")
    # Where addresses have many random bits, these sanitizers fail by chance.
    run, printed = t.record("--via xray -- setarch -R ./all")
    assert printed == t.w.must("setarch -R ./all").stdout
    calls = t.calls(run)
    assert (calls["work"], calls["say"]) == (6, 3 if XRAY in compiler else 0)


def test_record_runs_a_shell_with_a_preloaded_allocator(t):
    tiny(t, "a/test", "work")
    run, _ = t.record("--via xray -- env LD_PRELOAD=libjemalloc.so.2 bash -c 'a/test; exit'")
    assert t.calls(run)["work"] == 2


def test_record_takes_no_names_from_a_program_that_was_overwritten(t):
    tiny(t, "a/test", "first"), tiny(t, "b/test", "second")
    run, _ = t.record("--via xray -- sh -c 'a/test; cat b/test > a/test; a/test; a/test'")
    calls = t.calls(run)
    assert (calls["second"], calls["#1"], calls["first"]) == (4, 2, 0)
    assert "has changed since it ran" in run["warnings"][0]


@pytest.mark.parametrize(
    "ending, status", [("return 0;", 0), ("_exit(3);", 3), ("raise(SIGKILL);", 137)]
)
def test_record_loses_nothing_of_threads_that_do_not_end_in_good_order(t, ending, status):
    tiny(t, "a/test", "work", ending)
    run, _ = t.record("-- a/test", status=status)
    assert t.calls(run) == {"main": 1, "idle": 1, "work": 2}


def test_a_signal_ends_the_command_and_not_the_recording(t):
    t.w.script(
        "linger", f"./{t.build('c-pie', PROGRAMS['c-pie'])}", "touch ready", "exec sleep 600"
    )
    process = t.w.start("kiln trace record --via xray -- ./linger")
    wait_for((t.w / "ready").exists)
    process.terminate()
    stderr = process.communicate()[1].decode()
    assert process.returncode == 128 + signal.SIGTERM
    assert t.calls({"id": stderr.split()[-1]}) == C_CALLS


def test_record_says_what_is_wrong_and_keeps_what_it_could_not_import(t):
    assert "-fxray-instrument" in t.error("record --via xray -- true")
    assert t.run("record --via xray -- sh -c 'exit 9'").returncode == 9
    assert t.run("record -- ./absent").returncode == 127
    assert "name either a command" in t.error("record")
    assert "go with --via ebpf" in t.error("record --via xray --function f -- true")
    done = t.run(f"record -- ./{t.build('c-pie', PROGRAMS['c-pie'])}", env={"KILN_GATEWAY": "no"})
    assert done.returncode == 1
    kept = re.search("is kept .*, in (.*)", done.stderr.decode())[1]
    (log,) = (t.w / kept).glob("xray-log.*")
    events = t.events(t.take(f"'{log}' --binary c-pie"))
    assert Counter(event.kind for event in events) == {ENTER: 7203, EXIT: 7203}
    shutil.rmtree(kept)
