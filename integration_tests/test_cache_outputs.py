"""A hit leaves the files that the compiler would, and no output can harm the cache."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import tempfile
import termios
import time
from pathlib import Path

import pytest
from harness import large_source, needs_root
from machine import require

COMPILE = "kiln-cc gcc -c m.c -o m.o"
WARNS = "int f(void) { int unused; return 0; }"


def store_and_deliver(w, command=COMPILE, output="m.o"):
    for _ in range(2):
        (w / output).unlink(missing_ok=True)
        w.must(command)
    return (w / output).read_bytes()


def deliveries(w):
    stats = w.stats()
    return [stats[f"{way}_count"] for way in ("reflink", "hard_link", "copy")]


@contextlib.contextmanager
def mounted(w, mkfs, debugfs_commands=()):
    """Moves the workspace and its Kiln to a new file system."""
    image, place = w.root / "image", w.root / "mounted"
    place.mkdir()
    w.must(f"truncate -s 320M {image}")
    require("loop devices", mkfs.split()[0].removeprefix("mkfs."))
    w.must(f"/sbin/{mkfs} {image}")
    if debugfs_commands:
        w.must(f"/sbin/debugfs -w -f - {image}", input="\n".join(debugfs_commands).encode())
    w.must(f"mount {image} {place}")
    try:
        w.dir, w.kiln_dir = place / "work", place / "kiln"
        w.dir.mkdir(exist_ok=True)
        yield
        w.close()
    finally:
        w.kiln("down")
        w.must(f"umount --lazy {place}", cwd=w.root)


@pytest.mark.parametrize(
    "command, outputs",
    [
        ("gcc -MD -MP -c m.c", "m.d m.o"),
        ("clang -MMD -MF deps/x.pp -MT other -c m.c -o deps/x.o", "deps/x.o deps/x.pp"),
        ("gcc -Wp,-MD,deps/x.d -c m.c", "deps/x.d m.o"),
        ("gcc -fstack-usage -fcallgraph-info -c m.c", "m.ci m.o m.su"),
        ("gcc -save-temps -c m.c", "m.i m.o m.s"),
        ("clang -MJ m.json --serialize-diagnostics m.dia -c m.c", "m.dia m.json m.o"),
    ],
)
def test_side_outputs(w, command, outputs):
    w.write("m.c", "#include <stddef.h>", "int f(void) { return 0; }")
    (w / "deps").mkdir()
    assert sorted(w.cached(command).files.keys() - {"m.c", "deps"}) == outputs.split()


@pytest.mark.parametrize("source", ["int x;", large_source()], ids=["small", "large"])
def test_modes_follow_the_umask_of_the_hit(w, cc, source):
    w.write("m.c", source)
    w.check(f"{cc} -MD -c m.c", "miss")
    for umask in (0o077, 0o002, 0o027):
        effect = w.check(f"{cc} -MD -c m.c", "hit", umask=umask)
        assert effect.files["m.o"][0] == oct(0o100666 & ~umask)


def test_a_tool_that_sets_modes_itself(w):
    w.write("m.c", large_source(), "int main(void) { return 0; }")
    w.must("gcc -c m.c")
    assert w.cached("gcc m.o -o m").files["m"][0] == "0o100755"
    assert w.cached("gcc m.o -o m", umask=0o077).files["m"][0] == "0o100700"


@pytest.mark.parametrize("line", ["mkdir -p d/e", "umask 027"])
def test_a_script_that_uses_the_umask(w, line):
    w.write("m.c", "int x;")
    (w / "d/e").mkdir(parents=True)
    w.script("cc", line, 'exec gcc "$@"')
    w.check("./cc -MD -c m.c", "miss", prepare=lambda: old_file(w, "m.d", "old", 0o600))
    w.check("./cc -MD -c m.c", "hit")
    w.check("./cc -MD -c m.c", "hit", prepare=lambda: old_file(w, "m.d", "old", 0o666))
    for _ in range(2):
        w.same_as_bare("./cc -MD -c m.c", umask=0o077)


@pytest.mark.parametrize("source", ["int x;", large_source()], ids=["small", "large"])
def test_an_output_is_replaced_without_a_gap(w, source):
    w.write("m.c", source)
    right = store_and_deliver(w, "kiln-cc clang -c m.c")
    w.zero()
    for _ in range(20):
        (w / "m.o").unlink()
        (w / "m.o").write_bytes(right)
        process = w.start("kiln-cc clang -c m.c")
        while process.poll() is None:
            assert os.access(w / "m.o", os.F_OK)
    assert w.counts() == {"hit": 20}
    assert sorted(os.listdir(w.dir)) == ["m.c", "m.o"]


@pytest.mark.parametrize("source", ["int x;", large_source()], ids=["small", "large"])
def test_outputs_get_a_fresh_mtime(w, source):
    w.write("m.c", source)
    store_and_deliver(w, f"{COMPILE} -MD")
    for keep_outputs in (True, False):
        for name in ("m.o", "m.d"):
            os.utime(w / name, (1, 1))
            if not keep_outputs:
                (w / name).unlink()
        before = w.write("marker", "now").stat().st_mtime_ns
        w.must(f"{COMPILE} -MD")
        assert all(before <= (w / n).stat().st_mtime_ns <= time.time_ns() for n in ("m.o", "m.d"))
    assert w.counts() == {"miss": 1, "hit": 3}


def old_file(w, name, content, mode):
    (w / name).write_text(content)
    (w / name).chmod(mode)


@pytest.mark.parametrize("command", ["gcc -c", "clang -c", "gcc -S", "clang -S"])
@pytest.mark.parametrize("stored_over_old", [False, True])
def test_what_is_already_there_is_treated_as_the_tool_would(w, command, stored_over_old):
    w.write("m.c", large_source())
    command += " -MD -MF m.d m.c -o out"

    def private(name):
        old_file(w, name, "old", 0o600)

    def hard_linked(name):
        old_file(w, name, "old", 0o644)
        (w / "other-name").hardlink_to(w / name)

    def symlinked(name):
        old_file(w, "target", "old", 0o644)
        w.link(name, "target")

    def empty(name):
        old_file(w, name, "", 0o600)

    def empty_and_linked(name):
        old_file(w, name, "", 0o644)
        (w / "other-name").hardlink_to(w / name)

    w.check(command, "miss", prepare=(lambda: private("out")) if stored_over_old else None)
    for name in ("out", "m.d"):
        for arrange in (private, hard_linked):
            w.check(command, "hit", prepare=lambda: arrange(name))
    for name in ("out", "m.d"):
        for arrange in (symlinked, empty, empty_and_linked, lambda name: w.link(name, "dangling")):
            w.same_as_bare(command, prepare=lambda: arrange(name))
            w.same_as_bare(command)
            w.same_as_bare(command, prepare=lambda: private(name))


def test_the_output_directory_is_gone_or_leads_elsewhere(w, cc):
    w.write("m.c", "int x;")
    for name in "ab":
        (w / name).mkdir()
    for name in "ab":
        w.link("out", name)
        assert f"{name}/m.o" in w.cached(f"{cc} -c m.c -o out/m.o").files
    (w / "b").rmdir()
    assert w.cached(f"{cc} -c m.c -o out/m.o").status == 1
    (w / "b").mkdir()
    assert "b/m.o" in w.check(f"{cc} -c m.c -o out/m.o", "hit").files


@needs_root
def test_the_output_directory_may_not_be_written(w):
    w.write("m.c", large_source())
    (w / "out").mkdir()
    w.become_nobody()
    w.cached("gcc -c m.c -o out/m.o")
    (w / "out").chmod(0o555)
    w.check("gcc -c m.c -o out/m.o", "failed")
    (w / "out").chmod(0o755)
    w.cached("gcc -MD -MF out/m.d -c m.c -o m.o")
    (w / "out").chmod(0o555)
    w.check("gcc -MD -MF out/m.d -c m.c -o m.o", "failed")


@needs_root
def test_outputs_get_their_directorys_group(w):
    w.write("m.c", large_source())
    os.chown(w.dir, 0, 12345)
    w.dir.chmod(0o2775)
    assert w.cached("gcc -c m.c").files["m.o"][1] == 12345


def test_a_large_output_is_lent_on_request_to_one_place_at_a_time(w):
    w.env["KILN_HARD_LINK"] = "1"
    w.write("m.c", large_source())
    store_and_deliver(w, f"{COMPILE} -MD")
    require("a /tmp without reflinks")
    assert [(w / name).stat().st_nlink for name in ("m.o", "m.d")] == [2, 1]
    w.must(f"{COMPILE} -MD")
    assert (w / "m.o").stat().st_nlink == 2
    (w / "m.o").rename(w / "n.o")
    w.must(f"{COMPILE} -MD")
    assert (w / "m.o").read_bytes() == (w / "n.o").read_bytes()
    assert [(w / name).stat().st_nlink for name in ("m.o", "n.o")] == [1, 2]
    assert deliveries(w) == [0, 2, 4]


def test_outputs_on_another_file_system_are_copied(w):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other:
        w.dir = Path(other)
        w.write("m.c", large_source())
        w.cached("gcc -c m.c")
        w.must("kiln-cc gcc -c m.c")
        assert deliveries(w) == [0, 0, 1]


@needs_root
def test_reflinks_where_the_file_system_has_them(w):
    with mounted(w, "mkfs.xfs -m reflink=1"):
        w.write("m.c", large_source())
        right = store_and_deliver(w)
        assert deliveries(w) == [1, 0, 0]
        with open(w / "m.o", "r+b") as output:
            output.write(b"edited")
        w.must(COMPILE)
        assert (w / "m.o").read_bytes() == right
        assert w.counts() == {"miss": 1, "hit": 2}


@needs_root
def test_a_file_system_that_counts_whole_seconds(w):
    def edit_and_compile(name):
        for value in range(10):
            assert w.write(f"{name}.h", f"#define V {value}").stat().st_ctime_ns % 10**9 == 0
            w.same_as_bare(f"gcc -c {name}.c")

    # No system call sets a ctime, so the old files are made in the image.
    w.write("old.h", "#define V 9")
    w.write("old.c", '#include "old.h"', "int v = V;")
    ageing = ["mkdir work", "cd work"]
    for name in "old.h", "old.c":
        ageing += [f"write {name} {name}", f"set_inode_field {name} ctime @1000"]
    with mounted(w, "mkfs.ext4 -q -I 128", ageing):
        w.write("new.c", '#include "new.h"', "int v = V;")
        edit_and_compile("new")
        w.zero()
        assert (w / "old.h").stat().st_ctime == 1000
        w.cached("gcc -c old.c")
        edit_and_compile("old")


@pytest.mark.parametrize("hard_link", "01")
@pytest.mark.parametrize("removed", [False, True])
def test_an_output_that_was_edited_is_never_served(w, removed, hard_link):
    w.env["KILN_HARD_LINK"] = hard_link
    w.write("m.c", large_source())
    right = store_and_deliver(w)
    status = (w / "m.o").stat()
    with open(w / "m.o", "r+b") as output:
        output.seek(right.index(b"PAYLOADONE"))
        output.write(b"PAYLOADTWO")
    os.utime(w / "m.o", ns=(status.st_atime_ns, status.st_mtime_ns))
    if removed:
        (w / "m.o").unlink()
    w.must(COMPILE)
    assert (w / "m.o").read_bytes() == right
    w.zero()
    w.check("gcc -c m.c -o m.o", "hit")


def test_a_lent_file_is_unshared_before_a_tool_writes_into_it(w):
    w.env["KILN_HARD_LINK"] = "1"
    w.write("m.c", large_source())
    right = store_and_deliver(w)
    w.must("kiln-cc gcc -S m.c -o m.o")
    assert b"PAYLOADONE" in (w / "m.o").read_bytes() != right
    w.zero()
    w.must(COMPILE)
    assert (w / "m.o").read_bytes() == right
    assert w.counts() == {"hit": 1}


@pytest.mark.parametrize("area", ["artifacts", "commands"])
@pytest.mark.parametrize("damage", ["flip", "truncate", "delete"])
def test_damaged_stored_files_are_compiled_again(w, area, damage):
    w.write("m.c", large_source(), WARNS)
    command = "gcc -Wall -MD -c m.c"
    w.cached(command)
    paths = list((w.kiln_dir / "cache/v1" / area).glob("*/*"))
    assert paths
    for path in paths:
        w.kiln("down")
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content if damage == "flip" else content[: len(content) // 3])
        if damage == "delete":
            path.unlink()
        w.cached(command)


def test_diagnostics_are_replayed(w, cc):
    w.write("m.c", WARNS)
    effect = w.cached(f"{cc} -Wall -c m.c")
    assert b"unused" in effect.stderr and b"\x1b[" not in effect.stderr
    assert b"\x1b[" in w.cached(f"{cc} -Wall -fdiagnostics-color=always -c m.c").stderr


def test_stdout_and_stderr_keep_apart_or_keep_their_order(w):
    w.write("m.c", "int x;")
    w.script("cc", "echo 1; echo 2 >&2; echo 3; echo 4 >&2", 'exec gcc "$@"')
    assert w.cached("./cc -c m.c")[1:3] == (b"1\n3\n", b"2\n4\n")
    assert w.cached("./cc -c m.c", stderr=subprocess.STDOUT).stdout == b"1\n2\n3\n4\n"


def test_a_flood_of_diagnostics(w):
    w.write("m.c", *(f"#warning number {i}" for i in range(3000)))
    assert len(w.cached("gcc -c m.c").stderr) > 200_000
    w.script("cc", "head -c 17000000 /dev/zero >&2", 'exec gcc -w "$@"')
    w.uncached("./cc -c m.c", "too_large")


def on_terminal(w, columns):
    def runner(command, **options):
        reader, terminal = pty.openpty()
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        process = w.start(command, stdin=terminal, stdout=terminal, stderr=terminal, **options)
        os.close(terminal)
        text = b""
        with contextlib.suppress(OSError), open(reader, "rb", buffering=0) as screen:
            while piece := screen.read(4096):
                text += piece
        return subprocess.CompletedProcess(command, process.wait(), text, b"")

    return runner


def test_diagnostics_on_a_terminal(w, cc):
    w.write("m.c", f"/* {'wide ' * 20} */ {WARNS}")
    command = f"{cc} -Wall -c m.c"
    w.env["TERM"] = "xterm"
    assert b"\x1b[" in w.cached(command, runner=on_terminal(w, 200)).stdout
    w.cached(command, runner=on_terminal(w, 60))
    assert b"\x1b[" not in w.cached(command).stderr
    dumb = w.cached(command, runner=on_terminal(w, 200), env={"TERM": "dumb"})
    assert b"\x1b[" not in dumb.stdout


def test_a_silent_compile_hits_on_and_off_a_terminal(w, cc):
    w.write("m.c", "int x;")
    w.check(f"{cc} -c m.c", "miss")
    w.check(f"{cc} -c m.c", "hit", runner=on_terminal(w, 80), env={"TERM": "xterm"})
