"""kiln gpu run: turns at the device's memory."""

import os
import signal
import subprocess

import pytest
from gpu_harness import MIB, noise
from harness import TIMEOUT, processes_in, wait_for
from store_harness import fails_with


@pytest.fixture
def g(start_gpu):
    return start_gpu(budget="10M", client_quota="4M")


def start_job(g, name, megabytes):
    """It prints its reservation when it starts, and ends with its input."""
    command = (
        f"kiln gpu run --reserve {megabytes}M -- sh -c 'echo $KILN_GPU_RESERVATION; cat' {name}"
    )
    job = g.spawn(command, stdin=subprocess.PIPE)
    wait_for(lambda: name in line(g), f"{name} to be in line")
    return job


def line(g):
    return {row.label.split()[-1]: row.is_admitted for row in g.stats().reservations}


def finish(job):
    job.stdin.close()
    assert job.wait(TIMEOUT) == 0


def test_the_command_runs_as_it_does_bare(g):
    w = g.w
    w.script("job", "cat; echo err >&2; ls /proc/$$/fd; grep SigBlk /proc/self/status; exit 7")
    bare, through = (
        w.run(f"{before} ./job", input=b"in\n") for before in ("", "kiln gpu run --reserve 1M --")
    )
    assert (through.returncode, through.stdout, through.stderr) == (7, bare.stdout, b"err\n")
    assert w.run("kiln gpu run --reserve 1M -- sh -c 'kill -SEGV $$'").returncode == 128 + 11
    g.wait_for(admitted_count=2, reserved_bytes=0)
    for arguments, status, words in [
        ("--reserve 1M -- missing", 127, "run missing: No such file"),
        ("--reserve 11M -- touch ran", 125, "11.0 MiB can never be free"),
        ("-- touch ran", 125, "as in --reserve 8G"),
        ("--reserve 1M", 125, "name a command"),
        ("--reserve much -- touch ran", 2, "is not a size"),
    ]:
        done = w.run(f"kiln gpu run {arguments}")
        assert done.returncode == status and words in done.stderr.decode(), done
    assert not (w / "ran").exists()


def test_the_line_shows_no_secret(g):
    job = g.spawn("kiln gpu run --reserve 1M -- sh -c cat --token=hush", stdin=subprocess.PIPE)
    assert list(wait_for(lambda: line(g), "the job to be in line")) == ["--token=***"]
    job.communicate(timeout=TIMEOUT)


def test_jobs_take_turns_in_order(g):
    first, large, small = (
        start_job(g, *job) for job in [("first", 6), ("large", 10), ("small", 1)]
    )
    assert b"waiting for 10.0 MiB of GPU memory: 4.0 MiB is free" in large.stderr.readline()
    # It would fit, but then a stream of small jobs could keep the large one out for good.
    assert b"1 ahead in line" in small.stderr.readline()
    assert line(g) == {"first": True, "large": False, "small": False}
    assert "waiting    10.0 MiB" in g.w.kiln("gpu stats")
    finish(first)
    assert large.stdout.readline()
    assert line(g) == {"large": True, "small": False}
    finish(large), finish(small)
    g.wait_for(reserved_bytes=0, free_bytes=10 * MIB)


def test_never_more_than_the_budget_runs_at_once(g):
    g.w.script("job", "echo $1 >>log; sleep 0.05; echo -$1 >>log")
    sizes = [3, 7, 5, 10, 1, 4, 6, 2] * 3
    jobs = [g.spawn(f"kiln gpu run --quiet --reserve {size}M -- ./job {size}") for size in sizes]
    assert [job.communicate(timeout=TIMEOUT) for job in jobs] == [(b"", b"")] * len(jobs)
    steps = [int(step) for step in (g.w / "log").read_text().split()]
    assert len(steps) == 2 * len(sizes)
    assert max(sum(steps[:end]) for end in range(len(steps))) == 10


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_job_that_dies_gives_way(g, number):
    running, waiting, last = (start_job(g, name, 8) for name in ("running", "waiting", "last"))
    assert running.stdout.readline()
    waiting.send_signal(number)
    assert waiting.communicate(timeout=TIMEOUT)[0] == b"" and waiting.returncode == -number
    running.send_signal(number)
    assert running.wait(TIMEOUT) == (-number if number == signal.SIGKILL else 128 + number)
    assert last.stdout.readline()
    running.stdin.close()
    finish(last)
    wait_for(lambda: not processes_in(g.w.dir), "the commands to end")


def test_it_evicts_blobs_but_waits_for_pins_and_buffers(g):
    pinned = g.put(noise(3 * MIB, 0), pins=True)
    old, young = g.put(noise(2 * MIB, 1)), g.put(noise(2 * MIB, 2))
    s = g.session()
    s.buffer(2 * MIB)
    done = g.w.run("kiln gpu run --reserve 6M --max-wait 200ms -- true")
    assert done.returncode == 125 and b"6.0 MiB did not come free within" in done.stderr
    assert g.resident() == [pinned, old, young]
    g.w.must("kiln gpu run --reserve 3M -- true")
    assert g.resident() == [pinned, young]
    job = start_job(g, "job", 7)
    s.close()
    assert job.stdout.readline() and g.resident() == [pinned]


def test_a_job_that_pins_keep_out_holds_up_no_other(g):
    pinned = g.put(noise(3 * MIB), pins=True)
    large = start_job(g, "large", 8)
    assert b"until a blob is unpinned" in large.stderr.readline()
    g.w.must("kiln gpu run --reserve 7M -- true")
    g.w.kiln(f"gpu unpin {pinned}")
    assert large.stdout.readline() and g.resident() == []


def test_a_jobs_own_buffers_and_copies_come_out_of_its_reservation(g):
    g.build_example()
    data = noise(4 * MIB + 4096)
    digest = g.put(data, pins=True)
    assert b"quota of 4.0 MiB" in g.w.run(f"./read_blob {digest}").stderr
    assert g.w.must(f"kiln gpu run --reserve 5M -- ./read_blob {digest}").stdout == data

    with fails_with("INVALID_ARGUMENT", "32 hexadecimal digits"):
        g.session(reservation="8G")
    job = start_job(g, "job", 5)
    inside, outside = g.session(reservation=job.stdout.readline().strip()), g.session()
    with fails_with("RESOURCE_EXHAUSTED", "budget"):
        outside.buffer(MIB)
    inside.buffer(5 * MIB)
    # What it leaves behind still counts.
    finish(job)
    g.wait_for(reserved_bytes=0)
    assert g.stats().free_bytes < MIB
    inside.close()
    g.wait_for(free_bytes=10 * MIB - len(data))


def test_a_running_job_outlives_the_service(g):
    running, waiting = start_job(g, "running", 8), start_job(g, "waiting", 8)
    assert running.stdout.readline()
    os.kill(g.w.daemon_pids("gpu")[-1], signal.SIGKILL)
    assert waiting.wait(TIMEOUT) == 125 and waiting.stdout.read() == b""
    finish(running)
    g.w.must("kiln gpu run --reserve 8M -- true")


def test_as_bazels_run_under(g, bare_bazel):
    w = g.w
    w.write(
        "rules.bzl",
        "def _impl(ctx):",
        "    out = ctx.actions.declare_file(ctx.label.name)",
        '    script = "#!/bin/sh\\necho $TEST_TARGET >>$LOG; kiln gpu stats >>$LOG; sleep 0.5"',
        "    ctx.actions.write(out, script, is_executable = True)",
        "    return DefaultInfo(executable = out)",
        "gpu_test = rule(_impl, test = True)",
    )
    w.write(
        "BUILD", 'load(":rules.bzl", "gpu_test")', '[gpu_test(name = n) for n in ["a", "b", "c"]]'
    )
    (w.root / "logs").mkdir()
    bare_bazel(
        f"test //:all --noenable_bzlmod --local_test_jobs=3 --jobs=3 --test_env=KILN_DIR"
        # Bazel's own files may be under /tmp too.
        " --test_env=TSAN_OPTIONS --noincompatible_sandbox_hermetic_tmp"
        f" --test_env=PATH --test_env=LOG={w.root}/logs/log --sandbox_writable_path={w.root}/logs"
        f" --sandbox_add_mount_pair={w.root} --sandbox_add_mount_pair={w.bin} --test_output=errors"
        f" --run_under='{w.bin}/kiln gpu run --reserve 6M --'"
    )
    log = (w.root / "logs/log").read_text()
    running = [row.split()[-1] for row in log.splitlines() if row.startswith("running")]
    assert sorted(running) == ["//:a", "//:b", "//:c"]
    assert running == [row for row in log.splitlines() if row.startswith("//")]
