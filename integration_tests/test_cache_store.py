"""The store's limit, compression, verification and modes; and kiln doctor."""

import json
import os
import random
import signal

import pytest
from harness import (
    PATIENT_REMOTE,
    TIMEOUT,
    large_source,
    needs_root,
    process_state,
    processes_in,
    wait_for,
)
from machine import require


def compile_large(w, marker, **options):
    w.write(f"{marker}.c", large_source(marker))
    w.must(f"kiln-cc gcc -c {marker}.c", **options)
    (w / f"{marker}.o").unlink()


def test_the_default_limit(w):
    assert w.stats()["max_size_bytes"] == 10 << 30


def test_the_least_recently_used_go_first(w):
    w.env["KILN_MAX_SIZE"] = "1.5M"
    for marker in range(20):
        compile_large(w, marker)
        compile_large(w, "dear")
    wait_for(lambda: w.stats()["size_bytes"] <= 1.5 * 2**20, "the eviction")
    assert w.counts() == {"miss": 21, "hit": 19} and w.stats()["size_bytes"] > 2**20
    for marker, outcome in ((19, "hit"), (0, "miss")):
        w.zero()
        compile_large(w, marker)
        assert w.counts() == {outcome: 1} and w.stats()["damaged_count"] == 0


def test_a_lower_limit_shrinks_the_store_and_spares_the_outputs(w):
    w.write("m.c", large_source())
    for _ in range(2):
        w.must("kiln-cc gcc -c m.c")
    content = (w / "m.o").read_bytes()
    w.kiln("down")
    w.write("n.c", "int n;")
    w.must("kiln-cc gcc -c n.c", env={"KILN_MAX_SIZE": "100K"})
    wait_for(lambda: w.stats()["size_bytes"] <= 100 * 1024, "the eviction")
    assert (w / "m.o").read_bytes() == content


def check_that_only_the_giant_is_left_out(w, size, words):
    w.write("m.c", "int x;")
    w.write("giant.c", large_source(size=size))
    w.check("gcc -c m.c", "miss")
    w.same_as_bare("gcc -c giant.c")
    assert w.counts() == {"too_large": 1} and words in w.kiln("cache why giant.c")
    assert w.stats()["size_bytes"] < size
    w.zero()
    w.check("gcc -c m.c", "hit")


@pytest.mark.parametrize("size", [950_000, 2_000_000])
def test_an_output_too_large_for_the_limit_is_left_out_alone(w, size):
    w.env["KILN_MAX_SIZE"] = "1000000"
    check_that_only_the_giant_is_left_out(w, size, "too large for KILN_MAX_SIZE")


@needs_root
@pytest.mark.parametrize("size", [4_060_000, 5_000_000])
def test_an_output_too_large_for_the_disk_is_left_out_alone(w, size):
    w.kiln_dir.mkdir()
    require("mounts")
    w.must(f"mount -t tmpfs -o size=4m none {w.kiln_dir}")
    try:
        check_that_only_the_giant_is_left_out(w, size, "too large for the free space")
    finally:
        w.kiln("down")
        w.must(f"umount --lazy {w.kiln_dir}")


def test_a_file_above_a_lowered_limit_goes_alone(w):
    w.write("m.c", "int x;")
    w.write("giant.c", large_source(size=2_000_000))
    for name in ("m", "giant"):
        w.check(f"gcc -c {name}.c", "miss")
    w.kiln("down")
    w.env["KILN_MAX_SIZE"] = "1M"
    compile_large(w, "new")
    assert wait_for(lambda: w.stats()["evicted_file_count"], "the eviction") == 1
    w.zero()
    w.check("gcc -c m.c", "hit")


def test_a_download_too_large_for_the_limit_is_not_made(w, other, store):
    for machine in (w, other):
        machine.env |= {"KILN_REMOTE": store.url} | PATIENT_REMOTE
        machine.write("Makefile")
        machine.write("giant.c", large_source(size=2_000_000))
    other.must("kiln-cc gcc -c giant.c")
    other.kiln("cache flush")
    w.env["KILN_MAX_SIZE"] = "1M"
    w.same_as_bare("gcc -c giant.c", env={"KILN_READ_ONLY": "1"})
    assert "the shared store has it, but its outputs are too large" in w.kiln("cache why")
    assert w.stats()["remote_download_bytes"] == w.stats()["remote_error_count"] == 0
    w.zero()
    check_that_only_the_giant_is_left_out(w, 2_000_000, "too large for KILN_MAX_SIZE")


def test_a_limit_that_is_no_size(w):
    w.write("m.c", "int x;")
    done = w.must("kiln-cc gcc -c m.c", env={"KILN_MAX_SIZE": "lots"})
    assert b'KILN_MAX_SIZE: "lots" is not a size' in done.stderr and (w / "m.o").exists()


def freeze(w):
    """Leaves a cold entry of m.c, and one of noise.c that does not compress."""
    w.write("m.c", large_source())
    (w / "noise").write_bytes(random.Random(1).randbytes(100000))
    w.write("noise.c", '__asm__(".data; .incbin \\"noise\\"");')
    for name in ("m", "noise"):
        w.check(f"gcc -c {name}.c", "miss")
    size = w.stats()["size_bytes"]
    w.kiln("down")
    w.must("kiln cache stats", env={"KILN_COLD_SECONDS": "1"})
    wait_for(lambda: any(path.suffix for path in w.stored_files("artifacts")), "the compression")
    w.kiln("down")
    assert sorted(path.suffix for path in w.stored_files("artifacts")) == ["", ".zst"]
    assert w.stats()["size_bytes"] < size - 190000


def test_cold_files_are_compressed_if_that_pays(w):
    freeze(w)
    assert json.loads(w.kiln("cache verify --json"))["damaged_file_count"] == 0
    w.check("gcc -c m.c", "hit")
    assert [path.suffix for path in w.stored_files("artifacts")] == ["", ""]


def test_a_damaged_cold_file_costs_a_miss(w):
    freeze(w)
    for path in w.stored_files("artifacts"):
        if path.suffix:
            os.truncate(path, path.stat().st_size - 1)
    w.cached("gcc -c m.c")


@pytest.mark.parametrize("area", ["artifacts", "commands", "history", "siblings"])
def test_verify_removes_what_is_damaged(w, area):
    for marker in range(2):
        compile_large(w, marker)
    assert "None is damaged" in w.kiln("cache verify")
    files = w.stored_files()
    victim = w.stored_files(area)[0]
    content = bytearray(victim.read_bytes())
    content[-20] ^= 1
    victim.write_bytes(content)
    verdict = json.loads(w.kiln("cache verify --json"))
    assert (verdict["checked_file_count"], verdict["damaged_file_count"]) == (len(files), 1)
    assert w.stored_files() == [path for path in files if path != victim]


def test_disabled(w):
    w.write("m.c", "int x;")
    w.same_as_bare("gcc -g -c m.c", env={"KILN_DISABLE": "1"})
    assert not w.kiln_dir.exists()
    w.cached("gcc -c m.c", env={"KILN_DISABLE": "0"})


def test_read_only(w):
    w.write("m.c", "int x;")
    w.uncached("gcc -c m.c", "read_only", env={"KILN_READ_ONLY": "1"})
    assert w.stored_files() == []
    w.check("gcc -c m.c", "miss")
    w.check("gcc -c m.c", "hit", env={"KILN_READ_ONLY": "1"})


def test_recompute_replaces_an_entry(w):
    """The script draws on what the cache cannot see."""
    w.write("m.c", "int v = V;")
    w.script("cc", 'exec gcc -DV=$$ "$@"')
    objects = []
    for env in ({}, {}, {"KILN_RECOMPUTE": "1"}, {}):
        w.must("kiln-cc ./cc -c m.c", env=env)
        objects.append((w / "m.o").read_bytes())
    assert objects[0] == objects[1] != objects[2] == objects[3]


SLOW_SOURCE = "\n".join(
    ["#define M0"] + [f"#define M{i + 1} M{i} M{i}" for i in range(21)] + ["M21", large_source()]
)


@pytest.mark.parametrize("place", ["one directory", "several checkouts"])
def test_the_same_compile_at_once_runs_once(w, cc, place):
    directories = [w.root / ("0" if place == "one directory" else str(i)) for i in range(6)]
    for w.dir in directories:
        w.write("m.c", SLOW_SOURCE)
    right = w.effect(f"{cc} -c m.c").files["m.o"][-1]
    processes = [w.start(f"kiln-cc {cc} -c m.c", cwd=directory) for directory in directories]
    assert [process.communicate(timeout=TIMEOUT) for process in processes] == [(b"", b"")] * 6
    assert {(directory / "m.o").read_bytes() for directory in directories} == {right}
    assert w.counts() == {"miss": 1, "hit": 5} and w.stats()["waited_count"] > 0
    assert sorted(os.listdir(w.dir)) == ["m.c", "m.o"]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_nobody_waits_for_a_launcher_that_is_dead_or_stopped(w, number):
    w.write("m.c", "int x;")
    w.script("cc", '[ -z "$HANG" ] || exec sleep 1000', 'exec gcc "$@"')
    leader = w.start("kiln-cc ./cc -c m.c", env={"HANG": "1"})
    wait_for(lambda: "sleep" in processes_in(w.dir).values(), "the leader's compiler")
    follower = w.start("kiln-cc ./cc -c m.c")
    wait_for(lambda: process_state(follower.pid) in ("S", None), "the follower to wait")
    leader.send_signal(number)
    assert follower.wait(TIMEOUT) == 0 and (w / "m.o").exists()
    leader.kill()
    leader.wait()


def doctor(w, prefix="", **options):
    # It has the launcher observe itself, and LeakSanitizer does not work under a tracer.
    w.env["ASAN_OPTIONS"] = "detect_leaks=0"
    done = w.run(f"{prefix} kiln doctor --json", **options)
    report = json.loads(done.stdout)
    assert done.returncode == (not report["healthy"])
    return {row["name"]: (row["status"], row["detail"]) for row in report["findings"]}


def test_doctor_finds_all_well(w):
    findings = doctor(w)
    assert "problem" not in [status for status, _ in findings.values()]
    assert findings["observation"][0] == findings["hard_links"][0] == "ok"
    assert findings["launcher"][1].split()[-1] == findings["daemon"][1].split()[-1] == "0.1.0"
    assert "observation" in w.must("kiln doctor").stdout.decode() and os.listdir(w.dir) == []
    assert "hard link" not in findings["delivery"][1]
    assert "after `kiln down`" in doctor(w, env={"KILN_MAX_SIZE": "1G"})["size"][1]


def test_doctor_finds_that_observation_does_not_work(w):
    w.stats()
    findings = doctor(w, "strace -f -o /dev/null")
    assert findings["observation"][0] == "problem"


def test_doctor_finds_a_directory_that_cannot_be_made(w):
    w.kiln_dir = w.write("file") / "kiln"
    status, detail = doctor(w)["directory"]
    assert status == "problem" and "Not a directory" in detail


def test_doctor_finds_another_file_system(w):
    require("a /dev/shm apart from /tmp")
    findings = doctor(w, cwd="/dev/shm")
    assert findings["hard_links"][0] == "note" and "by copy" in findings["delivery"][1]


@needs_root
def test_an_ordinary_user(w):
    w.write("m.c", "#include <stdio.h>", large_source(), "int main(void) { return 0; }")
    w.become_nobody()
    w.cached("gcc -c m.c")
    w.must("gcc -c m.c")
    w.cached("gcc m.o -o m")
    w.cached("ar rcs x.a m.o")
    assert "problem" not in [status for status, _ in doctor(w).values()]
