"""A command whose stdout or stderr cannot be written ends as it does bare."""

import contextlib
import fcntl
import os
import select
import subprocess

import pytest
from harness import TIMEOUT, needs_root
from machine import require

# Far more text than a pipe holds, on either stream.
LONG_SOURCE = [f"int variable_number_{i};" for i in range(20000)]
WARNINGS = [f"#warning this is warning number {i}" for i in range(3000)]


@pytest.fixture(autouse=True)
def without_backtraces(w):
    """clang prints one when its output fails, with addresses that differ from run to run."""
    run = w.run

    def run_and_trim(command, **options):
        done = run(command, **options)
        done.stderr = done.stderr and done.stderr.partition(b"Stack dump")[0]
        return done

    w.run = run_and_trim


@contextlib.contextmanager
def broken(kind):
    if kind == "closed pipe":
        reader, fd = os.pipe()
        os.close(reader)
    else:
        fd = os.open("/dev/full", os.O_WRONLY if kind == "full device" else os.O_RDONLY)
    yield fd
    os.close(fd)


@pytest.mark.parametrize("kind", ["full device", "closed pipe", "read only"])
def test_a_stream_that_is_broken_from_the_start(w, cc, kind):
    w.write("m.c", "#warning look", "int x;")
    for command, stream in ((f"{cc} -E m.c", "stdout"), (f"{cc} -c m.c", "stderr")):
        with broken(kind) as fd:
            effect = w.check(command, "standard_stream", **{stream: fd})
            assert effect.status != 0 or stream == "stderr"
            w.cached(command)
            w.same_as_bare(command, **{stream: fd})
            assert "stdout or stderr cannot be written" in w.kiln("cache why")
            w.zero()


def test_a_silent_hit_needs_no_stream(w):
    w.write("m.c", "int x;")
    w.check("gcc -c m.c", "miss")
    with broken("full device") as fd:
        w.check("gcc -c m.c", "hit", stdout=fd)


def with_reader_that_leaves(w, stream):
    def runner(command, **options):
        reader, writer = os.pipe()
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
        process = w.start(command, **{stream: writer}, **options)
        os.close(writer)
        select.select([reader], [], [], TIMEOUT)
        os.close(reader)
        stdout, stderr = process.communicate(timeout=TIMEOUT)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    return runner


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_reader_that_leaves_midway(w, cc, stream):
    """The shorter text fits into the launcher's own pipe, so the tool gets to its end."""
    command = f"{cc} -E m.c" if stream == "stdout" else f"{cc} -c m.c"
    lines = LONG_SOURCE if stream == "stdout" else WARNINGS
    runner = with_reader_that_leaves(w, stream)
    for length in (len(lines) // 20, len(lines)):
        w.write("m.c", *lines[:length])
        assert w.check(command, "standard_stream", runner=runner).status != 0
        w.check(command, "miss")
        w.check(command, "hit", runner=runner)


@pytest.fixture
def small_disk(w):
    place = w.root / "small"
    place.mkdir()
    require("mounts")
    w.must(f"mount -t tmpfs -o size=16k none {place}")
    yield place
    w.must(f"umount --lazy {place}")


def into_file(w, path, *streams):
    """What the file holds in the end stands for those streams."""

    def runner(command, **options):
        with open(path, "wb") as file:
            done = w.run(command, **dict.fromkeys(streams, file), **options)
        setattr(done, streams[0], path.read_bytes())
        return done

    return runner


@needs_root
@pytest.mark.parametrize("streams", ["stdout", "stderr", "stdout stderr"])
def test_a_disk_that_fills_midway(w, cc, small_disk, streams):
    """The text on the other stream comes once."""
    if streams == "stderr":
        w.write("m.c", *WARNINGS[:500], "int x;")
    else:
        w.write("m.c", "#warning once", *LONG_SOURCE[:2000])
    command = f"{cc} -c m.c" if streams == "stderr" else f"{cc} -E m.c"
    runner = into_file(w, small_disk / "text", *streams.split())
    effect = w.check(command, "standard_stream", runner=runner)
    assert effect.status != 0 or streams == "stderr"
    w.check(command, "miss", runner=into_file(w, w.root / "text", *streams.split()))
    w.check(command, "hit", runner=runner)


@needs_root
def test_a_run_that_cannot_be_repeated_fails_if_its_text_is_cut_short(w, small_disk):
    w.write("m.c", *LONG_SOURCE[:2000])
    w.write("log", "before")
    w.script("cc", "echo ran >>log", 'exec gcc "$@"')
    done = into_file(w, small_disk / "text", "stdout")("kiln-cc ./cc -E m.c")
    assert done.returncode == 1 and b"No space left on device" in done.stderr
    assert (w / "log").read_text() == "before\nran\n"


@needs_root
@pytest.mark.parametrize("ar", ["ar", "llvm-ar"])
def test_an_archiver_whose_text_is_cut_short(w, small_disk, ar):
    names = [w.write(f"{number:0200}.o", number).name for number in range(100)]
    command = [ar, "rv", "x.a", *names]
    runner = into_file(w, small_disk / "text", "stdout")
    for prepare in (None, lambda: w.must([ar, "rc", "x.a", names[0]])):
        w.effect(["kiln-cc", *command], prepare)
        w.same_as_bare(command, prepare=prepare, runner=runner)
