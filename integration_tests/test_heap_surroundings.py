"""A profiled or recorded program runs as it does bare, on any stack and whatever the disk does."""

import contextlib
import os
import signal

import pytest
from harness import needs_root, shares_indexes, with_cache
from heap_harness import EXACT, MEBIBYTE
from machine import require
from store_harness import small_disk
from trace_harness import XRAY, Tracer

pytestmark = shares_indexes

# What the manual allows the library of a caller's stack.
MAX_EXTRA_STACK_BYTES = 1024


@pytest.mark.parametrize("place", ["coroutine", "handler"])
@pytest.mark.parametrize(
    "deed, flags",
    [
        ("allocate", ""),
        ("allocate", "--max-allocation 1M"),
        ("exit", ""),
        ("exec {dynamic}", ""),
        ("exec {static}", ""),
        ("spawn {static}", ""),
    ],
)
def test_the_library_takes_little_of_its_callers_stack(h, place, deed, flags):
    programs = {"dynamic": h.build("known.c"), "static": h.build("known.c", "-static")}
    command = f"{h.build('small_stack.c', '-Wl,-z,now')} {place} {deed.format(**programs)}"
    profile = h.profile(command, f"{EXACT} {flags}")
    assert int(profile.stdout) - int(h.w.must(command).stdout) <= MAX_EXTRA_STACK_BYTES
    if flags:
        assert "refused an allocation" in profile.stderr
    elif deed == "allocate":
        assert profile.processes[0].under("on_small_stack", "retained_bytes") == 7 * MEBIBYTE
    elif deed != "exit":
        assert profile.of(deed.format(**programs).split()[1])


def test_children_of_vfork_leave_no_memory_behind(h):
    script = "import subprocess\ndef run(count):\n"
    script += "    for _ in range(count): subprocess.run(['/bin/true'])\n"
    script += "    return int(open('/proc/self/statm').read().split()[0])\n"
    script += "before = run(2)\nprint(run(40) - before)"
    assert (
        int(h.profile(f'python3 -c "{script}"', "", view="--limit 1").stdout) * 4096 < 2 * MEBIBYTE
    )


# --- Disks.


def fill(disk):
    for size in MEBIBYTE, 4096, 4096:
        with contextlib.suppress(OSError), open(disk / "filler", "ab", buffering=0) as file:
            while file.write(bytes(size)):
                pass
        # From then on, a page that is written to needs new room.
        for path in disk / "filler", *disk.glob("*/*"):
            with open(path) as file:
                os.fsync(file.fileno())


@pytest.fixture
def btrfs(h):
    """Holds the ledgers."""
    image, sessions = h.w.root / "image", h.w.kiln_dir / "heap/sessions"
    sessions.mkdir(parents=True)
    h.w.env["PATH"] += ":/usr/sbin:/sbin"
    script = (
        f"truncate -s 120M {image} && mkfs.btrfs -q {image} && mount -o loop {image} {sessions}"
    )
    require("loop devices", "btrfs")
    h.w.must(["sh", "-c", script])
    yield sessions
    h.w.must(f"umount -l {sessions}")


@needs_root
def test_a_ledger_on_btrfs_is_whole_and_outlives_a_kill(h, btrfs):
    known = h.profile(h.build("known.c")).only
    known.assert_whole()
    assert (known["state"], known.figures("planted_leak")[1]) == ("STATE_EXITED", 10**6)
    assert known["timeline"] and known["command"] == known["program"]
    killed = h.profile(f"{h.build('hazards.c')} grow_until_killed 20", status=128 + signal.SIGKILL)
    killed.only.assert_whole()
    assert killed.only["state"] == "STATE_KILLED"
    assert killed.only.under("hoard", "retained_bytes") == 20 * MEBIBYTE
    command = f"{h.build('small_stack.c', '-Wl,-z,now')} coroutine allocate"
    assert int(h.profile(command).stdout) - int(h.w.must(command).stdout) <= MAX_EXTRA_STACK_BYTES


@needs_root
def test_btrfs_that_fills_up_does_the_program_no_harm(h, btrfs):
    with h.obedient(f"kiln heap run {EXACT} --") as process:
        process.tell("+3")
        fill(btrfs)
        process.tell("+2")
    assert process.returncode == 0
    process = h.top().only
    assert process.under("hoard", "retained_bytes") == 3 * MEBIBYTE
    assert process["state"] != "STATE_KILLED" and "the disk filled up" in process["warnings"][0]


WAYS = [
    "heap run",
    "heap run --via ebpf",
    pytest.param("build --heap", marks=with_cache),
    "trace record --via xray",
    "trace record --via perf",
    "trace record --via ebpf",
]


def assert_runs(w, way, prefix="", **options):
    for status in 0, 7:
        script = f"cat; echo err >&2; exit {status}"
        done = w.run(f"{prefix} kiln {way} -- sh -c '{script}'", input=b"in", **options)
        assert (done.returncode, done.stdout) == (status, b"in"), done.stderr
        assert b"err\n" in done.stderr and b"kiln" in done.stderr


@pytest.mark.parametrize("way", WAYS)
def test_the_program_runs_without_a_usable_kiln_dir(w, way):
    assert_runs(w, way, env={"KILN_DIR": "/dev/null/x"})


@pytest.mark.parametrize("way", ["heap run", "trace record --via xray"])
def test_the_program_runs_where_no_file_may_grow(w, way):
    assert_runs(w, way, prefix="prlimit --fsize=0")


@needs_root
@pytest.mark.parametrize("way", WAYS)
def test_the_program_runs_on_a_full_disk(w, way):
    with small_disk(w, "1m") as disk:
        fill(disk)
        assert_runs(w, way, env={"KILN_DIR": str(disk / "kiln")})


@needs_root
@pytest.mark.parametrize("way", ["heap run", "trace record --via xray", "trace record --via perf"])
def test_the_program_keeps_its_status_if_the_disk_fills_meanwhile(w, way):
    if "perf" in way:
        require("sampling by perf")
    Tracer(w).build("shop", f"clang -O2 -pthread {XRAY} shop.c till.c")
    with small_disk(w, "2m") as disk:
        env = {"KILN_DIR": str(disk / "kiln")}
        script = f"cat /dev/zero >{disk}/filler; ./shop && echo done"
        done = w.run(f"kiln {way} -- sh -c '{script}'", env=env)
        w.run("kiln down", env=env)
    assert done.returncode == 0 and done.stdout.endswith(b"done\n"), done.stderr
