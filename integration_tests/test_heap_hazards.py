"""Programs run as they do bare, and their profiles are whole however they end."""

import contextlib
import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from build_harness import write_project
from harness import FULL, NOBODY, TIMEOUT, needs_root, process_state, shares_indexes, wait_for
from heap_harness import EXACT, LIBRARIES, MEBIBYTE, names
from machine import require, skip_for_lack_of

pytestmark = shares_indexes

SAMPLINGS = [EXACT, "--sample-bytes 4K"]


@pytest.fixture
def hazards(h):
    return h.build("hazards.c")


@pytest.mark.parametrize("flags", ["", f"-Wl,--no-as-needed {LIBRARIES}/libjemalloc.so.2"])
def test_fork_among_threads_that_hold_the_loaders_lock(h, flags):
    count = 1000 if FULL else 100
    profile = h.profile(
        f"{h.build('hazards.c', flags)} fork_among_threads {count}", view="--limit 1"
    )
    children = [
        process for process in profile.processes if process.under("child_leak", "allocated_bytes")
    ]
    assert len({child["pid"] for child in children}) == count == len(profile.processes) - 1
    (parent,) = (process for process in profile.processes if process not in children)
    for child in children:
        assert (child["retained_bytes"], child["parent_pid"], child["state"]) == (
            7777,
            parent["pid"],
            "STATE_EXITED",
        )
        assert "main" in names(child["stacks"][0])


def test_a_dlopen_storm_confuses_no_two_libraries(h, hazards):
    count = 5000 if FULL else 300
    plugins = [
        h.build("plugin.cc", f"-shared -fPIC -DNAME=plugin_{name} -DSIZE={size}")
        for name, size in (("a", 1000), ("b", 3000))
    ]
    process = h.profile(f"{hazards} dlopen_storm {count} {plugins[0]} {plugins[1]}").only
    process.assert_whole()
    for name, size in ("plugin_a", 1000), ("plugin_b", 3000):
        assert names(process.stack_of(2 * count * size))[:3] == [name, "plugin_leak", "load_often"]
    assert process["stack_count"] < 300


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_exceptions_pass_through_a_dlopened_library(h, hazards, sampling):
    process = h.profile(
        f"{hazards} call_plugin {h.build('plugin.cc', '-shared -fPIC')}", sampling
    ).only
    assert sampling != EXACT or [
        n.removesuffix(".cold") for n in names(process.stack_of(6666))[:2]
    ] == ["plugin_throws", "call_plugin"]


def test_threads_allocate_as_they_exit(h, hazards):
    process = h.profile(f"{hazards} thread_exit 300").only
    assert process.figures("at_thread_exit")[:2] == (300 * 4 * 333, 300 * 333)
    assert process.figures("wander")[:2] == (100 * 5, 0)


def test_allocation_before_the_constructor_and_inside_dlsym(h):
    early = h.build("early.c", "-shared -fPIC")
    process = h.profile(h.build("known.c", f"-Wl,--no-as-needed {early}")).only
    assert (
        names(process.stack_of(4321))[0] == "early_leak" and len(names(process.stack_of(4321))) > 1
    )
    assert process.figures("late_leak")[1] == 1234 + 100
    assert process.figures("planted_leak")[1] == 10**6 and process["command"].endswith(
        process["program"]
    )


def test_odd_stacks(h, hazards):
    process = h.profile(f"{hazards} odd_stacks").only
    in_handler = names(process.stack_of(1111))
    assert in_handler[0] == "in_handler" and "main" in in_handler
    assert names(process.stack_of(2222))[0] == "in_coroutine"
    assert names(process.stack_of(3333))[:3] == ["in_realigned", "odd_stacks", "main"]
    assert names(process.stack_of(4444)) == ["[unknown]"]
    assert names(process.stack_of(5555)) == ["wander"] * 256


def test_a_mapping_while_another_thread_is_stopped_in_a_sample(h, hazards):
    process = h.profile(f"{hazards} stopped_world").only
    lost = re.findall(r"(\d+) events were lost", "".join(process["warnings"]))
    assert process["mapped_allocated_bytes"] // 4096 + sum(map(int, lost)) == 3


def test_it_keeps_no_descriptor_and_leaves_errno_alone(h, hazards):
    assert h.profile(f"{hazards} descriptors").only.under("wander", "allocated_count") == 257


PYTHON = """
import concurrent.futures, ctypes, hashlib, multiprocessing, os, sqlite3, subprocess, sys
def work(n): return hashlib.sha256(bytes(n * 1000)).hexdigest()
with multiprocessing.Pool(2) as pool:
    print(pool.map(work, range(50))[-1])
    pool.close(), pool.join()  # Or a worker may be killed before it has started, and go unseen.
with concurrent.futures.ThreadPoolExecutor(4) as pool: print(list(pool.map(work, range(50)))[-1])
print(sqlite3.connect(":memory:").execute("select 6 * 7").fetchall(), ctypes.CDLL(None).abs(-3))
print(subprocess.check_output("echo $0", shell=True), os.system("exit 3"))
print(os.listdir("/proc/self/fd"))
sys.exit(5)
"""
GIT = """
export GIT_AUTHOR_DATE='2020-01-01 00:00 +0000' GIT_COMMITTER_DATE='2020-01-01 00:00 +0000'
git init -q -b main repo && cd repo && git config user.name A && git config user.email a@example.org
for i in 1 2 3; do seq ${i}000 >file$i; git add .; git commit -qm $i; done
git gc -q && git clone -q --no-local . ../copy && git -C ../copy log --stat && git grep -c 99
cd .. && rm -rf repo copy
"""


@pytest.mark.parametrize("sampling", [EXACT, ""])
@pytest.mark.parametrize("command", ["python3 script.py", "bash script.sh", "make -s -j4"])
def test_real_programs_run_unchanged(h, command, sampling):
    h.w.write("script.py", PYTHON)
    h.w.write("script.sh", GIT)
    write_project(h.w)
    bare = h.w.effect(command)
    assert bare.stdout or "app" in bare.files
    assert h.w.effect(f"kiln heap run --quiet {sampling} -- {command}") == bare
    profile = h.top("--limit 1")
    assert len(profile.processes) > 1 and profile["profile"]["unseen_count"] == 0


def test_gcc_shows_cc1(h):
    h.w.write("x.c", "#include <stdio.h>", 'int main(void) { puts("x"); }')
    profile = h.profile("gcc -c x.c", "", view="--limit 1")
    compiler = profile.processes[0]
    assert "/cc1 " in compiler["command"] and compiler["allocated_bytes"] > MEBIBYTE
    (driver,) = (process for process in profile.processes if process["command"] == "gcc -c x.c")
    assert compiler["parent_pid"] == driver["pid"] and len(profile.processes) == 3
    assert "/cc1 " in h.text("top") and h.top("--program cc1").only["pid"] == compiler["pid"]


@pytest.mark.parametrize(
    "way", ["env -i", "env -u LD_PRELOAD", "setsid -w", "/lib64/ld-linux-x86-64.so.2"]
)
def test_it_follows_an_exec_with_one_entry(h, way):
    program = h.build("known.c")
    process = h.profile(f"{way} {program}").of(program)
    assert process.figures("planted_leak")[1] == 10**6 and len(h.top().processes) == 1


def test_a_program_that_held_much_before_its_exec_is_kept(h):
    script = "import os; kept = bytearray(50 << 20); os.execv('/bin/true', ['true'])"
    before, after = h.profile(f'python3 -c "{script}"', "").processes
    assert (before["state"], after["state"], before["pid"]) == (
        "STATE_EXECUTED",
        "STATE_EXITED",
        after["pid"],
    )
    assert before["retained_bytes"] >= 50 * MEBIBYTE


def test_a_failed_exec_leaves_no_trace(h):
    shutil.copy(h.build("known.c", "-static"), h.w / "busy")
    script = "import os\nfile = open('busy', 'a')\n"
    script += "try: os.execv('busy', ['busy'])\nexcept OSError: os.abort()"
    assert h.profile(f'python3 -c "{script}"', "", status=134).only["state"] == "STATE_KILLED"


def test_a_plain_preload_makes_a_profile_of_all_descendants(h):
    program = h.build("known.c")
    env = {
        "LD_PRELOAD": str(h.library),
        "KILN_HEAP_SAMPLE_BYTES": "1",
        "KILN_HEAP_MAX_ALLOCATION": "lots",
    }
    for command in (
        f"bash -c '{program}; true'",
        f"python3 -c 'import os; os.system(\"{program}\")'",
    ):
        done = h.w.must(command, env=env)
        assert b'KILN_HEAP_MAX_ALLOCATION: "lots" is not a size' in done.stderr
        profile = h.top("--limit 1")
        assert profile.of(program)["retained_bytes"] == 10**6 and len(profile.processes) > 1
    assert len(h.ids()) == 2


def test_status_streams_and_signals_are_the_commands(h):
    done = h.run("run --quiet -- sh -c 'cat; echo err >&2; exit 7'", input=b"in")
    assert (done.returncode, done.stdout, done.stderr) == (7, b"in", b"err\n")
    assert h.run("run -- absent").returncode == 127
    with h.obedient("kiln heap run --") as process:
        process.terminate()
        assert process.wait(TIMEOUT) == 128 + signal.SIGTERM
    assert h.top().only["state"] == "STATE_KILLED"


# --- Kills.


def assert_hoard_is_whole(process, least, most):
    process.assert_whole()
    assert process["state"] == "STATE_KILLED" and names(process["stacks"][0])[0] == "hoard"
    assert least * MEBIBYTE <= process.under("hoard", "retained_bytes") <= most * MEBIBYTE


def test_a_grandchild_that_is_killed_leaves_a_whole_profile(h, hazards):
    h.w.write("Makefile", f"all:; {hazards} grow_until_killed 50 && true")
    profile = h.profile("make", status=2)
    assert_hoard_is_whole(profile.of(hazards), 50, 50)
    assert f"{hazards.name}, was killed with 50.0 MiB retained" in profile.stderr
    assert "killed" in h.text("list")


def test_a_kill_in_the_middle_of_a_sample(h, hazards):
    count = 200 if FULL else 20
    script = (
        f"for i in $(seq {count}); do timeout -s KILL 0.05 {hazards} many_stacks 30; done; true"
    )
    processes = h.profile(f"sh -c '{script}'", view=f"--program {hazards.name} --depth 1").processes
    for process in processes:
        assert (
            process["state"] in ("STATE_KILLED", "STATE_UNSPECIFIED")
            and process["retained_bytes"] <= 10
        )
        assert abs(process["allocated_bytes"] - 10 * process["allocated_count"]) <= 10
        assert process["warnings"] == []
    assert any(process["allocated_count"] > 100 for process in processes)


@contextlib.contextmanager
def memory_group(limit):
    """A control group below the test's own."""
    own = dict(
        line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()
    )
    if "memory" in own:
        parent, files = f"/sys/fs/cgroup/memory{own['memory']}", [
            "memory.limit_in_bytes",
            "memory.memsw.limit_in_bytes",
        ]
    else:
        parent, files = f"/sys/fs/cgroup{own['']}", ["memory.max", "memory.swap.max"]
    group = Path(parent, f"kiln-test-{os.getpid()}")
    try:
        try:
            group.mkdir()
            (group / files[0]).write_text(str(limit))
        except OSError as error:
            skip_for_lack_of(f"control groups with a memory limit: {error}")
        with contextlib.suppress(OSError):
            (group / files[1]).write_text(str(limit if "memory" in own else 0))
        yield group
    finally:
        with contextlib.suppress(OSError):
            group.rmdir()


def test_a_child_that_the_kernel_kills_for_memory(h, hazards):
    with memory_group(64 * MEBIBYTE) as group:
        script = f"echo $$ >{group}/cgroup.procs; {hazards} grow_until_killed 1000; echo $?"
        profile = h.profile(f"sh -c '{script}'")
        counts = "".join(
            p.read_text()
            for p in (group / "memory.oom_control", group / "memory.events")
            if p.exists()
        )
    assert profile.stdout == b"137\n" and "oom_kill 1" in counts
    assert_hoard_is_whole(profile.of(hazards), 50, 65)


@needs_root
def test_the_next_start_recovers_a_container_that_was_killed_with_its_collector(h):
    require("pid namespaces")
    with h.obedient(f"unshare -pf --mount-proc --kill-child kiln heap run {EXACT} --") as container:
        container.tell("+40")
        wait_for(lambda: h.w.daemon_pids("heap"), "the collector")
        assert h.top()["profile"]["is_live"]
        container.kill()
        assert container.stdout.read() == b""
    # Its ids are of the container.
    (h.w.kiln_dir / "run/heap.log").unlink()
    wait_for(
        lambda: h.run("stats").returncode == 0 and h.json("stats")["profile_count"] == 1,
        "the recovery",
    )
    assert_hoard_is_whole(h.top().only, 40, 40)
    assert h.json("stats")["killed_process_count"] == 1 and not list(
        h.w.kiln_dir.glob("heap/sessions/*")
    )


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_the_program_runs_on_without_its_collector(h, blow):
    with h.obedient(f"kiln heap run {EXACT} --") as process:
        (collector,) = wait_for(lambda: h.w.daemon_pids("heap"), "the collector")
        os.kill(collector, blow)
        wait_for(lambda: process_state(collector) in (None, "T"))
        process.tell("=100000")
        process.tell("+3")
        if blow == signal.SIGSTOP:
            os.kill(collector, signal.SIGCONT)
    assert process.returncode == 0
    assert h.top().only.figures("hoard")[1] == 3 * MEBIBYTE


def test_a_daemon_keeps_its_profile_live(h):
    os.mkfifo(h.w / "gate")
    script = "(sh -c 'echo up >&3; exec 3>&-; read line <gate' 3>&1 >/dev/null 2>&1 &) | cat"
    profile = h.profile(f'sh -c "{script}"')
    assert profile["profile"]["is_live"] and "goes on while any runs" in profile.stderr
    assert "is live" in h.error(f"rm {profile.id}")
    (h.w / "gate").write_text("\n")
    wait_for(lambda: h.json("stats")["profile_count"] == 1, "the collection")


def test_a_process_that_comes_after_the_end_gets_a_profile_of_its_own(h):
    variables = h.profile("env").stdout.decode().splitlines()
    env = dict(line.split("=", 1) for line in variables if re.match("KILN_HEAP|LD_PRELOAD", line))
    h.w.must(str(h.build("known.c")), env=env)
    assert len(h.ids()) == 2 and h.top().only["retained_bytes"] == 10**6


# --- Bad surroundings.


def test_a_program_that_scribbles_crashes_neither_itself_nor_the_collector(h, hazards):
    count = 1000 if FULL else 100
    words = "$((1 + i * i % 40 * (i % 3)))"
    script = f"for i in $(seq {count}); do {hazards} scribble {words} $i || exit; done"
    profile = h.profile(f"sh -c '{script}'", view="--limit 2")
    warnings = [warning for process in profile.processes for warning in process["warnings"]]
    assert any("a part of its ledger is damaged" in warning for warning in warnings)
    assert any("overwrote" in warning for warning in warnings)
    for query in (
        "top --processes 0",
        "diff latest latest",
        "export --format svg",
        "export --format folded",
        "list",
    ):
        h.text(query)
    assert len(h.w.daemon_pids("heap")) == 1 and h.json("stats")["profile_count"] == 1


@pytest.mark.parametrize("limit", ["-f 1", "-f 16", "-f 100", "-v 60000", "-n 4", "-s 64"])
def test_limits_of_the_process_do_it_no_harm(h, limit):
    program = h.build("known.cc")
    profile = h.profile(f"sh -c 'ulimit {limit}; exec {program}'")
    if limit == "-f 16":
        assert "no room" in profile.of(program)["warnings"][0]
    elif limit == "-f 1":
        assert "are not seen" in profile.only["warnings"][0]
    else:
        assert profile.of(program).figures("shop::planted_leak(long)")[1] == 10**6


@needs_root
def test_a_disk_that_fills_up_does_the_program_no_harm(h, hazards):
    sessions = h.w.kiln_dir / "heap/sessions"
    sessions.mkdir(parents=True)
    require("mounts")
    h.w.must(f"mount -t tmpfs -o size=256k none {sessions}")
    try:
        profile = h.profile(
            f"sh -c '{hazards} many_stacks 14 && {hazards} many_stacks 4'", view="--depth 1"
        )
    finally:
        h.w.must(f"umount -l {sessions}")
    assert any(
        "disk filled up" in "".join(p["warnings"]) and p["allocated_count"] == 2**14
        for p in profile.processes
    )
    assert profile["profile"]["unseen_count"] == 1


def test_an_unwritable_kiln_dir(h):
    program = h.build("known.c")
    done = h.w.must(f"kiln heap run --dir /dev/null/x -- {program}")
    assert b"running without a heap profile: cannot write to KILN_DIR" in done.stderr
    done = h.w.must(str(program), env={"LD_PRELOAD": str(h.library), "KILN_DIR": "/dev/null/x"})
    assert b"is not profiled: cannot write to KILN_DIR" in done.stderr


@needs_root
def test_a_child_of_another_user_runs_and_is_counted(h):
    profile = h.profile(f"setpriv --reuid {NOBODY} --clear-groups sh -c 'echo $LD_PRELOAD fine'")
    assert profile.stdout == b"fine\n" and "ld.so" not in profile.stderr
    assert "1 of the programs that it ran are not seen" in profile.only["warnings"][0]


@needs_root
def test_an_ordinary_user_and_a_setuid_program(h):
    h.w.become_nobody()
    shutil.copy(h.build("known.c"), h.w / "privileged")
    (h.w / "privileged").chmod(0o4755)
    profile = h.profile("sh -c './privileged && true'")
    assert profile.of("privileged")["coverage"] == "COVERAGE_PRIVILEGED"
    assert profile.of("dash")["allocated_count"] > 0


def test_kiln_under_a_path_with_a_space_and_an_accent(h):
    prefix = h.w.root / "my tööls"
    (prefix / "bin").mkdir(parents=True)
    for name in "kiln", "kiln-heap":
        shutil.copy(h.w.bin / name, prefix / "bin")
    h.w.env["PATH"] = f"{prefix}/bin:/usr/bin:/bin"
    h.w.kiln_dir = prefix / "state"
    shutil.copy(h.build("known.c"), prefix / "my prögram")
    command = f"sh -c \"'{prefix}/my prögram' && true\""
    assert "libkiln_heap.so, which tools/install puts there" in h.error(f"run -- {command}")
    shutil.copytree(h.library.parent, prefix / "lib")
    assert h.profile(command).of("my prögram").figures("planted_leak")[1] == 10**6
