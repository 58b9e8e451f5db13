"""A file or a directory can change and keep its stamp. That never gives a wrong result."""

import contextlib
import ctypes
import itertools
import json
import mmap
import os
import re
import shutil
import time
from pathlib import Path

import pytest
from harness import FULL, PATIENT_REMOTE, TIMEOUT, needs_root, wait_for
from machine import require

COMPILE = "gcc -Isdk -c m.c"
LIBC = ctypes.CDLL(None)
LIBC.mmap.restype = ctypes.c_void_p


@contextlib.contextmanager
def mapped(path):
    """Gives a function that sets the value in "#define V 0". Python's own mmap would keep a
    descriptor open, which shows where a mapping alone does not."""
    size = ctypes.c_size_t(path.stat().st_size)
    with open(path, "r+b") as file:
        rights = mmap.PROT_READ | mmap.PROT_WRITE
        address = LIBC.mmap(None, size, rights, mmap.MAP_SHARED, file.fileno(), ctypes.c_long(0))
    assert ctypes.string_at(address, 10) == b"#define V "
    yield lambda value: ctypes.memset(address + 10, ord(str(value)), 1)
    LIBC.munmap(ctypes.c_void_p(address), size)


def let_settle(path):
    """Until then Kiln reads the file at each check, whatever its stamp."""
    wait_for(lambda: time.time_ns() - path.stat().st_ctime_ns > 150e6, "the stamp to age")


@pytest.fixture
def mounts(w):
    """`mount(arguments, place)`, and `unmount()` for all."""

    class Mounts(contextlib.ExitStack):
        def mount(self, arguments, place):
            place.mkdir(exist_ok=True)
            require("mounts")
            w.must(f"mount {arguments} {place}")
            self.callback(w.must, f"umount {place}")
            self.callback(w.settle)

        unmount = contextlib.ExitStack.close

    with Mounts() as stack:
        yield stack


def mount_overlay(w, mounts):
    require("overlay")
    for name in ("lower", "upper", "scratch"):
        (w.root / name).mkdir(exist_ok=True)
    layers = f"lowerdir={w.root}/lower,upperdir={w.root}/upper,workdir={w.root}/scratch"
    mounts.mount(f"-t overlay -o {layers} none", w / "sdk")


ROOT_ONLY = ("tmpfs", "overlay", "another user's")


@pytest.fixture(params=["disk", *(pytest.param(it, marks=needs_root) for it in ROOT_ONLY)])
def header(request, w, mounts):
    w.write("m.c", "#include <v.h>", "int v = V;")
    if request.param == "tmpfs":
        mounts.mount("-t tmpfs none", w / "sdk")
    elif request.param == "overlay":
        mount_overlay(w, mounts)
    path = w.write("sdk/v.h", "#define V 0")
    if request.param == "another user's":
        w.become_nobody()
        os.chown(path, 0, 0)
    return path


def test_a_header_that_is_written_through_a_mapping(w, header):
    with mapped(header) as set_value:
        for value in (1, 2, 3):
            set_value(value)
            let_settle(header)
            w.same_as_bare(COMPILE)


def test_a_mapping_that_comes_and_goes_between_two_compiles(w, header):
    let_settle(header)
    w.cached(COMPILE)
    with mapped(header) as set_value:
        set_value(1)
    w.cached(COMPILE)


def compile_with_pause(w, meanwhile):
    """The compiler has read v.h, and waits for room for its warnings."""
    w.write("m.c", "#include <v.h>", *(f"#warning {i:0200}" for i in range(500)), "int v = V;")
    process = w.start(f"kiln-cc {COMPILE}")
    assert os.read(process.stderr.fileno(), 1)
    meanwhile()
    process.communicate(timeout=TIMEOUT)
    assert process.returncode == 0
    (w / "m.o").unlink()


@pytest.mark.parametrize("was_mapped", [True, False], ids=["mapped before", "mapped meanwhile"])
def test_a_mapped_write_after_the_compiler_has_read_the_file(w, header, was_mapped):
    with contextlib.ExitStack() as stack:
        set_value = stack.enter_context(mapped(header)) if was_mapped else None
        if set_value:
            set_value(1)
        let_settle(header)

        def write_and_leave():
            (set_value or stack.enter_context(mapped(header)))(2)
            stack.close()

        compile_with_pause(w, write_and_leave)
    assert w.counts() == {"input_changed": 1}
    w.zero()
    w.check(COMPILE, "miss")


@pytest.mark.parametrize("stays", [True, False], ids=["still mapped", "unmapped"])
def test_a_mapped_write_that_is_undone_within_the_run(w, header, stays):
    let_settle(header)
    with contextlib.ExitStack() as stack:

        def write_and_undo():
            set_value = stack.enter_context(mapped(header))
            set_value(1)
            set_value(0)
            if not stays:
                stack.close()

        compile_with_pause(w, write_and_undo)
    assert w.counts() == {"input_changed": 1}


@needs_root
def test_an_entry_whose_input_has_other_bytes_is_not_published(w, mounts, store):
    w.env |= {"KILN_REMOTE": store.url} | PATIENT_REMOTE
    mounts.mount("-t tmpfs none", w / "sdk")
    header = w.write("sdk/v.h", "#define V 0")
    w.write("m.c", "#include <v.h>", "int v = V;")
    store.kill()
    w.must(f"kiln-cc {COMPILE}")
    (remote,) = w.stats()["remotes"]
    assert remote["is_away"] and remote["pending_count"] == 1
    with mapped(header) as set_value:
        set_value(1)
    store.start()
    report = json.loads(w.run("kiln cache flush --json").stdout)
    assert report["failed_count"] == 1 and "changed here before their upload" in report["trouble"]


def make_image(w, kind, path):
    """All its files have the same times in each image."""
    tree = w.root / "tree"
    for file in (tree, *tree.rglob("*")):
        os.utime(file, (1000, 1000), follow_symlinks=False)
    path.unlink(missing_ok=True)
    if kind == "ext4":
        w.must(f"/sbin/mke2fs -q -t ext4 -O ^has_journal -d {tree} {path} 4M")
        names = ["/", *(file.relative_to(tree) for file in tree.rglob("*"))]
        script = "".join(f"set_inode_field {name} ctime @1000\n" for name in names)
        w.must(f"/sbin/debugfs -w -f - {path}", input=script.encode())
    else:
        w.must(f"mksquashfs {tree} {path} -quiet", env={"SOURCE_DATE_EPOCH": "1000"})


def write_tree(w, change, value):
    """Returns the command that depends on the value."""
    tree = w.root / "tree"
    shutil.rmtree(tree, ignore_errors=True)
    tree.mkdir()
    w.write("m.c", "#if __has_include(<v.h>)", "#include <v.h>", "int v = V;", "#endif")
    if change == "content":
        w.write(tree / "v.h", f"#define V {value}")
    elif change == "name":
        w.write(tree / ("u.h" if value == 1 else "v.h"), "#define V 1")
    elif change == "link":
        for number in (1, 2):
            w.write(tree / f"{number}.h", f"#define V {number}")
        w.link(tree / "v.h", f"{value}.h")
    else:
        w.must(f"gcc -xc -c - -o {tree}/big.o", input=f"char b[1200000] = {{{value}}};".encode())
        return "ld -r sdk/big.o -o all.o"
    return COMPILE


CHANGES = ("content", "name", "link", "large binary")
EVERY_SWAP = itertools.product(CHANGES, ("squashfs", "ext4"), (False, True))
SOME_SWAPS = [
    ("content", "squashfs", False),
    ("content", "squashfs", True),
    ("content", "ext4", False),
    ("name", "squashfs", True),
    ("link", "ext4", True),
    ("large binary", "ext4", True),
]


@needs_root
@pytest.mark.parametrize("change, kind, has_overlay", EVERY_SWAP if FULL else SOME_SWAPS)
def test_an_image_is_swapped_for_one_with_the_same_stamps(w, mounts, change, kind, has_overlay):
    require("loop devices", kind)
    for value in (1, 2):
        command = write_tree(w, change, value)
        make_image(w, kind, w.root / "image")
        mounts.mount(f"-o loop,ro {w.root}/image", w.root / "lower" if has_overlay else w / "sdk")
        if has_overlay:
            mount_overlay(w, mounts)
            let_settle(w.root / "upper")
        w.cached(command)
        mounts.unmount()
        if change == "large binary":
            w.kiln("down")


def bytes_read_by(pid):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[1])


@needs_root
def test_a_hit_in_an_ordinary_container_reads_no_input(w, mounts):
    """Not even after a restart of the daemon."""
    size = 2_000_000
    w.write("m.c", "#include <v.h>")
    header = w.write(w.root / "lower/v.h", " " * size)
    mount_overlay(w, mounts)
    let_settle(header)
    w.cached(COMPILE)
    w.kiln("down")
    pid = w.daemon_pid()
    before = bytes_read_by(pid)
    w.check(COMPILE, "hit")
    assert bytes_read_by(pid) - before < size


@needs_root
def test_stamps_that_could_be_an_images_last_for_one_boot(w):
    """A machine may boot from a new image, and have its KILN_DIR restored."""
    compiler = Path(w.must("gcc -print-prog-name=cc1").stdout.decode().strip()).stat()
    w.write("m.c", "int x;")
    w.script(
        "boot",
        "mount --bind id /proc/sys/kernel/random/boot_id && kiln-cc gcc -c m.c || exit",
        "kiln cache stats >/dev/null",
        "pid=$(grep -o 'as process [0-9]*' $KILN_DIR/run/cache.log | tail -n 1 | cut -d' ' -f3)",
        "grep rchar /proc/$pid/io; kiln down >&2",
    )
    reads = []
    for boot in "112":
        w.write("id", boot * 8)
        reads.append(int(w.must("unshare -m ./boot").stdout.split()[1]) > compiler.st_size)
    assert w.counts() == {"miss": 1, "hit": 2}
    assert reads[1:] == [False, compiler.st_ctime_ns % 10**9 == 0]
