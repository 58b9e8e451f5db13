"""An output is a file of its own, however it was delivered."""

import errno
import json
import os
import struct
import subprocess
import time

import pytest
from harness import large_source, needs_root, wait_for
from machine import require, rust_bin, skip_for_lack_of

COMPILE = "gcc -c m.c"
SPARE_BYTES = 300_000


def stored_inodes(w):
    return {path.stat().st_ino for path in w.stored_files()}


def await_spare(w):
    return wait_for(lambda: w.stored_files("spares"), "the spare")[0]


@pytest.fixture
def spare(w):
    """The spare that the next hit on m.o will take."""
    w.write("m.c", large_source(size=SPARE_BYTES))
    w.check(COMPILE, "miss")
    w.same_as_bare(COMPILE)
    require("a /tmp without reflinks")
    w.zero()
    return await_spare(w)


@pytest.mark.parametrize("tool", ["gcc", "rustc"])
def test_a_compressor_takes_the_output_of_a_miss_and_of_each_hit(w, tool):
    w.write("m.c", large_source(size=SPARE_BYTES), "int main(void) { return 0; }")
    w.write("l.rs", f"#![no_std] pub static TABLE: [u8; {SPARE_BYTES}] = [7; {SPARE_BYTES}];")
    if tool == "gcc":
        command, output = "gcc m.c -o m", "m"
    else:
        command, output = f"{rust_bin()}/rustc --crate-type lib l.rs", "libl.rlib"
    for _ in range(3):
        w.must(f"kiln-cc {command}")
        assert (w / output).stat().st_nlink == 1
        w.must(f"gzip {output}")
        (w / f"{output}.gz").unlink()
    assert w.counts() == {"miss": 1, "hit": 2}


def test_a_program_is_stripped_while_the_one_before_it_runs(w):
    w.write("m.c", "#include <stdio.h>", large_source(), "int main(void) { getchar(); }")
    for _ in range(2):
        w.must("kiln-cc gcc m.c -o m")
    with w.start("./m", stdin=subprocess.PIPE):
        (w / "m").unlink()
        w.must("kiln-cc gcc m.c -o m")
        w.must("strip m")
    assert w.counts() == {"miss": 1, "hit": 2}


def test_a_write_to_a_removed_output_harms_nothing(w, spare):
    w.must(f"kiln-cc {COMPILE}")
    right = (w / "m.o").read_bytes()
    with open(w / "m.o", "r+b", buffering=0) as old:
        (w / "m.o").unlink()
        w.must(f"kiln-cc {COMPILE}")
        old.write(b"JUNK")
    assert (w / "m.o").read_bytes() == right
    assert json.loads(w.kiln("cache verify --json"))["damaged_file_count"] == 0


def test_a_spare_leaves_the_store_as_a_new_file_would_be(w, spare):
    inode = spare.stat().st_ino
    os.utime(spare, (1, 1))
    before = w.write("m.o", "old").stat().st_mtime_ns
    w.must(f"kiln-cc {COMPILE}", umask=0o027)
    status = (w / "m.o").stat()
    assert (status.st_ino, status.st_nlink, status.st_mode) == (inode, 1, 0o100640)
    assert before <= status.st_mtime_ns <= time.time_ns()
    assert sorted(os.listdir(w.dir)) == ["m.c", "m.o"]
    await_spare(w)
    stats = w.stats()
    assert (stats["copy_count"], stats["spare_count"]) == (1, 1) and inode not in stored_inodes(w)
    assert stats["spare_bytes"] == status.st_size < stats["size_bytes"] / 2
    w.kiln("cache clear")
    assert w.stored_files() == []


@needs_root
def test_a_spare_gets_its_directorys_group(w, spare):
    os.chown(w.dir, 0, 12345)
    w.dir.chmod(0o2775)
    assert w.same_as_bare(COMPILE).files["m.o"][1] == 12345
    assert w.stats()["spare_count"] == 1


def test_an_output_inherits_its_directorys_acl(w, spare):
    anyone = 0xFFFFFFFF
    owner, one_user, group, mask, others = 0x01, 0x02, 0x04, 0x10, 0x20
    entries = [(owner, 7, anyone), (one_user, 6, 4321), (group, 5, anyone)]
    entries += [(mask, 7, anyone), (others, 0, anyone)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
    try:
        os.setxattr(w.dir, "system.posix_acl_default", acl)
    except OSError as error:
        assert error.errno == errno.EOPNOTSUPP
        skip_for_lack_of("ACLs in /tmp")

    def rights(command):
        (w / "m.o").unlink(missing_ok=True)
        w.must(command)
        return (w / "m.o").stat().st_mode, os.getxattr(w / "m.o", "system.posix_acl_access")

    assert rights(f"kiln-cc {COMPILE}") == rights(COMPILE)
    assert w.counts() == {"hit": 1}


@pytest.mark.parametrize("damage", ["flip", "truncate", "link"])
def test_a_damaged_spare_is_not_delivered(w, spare, damage):
    content = bytearray(spare.read_bytes())
    if damage == "link":
        (w.root / "backup").hardlink_to(spare)
    else:
        content[-1] ^= 1
        spare.write_bytes(content if damage == "flip" else content[:1000])
    w.same_as_bare(COMPILE)
    assert w.counts() == {"hit": 1} and w.stats()["spare_count"] == 0


def test_verify_reads_the_spares(w, spare):
    assert json.loads(w.kiln("cache verify --json"))["damaged_file_count"] == 0
    spare.write_bytes(b"junk")
    assert json.loads(w.kiln("cache verify --json"))["damaged_file_count"] == 1


def test_spares_count_against_the_limit_and_make_way_for_entries(w):
    limit = 6_000_000
    w.env["KILN_MAX_SIZE"] = str(limit)
    w.write("m.c", large_source(size=SPARE_BYTES))
    w.cached(COMPILE)
    require("a /tmp without reflinks")
    await_spare(w)
    w.write("n.c", large_source(size=limit * 4 // 5))
    w.write("o.c", large_source(size=limit // 5 - SPARE_BYTES * 3 // 2))
    for name in "no":
        w.must(f"kiln-cc gcc -c {name}.c")
    wait_for(lambda: w.stats()["size_bytes"] <= limit, "the eviction")
    assert w.stored_files("spares") == [] and w.stats()["evicted_file_count"] == 0


@pytest.mark.parametrize("outcome", ["hit", "miss", "written in place"])
def test_an_output_that_was_left_linked_becomes_a_file_of_its_own(w, outcome):
    w.write("m.c", large_source())
    w.must("kiln-cc gcc -S m.c")
    w.must(f"kiln-cc {COMPILE}")
    right = (w / "m.o").read_bytes()
    (stored,) = [path for path in w.stored_files("artifacts") if path.read_bytes() == right]
    name = "m.s" if outcome == "written in place" else "m.o"
    (w / name).unlink()
    (w / name).hardlink_to(stored)
    commands = {"hit": COMPILE, "miss": f"{COMPILE} -o n.o", "written in place": "gcc -S m.c"}
    w.zero()
    w.must(f"kiln-cc {commands[outcome]}")
    assert w.counts() == {"miss" if outcome == "miss" else "hit": 1}
    assert (w / name).stat().st_nlink == stored.stat().st_nlink == 1
    assert stored.read_bytes() == right


@pytest.mark.parametrize("old", ["", "short", "long " * 1000], ids=["empty", "short", "long"])
def test_a_file_that_is_written_in_place_keeps_nothing_of_its_old_text(w, old):
    w.write("m.c", "int x;")
    w.check("gcc -MD -c m.c", "miss")
    w.check("gcc -MD -c m.c", "hit", prepare=lambda: (w / "m.d").write_text(old))


def test_an_output_above_the_limit_on_file_sizes(w):
    w.write("m.c", large_source())
    w.cached(COMPILE)
    through, bare = (w.effect(f"prlimit --fsize=50000 {it} {COMPILE}") for it in ("kiln-cc", ""))
    assert through.status == bare.status != 0 and through.files == bare.files
