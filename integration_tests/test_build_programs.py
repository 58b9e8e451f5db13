"""`kiln build` records every program, and accounts for the whole wall time."""

import pytest
from build_harness import (
    LINK,
    LOG_WITH_PROGRAMS,
    STEP,
    Report,
    build,
    log_begin,
    log_command,
    log_end,
    log_finish,
    log_program,
    log_start,
    log_tool,
    write_sources,
)
from machine import requires
from trace_harness import Tracer

MS = 10**6


def report_of(t, *parts):
    return Report(t.json(f"build {t.take_bytes(b''.join(parts))['id']}"))


def in_ms(rows, field="duration_ns"):
    return [(row["name"], round(row[field] / MS)) for row in rows]


def test_a_generator_is_in_the_tree_the_path_and_the_advice_with_a_rule_that_matches(w):
    write_sources(w)
    w.write(
        "tools/gen.py",
        "import time",
        "held = b'x' * 2**26",
        "while time.process_time() < 0.4: pass",
        "print('int generated;')",
    )
    w.write("Makefile", "all: gen.o", "gen.c: ; /usr/bin/python3 tools/gen.py | cat >$@")
    report = build(w, "make")
    below = ["sh -c", "sh -c > python3 gen.py", "sh -c > cat", "cc gen.c"]
    assert sorted(report.tree) == sorted(["make", *(f"make > {path}" for path in below)])
    generator = report.program("python3 gen.py")
    assert generator["command_line"] == "/usr/bin/python3 tools/gen.py"
    assert 400 * MS <= generator["cpu_ns"] <= generator["duration_ns"]
    assert report.program("cat")["peak_bytes"] < 2**26 < generator["peak_bytes"] < 2**27
    shares = {row["name"]: row["wall_ns"] for row in report["time_shares"]}
    assert sum(shares.values()) == report["wall_ns"] and shares["cat"] < shares["python3 gen.py"]
    assert {"python3 gen.py", "cc gen.c"} <= set(report.names("whole_path"))
    assert (
        Tracer(w).top(report["run"])["python3 gen.py"]["inclusive_ns"] == generator["duration_ns"]
    )

    lines = report.advice["undeclared_step"]["kiln_yaml"]
    assert lines == 'steps:\n  - command: "*/gen.py *"\n'
    text = Tracer(w).text("build --tree")
    assert '- command: "*/gen.py *"' in text and "MiB      python3 gen.py\n" in text
    w.write("kiln.yaml", lines)
    w.write("tools/gen.py", "")
    assert "python3" in [command["tool"] for command in build(w, "make -B gen.c")["commands"]]


def test_each_way_to_start_and_to_end_a_program(w):
    w.write("lone.c", "int main(void) { return 5; }")
    w.must("gcc -static lone.c -o lone")
    w.script("killed", "kill -9 $$")
    w.script("again", "exec false", shell="/usr/bin/env sh")
    w.write(
        "all.py",
        "import os, subprocess",
        "subprocess.run(['true'])",  # tries each directory of PATH
        "os.waitid(os.P_PID, os.posix_spawn('./lone', ['lone'], os.environ), os.WEXITED)",
        "subprocess.run(['./killed'])",
        "subprocess.run(['./again'])",
        "os.system('/bin/echo; exit 0')",
    )
    report = build(w, "/usr/bin/python3 all.py")
    below = ["true", "lone", "killed", "again", "again > false", "sh -c", "sh -c > echo"]
    assert report.tree == ["python3 all.py", *(f"python3 all.py > {path}" for path in below)]
    assert [program["exit_status"] for program in report["programs"]] == [0, 0, 5, 137, 1, 1, 0, 0]
    assert not any(program["is_unfinished"] for program in report["programs"])


def test_a_swarm_is_folded_into_its_parent(w):
    report = build(w, "sh -c 'for i in $(seq 100); do /bin/true; done'")
    folded_count = report["programs"][0]["folded_count"]
    assert folded_count + len(report["programs"]) == report.totals["program_count"] == 102
    # On a busy machine, some are not tiny.
    assert folded_count > 16 or len(report["programs"]) > 80


def test_a_programs_arguments_are_masked_before_they_are_logged(w):
    script = "/bin/echo --token hunter2 x$MY_SECRET; /bin/echo $LONG; cat $KILN_BUILD_DIR/* >copy"
    env = {"MY_SECRET": "swordfish", "KILN_TOKEN": "marlin", "LONG": "y" * 2000 + "swordfish"}
    w.script("script", script)
    lines = [program["command_line"] for program in build(w, "./script", env=env)["programs"]]
    assert lines[1:3] == ["/bin/echo --token '***' 'x***'", "/bin/echo ..."]
    assert not any(word in (w / "copy").read_bytes() for word in (b"hunter", b"sword", b"marlin"))


@requires("x86-64")
def test_a_limit_or_a_filter_that_forbids_the_log_harms_no_program(w):
    w.write(
        "jail.c",
        *(f"#include <{name}.h>" for name in "linux/filter sys/prctl sys/syscall unistd".split()),
        "struct sock_filter code[] = {{BPF_LD | BPF_ABS}, {BPF_JMP | BPF_JEQ, 0, 1, SYS_write},",
        "    {BPF_RET, 0, 0, 0x80000000}, {BPF_RET, 0, 0, 0x7fff0000}};",
        "int main(int count, char **v) { prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);",
        "    return prctl(PR_SET_SECCOMP, 2, &(struct sock_fprog){4, code}) ||",
        "        (v[1] && execv(v[1], v + 1)); }",
    )
    w.must("gcc jail.c -o jail")
    shell = "/bin/sh -c '/bin/true && env -i /bin/true && exit'"
    w.script("script", f"./jail && ./jail {shell} && ulimit -f 0 && {shell}")
    assert build(w, "./script").tree == ["script", "script > jail", "script > jail"]


def test_scons_is_cached_and_its_programs_see_only_its_environment(w):
    write_sources(w)
    w.write(
        "SConstruct",
        "Program('app', ['main.c', 'a.c', 'b.c'])",
        "Command('seen', [], 'env >$TARGET')",
    )
    w.must("scons -Q seen")
    bare = (w / "seen").read_text()
    (w / "seen").unlink()
    report = build(w, "scons -Q")
    assert (w / "seen").read_text() == bare and "scons > sh -c > env" in report.tree
    assert list(report.outcomes.values()) == ["MISS"] * 4
    w.must("scons -c")
    assert list(build(w, "scons -Q").outcomes.values()) == ["HIT"] * 4


def test_settings_reach_a_compiler_through_a_cleared_environment(w):
    write_sources(w)
    w.write("kiln.yaml", "remap: true")
    command = "env -i PATH=/usr/bin sh -c 'gcc -g -c a.c; true'"
    assert build(w, command).outcomes == {"gcc a.c": "MISS"}
    assert b"/kiln-source" in (w / "a.o").read_bytes()
    assert build(w, command, env={"KILN_DISABLE": "1"}).outcomes == {"gcc a.c": "UNCACHED"}
    assert build(w, "env -u KILN_BUILD_DIR sh -c 'gcc -c a.c; true'").work == {}


def test_cmakes_probes_get_no_advice_on_jobs_or_linkers(w):
    w.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)", "project(app C)")
    report = build(w, "cmake -B out")
    assert set(report.advice) <= {"undeclared_configure"}
    assert report.names("whole_path") == report.names("time_shares") == ["cmake"]


def test_the_time_the_path_and_the_advice_of_a_whole_job(t):
    report = report_of(t, LOG_WITH_PROGRAMS)
    assert dict(in_ms(report["time_shares"], "wall_ns")) == {
        "python3 gen.py": 2500,
        "configure": 2000,
        "gcc": 1000,
        "link": 300,
        "make": 100,
        "sh -c": 100,
    }
    assert in_ms(report["whole_path"]) == [
        ("configure", 2000),
        ("python3 gen.py", 3000),
        ("gcc b.c", 500),
        ("link app", 300),
        ("make", 100),
        ("sh -c", 100),
    ]
    assert {rule: row["kiln_yaml"].split('"')[1] for rule, row in report.advice.items()} == {
        "undeclared_configure": "*/configure *",
        "undeclared_step": "*/gen.py *",
    }
    limited = t.json(f"build {report.id} --limit 2")["time_shares"]
    assert in_ms(limited, "wall_ns")[2:] == [("everything else", 1500)]


@pytest.mark.parametrize("parent, path_ms", [("/usr/bin/make", 1003), ("./build.sh", 4000)])
def test_only_a_scheduler_could_have_run_its_children_at_once(t, parent, path_ms):
    tools = [log_tool(2 + i, 1, 1000 * i, 1000 * i + 999, [f"{i}.c"], f"{i}.o") for i in range(4)]
    report = report_of(t, log_begin(), log_start(1, 0, 0, parent), *tools, log_finish(4000))
    assert report["whole_path_ns"] == path_ms * MS
    assert list(report.advice) == ["idle_cores"] * (path_ms < 4000)


@pytest.mark.parametrize("ms", [300, 1500])
def test_only_a_long_link_is_worth_another_linker(t, ms):
    report = report_of(t, log_begin(), log_command(1, 0, ms, ["a.o"], "app", LINK), log_finish(ms))
    assert ["-fuse-ld=mold" in row["change"] for row in report["advice"]] == [True] * (ms > 1000)


def test_commands_nest_in_a_step_and_count_once(t):
    report = report_of(
        t,
        log_begin(),
        log_start(1, 0, 0, "/usr/bin/make"),
        log_tool(2, 1, 0, 1000, ["gen.py"], "out", action=STEP),
        log_command(3, 100, 600, ["a.c"], "a.o", pid=[3]),
        log_finish(1000),
    )
    assert report.tree[-1] == "make > gcc gen.py > gcc a.c"
    assert (report["lane_count"], report["command_ns"]) == (1, 500 * MS)
    assert dict(in_ms(report["whole_path"])) == {"gcc gen.py": 500, "gcc a.c": 500}


def test_records_out_of_order_reused_ids_and_programs_without_an_end(t):
    report = report_of(
        t,
        log_begin(),
        log_start(1, 0, 0, "top"),
        log_program(3, 2, 20, 50, "child"),
        log_end(2, 60, ending=1),
        log_start(2, 1, 10, "spawned"),
        log_end(2, 90, status=7),
        log_start(2, 1, 100, "reuser"),
        log_start(4, 2, 110, "daemon"),
        log_start(5, 2, 120, "background"),
        log_end(2, 200),
        log_end(5, 300),
        log_program(6, 99, 310, 340, "orphan"),
        log_finish(400),
    )
    rows = [(path, row["duration_ns"] // MS) for path, row in zip(report.tree, report["programs"])]
    assert rows == [
        ("top", 400),
        ("top > spawned", 50),
        ("top > spawned > child", 30),
        ("top > reuser", 100),
        ("top > reuser > daemon", 90),
        ("top > background", 180),
        ("top > orphan", 30),
    ]
    assert (
        report.program("spawned")["exit_status"] == 7 and report.program("daemon")["is_unfinished"]
    )
