"""The daemon comes and goes by itself, and nothing that befalls it breaks a build."""

import os
import random
import shutil
import signal
import socket
import struct
import threading

import pytest
from harness import IMPATIENT, TIMEOUT, large_source, needs_root, process_state, suspend, wait_for
from machine import require

SOURCE_COUNT = 12


def write_project(w):
    """Returns the objects that the bare compiler makes of it."""
    for i in range(SOURCE_COUNT):
        w.write(f"s{i}.c", "#include <stdio.h>", large_source(i), f"int v{i};")
    w.write(
        "Makefile",
        "all: " + " ".join(f"s{i}.o" for i in range(SOURCE_COUNT)),
        # The build cannot end before a test has done what it wants to do midway.
        "s9.o s10.o s11.o: | gate",
        "gate:\n\t@while [ -e ../hold ]; do sleep 0.01; done",
        "%.o: %.c\n\t@$(CC) -g -c $< && echo $@",
    )
    return w.effect("make -j4 CC=gcc").files


def build(w, right, midway=None):
    """Builds through Kiln, and returns the lines on stderr."""

    def runner(command):
        if midway:
            (w.root / "hold").touch()
        process = w.start(command, bufsize=0)
        if midway:
            process.stdout.readline()
            midway()
            (w.root / "hold").unlink()
        process.stdout, process.stderr = process.communicate(timeout=TIMEOUT)
        return process

    effect = w.effect("make -j4 'CC=kiln-cc gcc'", runner=runner)
    assert effect.status == 0, effect.stderr
    assert effect.files == right
    return effect.stderr.decode().splitlines()


def test_racing_launchers_start_one_daemon(w):
    w.write("m.c", "int x;")
    processes = [w.start(f"kiln-cc gcc -c m.c -o {i}.o") for i in range(32)]
    assert [process.communicate(timeout=TIMEOUT) for process in processes] == [(b"", b"")] * 32
    assert w.counts() == {"miss": 32}
    assert len(w.daemon_pids()) == 1 and "error" not in w.log()


def test_the_daemon_holds_nothing_of_the_build(w):
    w.write("m.c", "int x;")
    reader, writer = os.pipe()
    w.must("kiln-cc gcc -c m.c", input=b"", pass_fds=[writer], start_new_session=True)
    os.close(writer)
    os.set_blocking(reader, False)
    assert os.read(reader, 1) == b""
    os.close(reader)
    pid = w.daemon_pid()
    assert os.readlink(f"/proc/{pid}/cwd") == "/"
    assert os.getsid(pid) != os.getsid(0)


def test_entries_and_counters_survive_a_restart(w):
    right = write_project(w)
    assert build(w, right) == []
    pid = w.daemon_pid()
    assert w.kiln("down") == ""
    wait_for(lambda: not process_state(pid), "the daemon to exit")
    assert not list(w.kiln_dir.glob("run/*.sock"))
    assert build(w, right) == []
    assert w.counts() == {"miss": SOURCE_COUNT, "hit": SOURCE_COUNT}


def test_down_with_nothing_running_makes_nothing(w):
    w.kiln("down")
    assert not w.kiln_dir.exists()


def test_two_directories_are_two_kilns(w):
    w.write("m.c", "int x;")
    w.cached("gcc -c m.c")
    w.close()
    w.kiln_dir = w.root / "other"
    w.cached("gcc -c m.c")


@pytest.mark.parametrize(
    "env, place",
    [
        ({"XDG_CACHE_HOME": "{root}/xdg", "HOME": "{root}"}, "xdg/kiln"),
        ({"HOME": "{root}"}, ".cache/kiln"),
        ({"KILN_DIR": "../relative"}, "relative"),
    ],
)
def test_where_the_cache_lives(w, env, place):
    w.write("m.c", "int x;")
    w.kiln_dir = w.root / place
    env = {"KILN_DIR": ""} | {name: value.format(root=w.root) for name, value in env.items()}
    w.must("kiln-cc gcc -c m.c", env=env)
    assert w.counts() == {"miss": 1}


def wait_until_idle_daemons_have_left(w):
    wait_for(lambda: "draining: idle" in w.log() and not any(map(process_state, w.daemon_pids())))


def test_the_daemon_leaves_when_idle(w):
    w.write("m.c", "int x;")
    w.must("kiln-cc gcc -c m.c", env={"KILN_IDLE_TIMEOUT_SECS": "1"})
    wait_until_idle_daemons_have_left(w)
    assert w.must("kiln-cc gcc -c m.c").stderr == b""
    assert w.counts() == {"miss": 1, "hit": 1}


def test_one_builds_hard_limit_does_not_stay_with_the_daemon(w):
    w.write("m.c", "int x;")
    w.must("sh -c 'ulimit -f 64; kiln-cc gcc -c m.c'")
    wait_until_idle_daemons_have_left(w)
    w.zero()
    w.write("m.c", large_source())
    w.cached("gcc -c m.c")


def test_the_directory_is_removed_under_the_daemon(w):
    w.write("m.c", "int x;")
    w.cached("gcc -c m.c")
    shutil.rmtree(w.kiln_dir / "cache/v1")
    w.cached("gcc -c m.c")
    pid = w.daemon_pid()
    suspend(pid)
    shutil.rmtree(w.kiln_dir)
    os.kill(pid, signal.SIGCONT)
    w.cached("gcc -c m.c")
    wait_for(lambda: not process_state(pid), "the old daemon to leave")
    w.check("gcc -c m.c", "hit")


def test_killed_in_mid_build(w):
    right = write_project(w)
    pid = w.daemon_pid()
    (notice,) = build(w, right, lambda: os.kill(pid, signal.SIGKILL))
    assert "kiln-cache had died" in notice
    # The compiles that had an output open were no longer watched, and so were not stored.
    for least_hits in (SOURCE_COUNT - 4, SOURCE_COUNT):
        w.zero()
        assert build(w, right) == []
        assert w.counts()["hit"] >= least_hits and w.counts().keys() <= {"hit", "miss"}


def test_stopped_in_mid_build(w):
    right = write_project(w)
    pid = w.daemon_pid()
    try:
        (notice,) = build(w, right, lambda: suspend(pid))
        assert f"kiln-cache (process {pid}) does not answer" in notice
        w.write("s0.c", "int newer;")
        w.must("kiln-cc gcc -g -c s0.c")
    finally:
        os.kill(pid, signal.SIGCONT)
    # It now works through the requests that were given up on. None may touch the build's files.
    wait_for(lambda: not (w.kiln_dir / "run/launcher.stalled").exists(), "the daemon to wake")
    w.zero()
    assert b"newer" in (w / "s0.o").read_bytes()
    w.cached("gcc -O1 -c s0.c")


def test_the_command_line_copes_with_a_stopped_daemon(w):
    pid = w.daemon_pid()
    suspend(pid)
    w.env |= IMPATIENT
    done = w.run("kiln cache stats")
    assert done.returncode == 1 and b"does not answer" in done.stderr
    w.kiln("down")
    wait_for(lambda: not process_state(pid), "the daemon to exit")


def test_a_directory_that_cannot_be_made(w):
    right = write_project(w)
    (w.root / "file").touch()
    w.kiln_dir = w.root / "file/kiln"
    (notice,) = build(w, right)
    assert f"cannot write to KILN_DIR ({w.kiln_dir}): Not a directory" in notice
    done = w.run("kiln cache stats")
    assert done.returncode == 1 and b"cannot write to KILN_DIR" in done.stderr


@needs_root
@pytest.mark.parametrize("state", ["new", "used", "running"])
def test_a_directory_that_may_not_be_written(w, state):
    w.kiln_dir.mkdir()
    w.become_nobody()
    right = write_project(w)
    if state != "new":
        w.must("kiln-cc gcc -fsyntax-only s0.c")
        w.settle()
    if state == "used":
        w.kiln("down")
    w.must(
        f"chmod -R a-w {w.kiln_dir}/cache" if state == "running" else f"chmod -R a-w {w.kiln_dir}"
    )
    (notice,) = build(w, right)
    assert "cannot write to KILN_DIR" in notice and "Permission denied" in notice


@needs_root
def test_a_full_disk(w):
    right = write_project(w)
    w.kiln_dir.mkdir()
    require("mounts")
    w.must(f"mount -t tmpfs -o size=600k none {w.kiln_dir}")
    try:
        (notice,) = build(w, right)
        assert "No space left on device" in notice
        assert build(w, right) == []
        assert w.counts()["hit"] > 0
    finally:
        w.kiln("down")
        w.must(f"umount --lazy {w.kiln_dir}")


def test_the_daemon_is_not_installed(w):
    right = write_project(w)
    (w.root / "bin").mkdir()
    for name in ("kiln", "kiln-cc"):
        shutil.copy(w.bin / name, w.root / "bin")
    w.env["PATH"] = f"{w.root}/bin:/usr/bin:/bin"
    (notice,) = build(w, right)
    assert "cannot run kiln-cache: No such file or directory" in notice


def test_a_daemon_of_another_version(w):
    right = write_project(w)
    (w.kiln_dir / "run").mkdir(parents=True, mode=0o700)
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(w.kiln_dir / "run/launcher.sock"))
        server.listen()

        def answer():
            for _ in range(SOURCE_COUNT):
                with server.accept()[0] as connection:
                    connection.recv(65536)
                    connection.sendall(b"KC\xff\x09\0\0\0\0")

        thread = threading.Thread(target=answer, daemon=True)
        thread.start()
        (notice,) = build(w, right)
        thread.join(TIMEOUT)
    assert "another version" in notice


def test_the_daemon_survives_nonsense(w):
    pid = w.daemon_pid()
    chance = random.Random(2)
    head = b"KC\x0a"
    frames = [b"", b"GET / HTTP/1.1\r\n\r\n", b"KC\x7f\x00\0\0\0\0", head + b"\x00\xff\xff\xff\xff"]
    for kind in list(range(16)) * 20:
        body = chance.randbytes(chance.randrange(200))
        frames.append(head + struct.pack("=BI", kind, len(body)) + body)
    for frame in frames:
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(w.kiln_dir / "run/launcher.sock"))
            client.sendall(frame)
            if frame:
                assert client.recv(3) == head
    w.zero()
    w.write("m.c", "int x;")
    w.cached("gcc -c m.c")
    assert w.daemon_pid() == pid


@needs_root
def test_a_daemon_in_another_mount_namespace(w):
    require("mounts")
    w.write("m.c", '#include "inc/v.h"')
    w.write("inc/v.h", "int outside;")
    w.write("other/v.h", "int inside;")
    w.cached("gcc -c m.c")
    done = w.must("unshare -m sh -c 'mount --bind other inc && kiln-cc gcc -c m.c'")
    assert b"inside" in (w / "m.o").read_bytes()
    assert b"another mount namespace" in done.stderr
    assert w.counts() == {"other_namespace": 1}


@needs_root
def test_another_user_can_neither_reach_the_daemon_nor_be_served_by_it(w):
    w.write("m.c", "int x;")
    w.cached("gcc -c m.c")
    w.dir.chmod(0o777)
    stranger = {"user": 65534, "group": 65534, "extra_groups": []}
    for command in ("kiln cache stats", f"ls {w.kiln_dir}/run", f"ls {w.kiln_dir}/cache"):
        assert w.run(command, **stranger).returncode != 0
    readable = w.run(f"find {w.kiln_dir} -mindepth 1 -readable", **stranger)
    assert readable.stdout == b""
    assert b"compiling without the cache" in w.must("kiln-cc gcc -c m.c", **stranger).stderr
    assert w.counts() == {}
