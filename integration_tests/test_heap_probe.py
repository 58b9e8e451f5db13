"""`kiln heap attach` and `kiln heap run --via ebpf`."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from harness import TIMEOUT, needs_root, shares_indexes, suspend, wait_for
from heap_harness import EXACT, LIBRARIES, MEBIBYTE, known_bytes, names
from machine import require, requires, rust_bin

EBPF = f"--via ebpf {EXACT}"
JEMALLOC_INSIDE = f"{LIBRARIES}/libjemalloc_pic.a -lm"
LINKINGS = {
    "glibc": "",
    "static": "-static",
    "jemalloc": f"-Wl,--no-as-needed {LIBRARIES}/libjemalloc.so.2",
    "jemalloc inside": JEMALLOC_INSIDE,
    "tcmalloc": f"-Wl,--no-as-needed {LIBRARIES}/libtcmalloc_minimal.so.4",
}


pytestmark = [requires("uprobes"), shares_indexes]


def attach(h, process, flags=""):
    attacher = h.w.start(f"kiln heap attach {process.pid} {EXACT} {flags}")
    assert attacher.stderr.readline() == f"kiln: attached to process {process.pid}\n".encode()
    return attacher


def code_of(pid):
    """The bytes of its executable mappings."""
    with open(f"/proc/{pid}/mem", "rb") as memory:
        ranges = re.findall(r"^(\w+)-(\w+) r-xp .* /", Path(f"/proc/{pid}/maps").read_text(), re.M)
        return [
            os.pread(memory.fileno(), int(end, 16) - int(start, 16), int(start, 16))
            for start, end in ranges
        ]


@pytest.mark.parametrize("linking", LINKINGS)
def test_every_allocation_is_exact_from_the_start(h, linking):
    process = h.profile(h.build("known.c", LINKINGS[linking]), EBPF).only
    process.assert_whole()
    assert {name: process.figures(name) for name in known_bytes(1)} == known_bytes(1)
    assert names(process["stacks"][0])[:2] == ["planted_leak", "main"]
    assert names(process["stacks"][0])[-1] == "_start" and process["state"] == "STATE_ENDED"
    assert process.under("mappings", "retained_bytes", "mapped_stacks") == 11 * MEBIBYTE
    assert sum(process.stack_of(50110)["lifetime_counts"][4:]) == 1


@pytest.mark.parametrize("linking", LINKINGS)
def test_operators_are_counted_once_and_may_throw(h, linking):
    process = h.profile(f"{h.build('known.cc', LINKINGS[linking])} 1 {2**62}", EBPF).only
    assert process.figures("shop::operators()")[:2] == (12 * 1024, 0)
    assert names(process["stacks"][0])[:2] == ["shop::planted_leak(long)", "main"]
    assert process["stacks"][0]["retained_bytes"] == 10**6


@pytest.mark.parametrize("flags", ["", "--cfg own_allocator"])
def test_rust_with_either_allocator(h, flags):
    process = h.profile(h.build("known.rs", flags), EBPF).only
    assert process.figures("known::planted_leak")[:2] == (10**6, 10**6)
    assert process.figures("known::churn")[:2] == (800000, 0)


def test_it_sees_into_rustc(h):
    h.w.write("a.rs", "pub fn a() {}")
    process = h.profile(
        f"{rust_bin()}/rustc --crate-type lib a.rs", "--via ebpf --sample-bytes 64K"
    ).of("rustc")
    assert process["coverage"] == "COVERAGE_FULL" and process["allocated_bytes"] > 2 * MEBIBYTE
    assert any("rustc_interface" in name for stack in process["stacks"] for name in names(stack))


def test_samples_are_within_their_stated_error(h):
    process = h.profile(f"{h.build('known.c')} 20", "--via ebpf --sample-bytes 32K").only
    # Twice that, as no seed fixes these samples.
    for measure, exact in zip(("allocated", "retained"), map(sum, zip(*known_bytes(20).values()))):
        assert (
            abs(process[f"{measure}_bytes"] - exact)
            < 2 * process[f"{measure}_error_bytes"]
            < exact / 3
        )
    assert names(process["stacks"][0])[0] == "planted_leak"


def test_threads_and_single_links(h):
    for flags in "", "--single-links":
        process = h.profile(
            f"{h.build('hazards.c')} threads", f"{EBPF} {flags}", view="--depth 1"
        ).only
        assert (process["allocated_count"] - 16000) in range(10) and process[
            "retained_count"
        ] - 8000 in range(10)
        assert process["retained_bytes"] // 7777 == 8000


@pytest.mark.parametrize(
    "hazard", ["fork_among_threads 20", "thread_exit 30", "odd_stacks", "descriptors"]
)
def test_hazards_change_nothing(h, hazard):
    profile = h.profile(
        f"{h.build('hazards.c')} {hazard}", "--via ebpf --sample-bytes 1K", view="--limit 1"
    )
    assert profile.processes[0]["coverage"] == "COVERAGE_FULL"


def test_the_command_has_its_own_environment_streams_and_status(h):
    script = 'sh -c \'env; cat; ls /proc/self/fd; grep -E "^(Sig[BI]|Tracer)" /proc/self/status; '
    script += "nice; ulimit -n; exit 7'"
    bare = h.w.run(script, input=b"in")
    done = h.run(f"run --quiet --via ebpf -- {script}", input=b"in")
    assert (done.returncode, done.stdout, done.stderr) == (7, bare.stdout, b"")


def test_descendants_are_followed_and_say_what_was_missed(h):
    with h.obedient(f"kiln heap run {EBPF} -- sh -c '\"$@\"; true' sh", JEMALLOC_INSIDE) as process:
        program = h.build("hazards.c", JEMALLOC_INSIDE)
        wait_for(
            lambda: process.tell("=1") or any(p.figures("wander")[0] for p in h.top().processes),
            "the probes",
        )
        process.tell("+6")
    child = h.top().of(program)
    assert child.figures("hoard")[1] == 6 * MEBIBYTE and child["command"] == f"{program} obey"
    assert [text for text in child["warnings"] if "in its first" not in text] == []


@pytest.mark.parametrize("linking", ["glibc", "static", "jemalloc inside"])
def test_attach_for_a_time_and_leave_no_trace(h, linking):
    with h.obedient("", LINKINGS[linking]) as process:
        process.tell("+11")
        before = code_of(process.pid)
        attacher = attach(h, process, "--duration-secs 0")
        assert code_of(process.pid) != before
        for line in "-", "+5", "+3", "-", "=100":
            process.tell(line)
        attacher.send_signal(signal.SIGTERM)
        assert attacher.wait(TIMEOUT) == 0 and code_of(process.pid) == before
        process.tell("+1")
        found = h.top().only
        assert attach(h, process, "--duration-secs 1").wait(TIMEOUT) == 0
    assert (
        process.returncode == 0
        and found["state"] == "STATE_DETACHED"
        and found["pid"] == process.pid
    )
    assert found.figures("hoard") == (8 * MEBIBYTE, 5 * MEBIBYTE, 8 * MEBIBYTE)
    assert found.figures("wander")[:2] == (100000, 0) and found["command"].endswith(" obey")
    assert names(found["stacks"][0])[:3] == ["hoard", "obey", "main"]
    assert h.top().only["duration_ns"] >= 10**9


def test_the_runner_reports_while_attached_and_a_kill_loses_nothing(h):
    with h.obedient("") as process:
        attacher = attach(h, process, "--check-interval-secs 1")
        process.tell("+9")
        assert attacher.stderr.readline().startswith(b"kiln: heap report: 9.0 MiB retained")
        process.tell("+2")
        process.kill()
    assert attacher.wait(TIMEOUT) == 0 and list(h.w.dir.glob("kiln-heap-*B.txt"))
    assert h.top().only.figures("hoard")[1] == 11 * MEBIBYTE


def test_a_probe_that_is_killed_leaves_the_program_running(h):
    with h.obedient("") as process:
        attacher = attach(h, process)
        process.tell("+4")
        wait_for(lambda: h.top().only["retained_bytes"], "the sample")
        os.kill(
            int(Path(f"/proc/{attacher.pid}/task/{attacher.pid}/children").read_text().split()[0]),
            signal.SIGKILL,
        )
        attacher.wait(TIMEOUT)
        process.tell("=1000")
    assert process.returncode == 0 and h.top().only.figures("hoard")[1] == 4 * MEBIBYTE


def test_losses_are_said(h):
    with h.obedient("") as process:
        attacher = attach(h, process, "--buffer-size 1M")
        probe = int(
            Path(f"/proc/{attacher.pid}/task/{attacher.pid}/children").read_text().split()[0]
        )
        suspend(probe)
        process.tell("=20000")
        os.kill(probe, signal.SIGCONT)
    attacher.wait(TIMEOUT)
    warnings = "\n".join(h.top().only["warnings"])
    assert "events were lost" in warnings and "[no stack]" in warnings


def test_a_sanitizers_allocator_is_left_alone(h):
    h.w.write("suppressions", "leak:planted_leak")
    env = {"LSAN_OPTIONS": f"suppressions={h.w / 'suppressions'}"}
    profile = h.profile(h.build("known.cc", "-fsanitize=address"), EBPF, env=env)
    assert (
        profile.processes[0]["coverage"] == "COVERAGE_SANITIZED"
        and "planted_leak" in profile.stderr
    )


def test_a_program_whose_file_was_replaced_keeps_its_names(h):
    shutil.copy(h.build("hazards.c", "-O1"), h.w / "app")
    with h.obedient("sh -c 'exec ./app obey'") as process:
        (h.w / "app").unlink()
        attacher = attach(h, process)
        process.tell("+2")
        attacher.terminate()
        assert attacher.wait(TIMEOUT) == 0
    assert h.top().only.figures("hoard")[1] == 2 * MEBIBYTE and h.top().only["program"].endswith(
        "/app"
    )


def test_what_cannot_be_probed_is_named(h):
    assert "No such process" in h.error("attach 4194303") and "no process id" in h.error(
        "attach me"
    )
    with h.obedient("", "-static -s") as process:
        assert "no symbol of an allocator" in h.error(f"attach {process.pid}")
    assert h.ids() == []
    assert (
        h.profile(h.build("known.c", "-static -s"), EBPF).only["coverage"] == "COVERAGE_NO_SYMBOLS"
    )


@needs_root
def test_without_the_privilege_nothing_runs(h):
    h.w.become_nobody()
    done = h.run("run --via ebpf -- touch ran")
    assert done.returncode == 125 and b"CAP_BPF" in done.stderr and not (h.w / "ran").exists()


@needs_root
def test_a_process_in_a_container(h):
    program = h.build("hazards.c")
    (h.w / "inside").mkdir()
    script = f"mount -t tmpfs none inside && cp {program} inside/app && exec inside/app obey"
    require("mounts", "pid namespaces")
    with h.obedient(f"unshare -pfm sh -c '{script}'") as container:
        pid = int(Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text())
        attacher = attach(h, type("Process", (), {"pid": pid}))
        container.tell("+3")
        attacher.terminate()
        assert attacher.wait(TIMEOUT) == 0
    assert h.top().only.figures("hoard")[1] == 3 * MEBIBYTE
