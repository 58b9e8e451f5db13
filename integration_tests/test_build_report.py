"""What `kiln build` records, stores and reports."""

import contextlib
import fcntl
import json
import os
import pty
import re
import signal
import socket
import struct
import termios

import pytest
from build_harness import (
    LOG_PARTS,
    Report,
    build,
    busy_source,
    log_begin,
    log_command,
    record,
    report_in,
    use_rust,
    write_crate,
    write_project,
)
from harness import (
    ENDLESS_SOURCE,
    FULL,
    PATIENT_REMOTE,
    TIMEOUT,
    process_state,
    processes_in,
    wait_for,
)
from trace_harness import Tracer


def stored_report(w, run="latest"):
    return Report(Tracer(w).json(f"build {run}"))


def test_each_command_has_its_times_costs_and_cause(w):
    write_project(w)
    w.write("b.c", (w / "b.c").read_text(), busy_source("f", 300))
    report = build(w, "make CFLAGS=-O2")
    assert report.names("critical_path") == report.longest_chain("link app")
    assert report.needs_of("link app") == {"gcc main.c", "ar libab.a"}
    work = report.work
    # Which comes first varies: ar loads each linker plugin on the machine, LLVM's included.
    for ranking, cost in ("slowest", "duration_ns"), ("hungriest", "peak_bytes"):
        costs = sorted((command[cost] for command in work.values()), reverse=True)
        assert [work[name][cost] for name in report.names(ranking)] == costs
    assert work["ar libab.a"]["needs"] == [work[f"gcc {name}.c"]["index"] for name in "ab"]
    heavy, light = work["gcc b.c"], work["gcc a.c"]
    assert light["start_ns"] + light["duration_ns"] < heavy["start_ns"] < report["wall_ns"]
    assert light["cpu_ns"] < heavy["cpu_ns"] < report.totals["cpu_ns"]
    assert 10**7 < light["peak_bytes"] < heavy["peak_bytes"] < 10**9
    assert report["lane_count"] == 1 and 0 < report["busy_share"] <= 1
    headers = [(header["path"], header["compile_count"]) for header in report["headers"]]
    assert headers == [("all.h", 3), ("one.h", 1)]

    w.write("one.h", "#define ONE 5")
    report = build(w, "make -B CFLAGS=-O2")
    assert report.work["gcc a.c"]["cause"]["text"] == "one.h changed"
    assert (report.totals["hit_count"], report.totals["miss_count"]) == (2, 3)
    assert report["hit_rate"] == 0.4
    assert heavy["cpu_ns"] / 2 < report.totals["time_saved_ns"]
    assert report["headers"][0]["compile_ns"] > heavy["cpu_ns"] / 2
    phases = report.totals["phase_profile"]
    assert 0 < phases[report["dominant_hit_phase"] + "_ns"] < phases["total_hit_ns"]


def test_the_report_goes_to_stderr_and_can_be_shown_again(w):
    write_project(w)
    w.must("kiln build -- make a.o")
    done = w.run("kiln build -- sh -c 'make -sB && ./app && cat'", input=b" and input")
    assert (done.returncode, done.stdout) == (0, b"3 and input")
    text = done.stderr.decode()
    titles = "Time saved|Cores: |Where the time|Why commands|Critical|Slowest|Hungriest|Headers"
    assert re.findall(titles, text) == titles.split("|")
    assert "Hits: 1 (20%); misses: 4; uncached: 0." in text and "first seen (4x)" in text
    assert Tracer(w).text("build --limit 3") == text


def test_two_builds_at_once_keep_their_own_counts(w):
    write_project(w)
    w.must("kiln build -- make a.o b.o")
    for name in "xy":
        os.mkfifo(w / name)
    # Neither can begin or end without the other.
    commands = ["echo >x; make -B a.o b.o; cat y", "cat x; make main.o; echo >y"]
    builds = [w.start(["kiln", "build", "--json", "--", "sh", "-c", c]) for c in commands]
    warm, cold = (report_in(b.communicate(timeout=TIMEOUT)[1]).totals for b in builds)
    assert [(t["hit_count"], t["miss_count"]) for t in (warm, cold)] == [(2, 0), (0, 1)]
    assert warm["phase_profile"]["total_miss_ns"] == cold["phase_profile"]["total_hit_ns"] == 0
    assert warm["phase_profile"]["total_hit_ns"] and cold["phase_profile"]["compiler_exec_ns"]


def test_labels_come_from_git_the_ci_system_and_the_user(w):
    in_ci = {"CI_COMMIT_SHA": "abc", "CI_COMMIT_REF_NAME": "topic", "CI_JOB_ID": "17"}
    always = {"build": "", "host": socket.gethostname()}
    labels = always | {"commit": "abc", "branch": "topic", "ci_job": "17"}
    assert build(w, "true", env=in_ci).labels == labels
    w.must("git init -b trunk")
    w.must("git -c user.name=n -c user.email=n@localhost commit --allow-empty -m m")
    commit = w.must("git rev-parse HEAD").stdout.decode().strip()
    report = build(w, "true", "--label kind=é")
    assert report.labels == always | {"commit": commit, "branch": "trunk", "kind": "é"}
    assert [run["id"] for run in Tracer(w).json("list --label branch=trunk")["runs"]] == [report.id]


def test_a_failed_build_is_stored_with_its_status(w):
    write_project(w)
    w.write("b.c", "wrong")
    report = build(w, "make", status=2)
    assert report.work["gcc b.c"]["exit_status"] == 1
    assert (report.totals["exit_status"], report.totals["is_interrupted"]) == (2, False)
    assert "failed with status 2" in Tracer(w).text("build")


def test_a_command_that_cannot_run_is_named(w):
    done = w.run("kiln build -- mkae")
    assert done.returncode == 127 and b"mkae" in done.stderr
    assert b"a command after --" in w.run("kiln build").stderr


@contextlib.contextmanager
def endless_build(w, flags="--json", **options):
    write_project(w)
    w.write("b.c", ENDLESS_SOURCE)
    options = {"start_new_session": True} | options
    process = w.start(f"kiln build {flags} -- make", **options)
    try:
        wait_for(lambda: (w / "a.o").exists() and "cc1" in processes_in(w.dir).values())
        wait_for(lambda: b"b.c" in next(w.kiln_dir.glob("builds/*/log")).read_bytes())
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_build_is_stored(w, number):
    with endless_build(w) as process:
        os.killpg(process.pid, number)
        said = process.communicate(timeout=TIMEOUT)[1]
    report = report_in(said)
    # make gives up by itself if the signal comes just as it has waited for its child.
    has_given_up = b"wait: No child processes" in said
    assert process.returncode in ((2,) if has_given_up else (-number, 128 + number))
    assert report.totals["is_interrupted"] and report.outcomes["gcc a.c"] == "MISS"
    assert report.outcomes["gcc b.c"] in ("UNCACHED", "UNFINISHED")


def test_a_killed_build_is_stored_by_the_next(w):
    with endless_build(w) as process:
        pass
    process.communicate(timeout=TIMEOUT)
    (log,) = w.kiln_dir.glob("builds/*/log")
    assert b"earlier build" not in w.must("kiln build -- true").stderr
    for path in log, log.parent:
        os.utime(path, (log.stat().st_mtime - 100,) * 2)
    run = re.search(r"an earlier build as run (\w+)", w.must("kiln build -- true").stderr.decode())
    report = stored_report(w, run[1])
    assert report.totals["is_interrupted"] and report.outcomes["gcc b.c"] == "UNFINISHED"
    assert not log.parent.exists()


def test_a_terminal_shows_progress_and_is_left_as_it_was(w):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    shown = b""
    with endless_build(w, "", stderr=theirs, env={"TERM": "xterm"}) as process:
        os.close(theirs)
        while b"running: 1  hits: 0  misses: 2" not in shown:
            shown += os.read(ours, 4096)
        os.killpg(process.pid, signal.SIGTERM)
        while b"was interrupted" not in shown:
            shown += os.read(ours, 4096)
        process.communicate(timeout=TIMEOUT)
    os.close(ours)
    assert re.findall(rb"\033\[([\d;]*)r", shown) == [b"1;23", b""]


def test_uploads_are_flushed_before_it_ends(w, other, store):
    for machine in w, other:
        write_project(machine)
        machine.env |= {"KILN_REMOTE": store.url} | PATIENT_REMOTE
    build(w, "make")
    daemon = w.daemon_pids()[-1]
    os.kill(daemon, signal.SIGKILL)
    wait_for(lambda: not process_state(daemon))
    assert set(build(other, "make").outcomes.values()) == {"HIT"}


def test_a_gateway_gets_the_build_and_without_one_it_stays_here(w):
    from trace_harness import Server

    write_project(w)
    server = Server(w)
    try:
        report = build(w, "make", env={"KILN_GATEWAY": server.url})
        assert Report(server.t.json("build")).outcomes == report.outcomes != {}
    finally:
        server.stop()
    report = build(w, "make -B", env={"KILN_GATEWAY": server.url})
    assert [run["id"] for run in Tracer(w).json("list")["runs"]] == [report.id]


def test_a_diff_names_what_got_slower_and_what_stopped_hitting(w):
    write_project(w)
    build(w, "make CFLAGS=-O2")
    w.write("b.c", (w / "b.c").read_text(), "int more;")
    before = build(w, "make -B CFLAGS=-O2")
    w.write("b.c", (w / "b.c").read_text(), busy_source("f", 300))
    w.write("one.h", "#define ONE 5")
    after = build(w, "make -B CFLAGS=-O2")
    changes = Tracer(w).json(f"diff {before.id} {after.id}")["commands"]
    rows = [(row["name"], row["base_outcome"], row["outcome"]) for row in changes[:2]]
    assert rows == [("gcc a.c", "OUTCOME_HIT", "OUTCOME_MISS"), ("gcc b.c", *["OUTCOME_MISS"] * 2)]
    text = Tracer(w).text(f"diff {before.id} {after.id}")
    assert re.search(r"hit.*miss.*gcc a\.c.*one\.h changed", text), text


def test_the_trace_commands_work_on_a_build(w):
    write_project(w)
    report, t = build(w, "make -j2"), Tracer(w)
    durations = {name: command["duration_ns"] for name, command in report.work.items()}
    durations["the whole build"] = report["wall_ns"]
    assert durations.items() <= t.stacks(report["run"]).items()
    durations |= {p["name"]: p["duration_ns"] for p in report["programs"] if p["track"]}
    assert {name: row["inclusive_ns"] for name, row in t.top(report["run"]).items()} == durations
    events = json.loads(t.text("export --format chrome"))["traceEvents"]
    assert {event["name"] for event in events if event["ph"] in "BX"} == set(durations)
    assert "is no build" in t.error(
        f"build {t.take_bytes(t.must('export --format chrome').stdout)['id']}"
    )


@pytest.mark.parametrize("clang", ["clang++", "clang++-19"] if FULL else ["clang++"])
def test_clangs_profiles_nest_under_their_commands_and_spoil_nothing(w, clang):
    write_project(w, clang)
    w.write("one.h", "#include <map>", "#define ONE std::map<int, int>{{1, 1}}.size()")
    w.write("b.json", "the project's own")
    command = "make -B 'CFLAGS=-xc++ -w' a.o b.o"
    w.must(command)
    bare = w.snapshot()
    report = build(w, command, "--profile")
    assert w.snapshot() == bare
    assert set(report.outcomes.values()) == {"MISS"} and f"{clang} a.c" in report.names("compiles")
    assert 0 < report["back_end_ns"] < report["front_end_ns"] < report["command_ns"]
    costs = {
        (c["kind"].removeprefix("COST_KIND_"), os.path.basename(c["name"])): c
        for c in report["costs"]
    }
    assert ("HEADER", "one.h") in costs and ("TEMPLATE_SET", "std::map<$>") in costs
    chain = costs["INNER_HEADER", "stl_tree.h"]["chains"][0]["headers"]
    assert [os.path.basename(header) for header in chain] == ["one.h", "map"]
    stacks = Tracer(w).stacks(report["run"])
    assert any(stack.startswith(f"{clang} a.c;ExecuteCompiler;Frontend") for stack in stacks)
    assert "Headers, by the time to read them" in Tracer(w).text("build")
    for flags in ("", "--profile"):
        assert set(build(w, command, flags).outcomes.values()) == {"HIT"}
    assert "No profiles" in Tracer(w).text("build")


def test_a_profile_names_the_projects_headers_as_the_rest_of_the_report_does(w):
    w.write("include/one.h", "#include <map>")
    w.write("a.cc", "#include <one.h>")
    report = build(w, "sh -c 'clang++ -I\"$PWD/include\" -c a.cc'", "--profile")
    read = [cost["name"] for cost in report["costs"] if cost["kind"] == "COST_KIND_HEADER"]
    assert read == [header["path"] for header in report["headers"]] == ["include/one.h"]


def test_rustcs_profiles_spoil_neither_the_cache_nor_cargos_fingerprints(w):
    use_rust(w)
    w.env["CARGO_INCREMENTAL"] = "0"
    main = 'fn main() { print!("{:?}", option_env!("RUSTC_BOOTSTRAP")) }'
    write_crate(w, "app", main, kind="main")
    assert w.must("cargo run").stdout == b"None"
    program = (w / "target/debug/app").read_bytes()
    assert build(w, "cargo build", "--profile").work == {}
    w.must("cargo clean")
    report = build(w, "cargo build", "--profile")
    assert (w / "target/debug/app").read_bytes() == program
    assert b"Compiling" not in w.must("cargo build").stderr
    (compile,) = report["compiles"]
    assert (compile["name"], compile["reuse"]) == ("rustc app (bin)", "fresh")
    assert all(compile[f"{part}_ns"] > 0 for part in ("front_end", "back_end", "link"))
    summary = Tracer(w).json("summarize")
    assert not {"the whole build", "rustc app (bin)"} & {row["label"] for row in summary["items"]}
    # Its name changes with rustc 1.96.
    assert {"typeck", "typeck_root"} & {item["label"] for item in report["items"]}
    stacks = Tracer(w).stacks(report["run"])
    assert any(re.match(r"rustc app \(bin\);.*typeck", stack) for stack in stacks)
    w.must("cargo clean")
    assert build(w, "cargo build").outcomes == {"rustc app (bin)": "HIT"}


def test_a_profile_unlocks_no_unstable_feature(w):
    use_rust(w)
    w.write("l.rs", "#![feature(never_type)]")
    command = "rustc --crate-type lib l.rs"
    bare, profiled = w.run(command), w.run(f"kiln build --quiet --profile -- {command}")
    assert (profiled.returncode, profiled.stderr) == (bare.returncode, bare.stderr)


def test_a_log_of_version_1(t):
    report = Report(t.json(f"build {t.take_bytes(b''.join(LOG_PARTS))['id']}"))
    assert (report["wall_ns"], report["critical_path_ns"]) == (1700 * 10**6, 1500 * 10**6)
    assert report.names("critical_path") == ["gcc a.c", "link app"]
    assert report["headers"] == [
        {"path": "all.h", "compile_count": 2, "compile_ns": 1400 * 10**6}
    ]
    assert report.labels == {"branch": "main"} and report["run"]["warnings"] == []


def test_a_log_loses_only_what_a_full_disk_cut_short(t):
    parts = [*LOG_PARTS[:3], LOG_PARTS[3][:-30], record(99, "a later type"), *LOG_PARTS[4:]]
    report = Report(t.json(f"build {t.take_bytes(b''.join(parts))['id']}"))
    assert report.outcomes == {"gcc a.c": "MISS", "gcc b.c": "UNFINISHED", "link app": "MISS"}
    assert "damaged, and were left out: 1" in report["run"]["warnings"][0]


def test_a_wrong_log_is_refused_with_the_cause(t):
    assert "takes a later version of Kiln" in t.refusal(b"KILNBUILD\2" + LOG_PARTS[1])
    assert "first record is damaged" in t.refusal(b"KILNBUILD\1" + LOG_PARTS[1])
    crowd = b"".join(log_command(id, 0, 1, ["a.c"], "a.o") for id in range(4097))
    assert "4096 commands at once at most" in t.refusal(log_begin() + crowd)
