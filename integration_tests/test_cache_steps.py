"""A declared step: what its result holds, what it depends on, and when it is not stored."""

import os
import pty
import socket
import subprocess
import time

import pytest
from harness import TIMEOUT, needs_root, wait_for

# --- Results.


@pytest.mark.parametrize(
    "script",
    [
        "mkdir -p out/a/b; echo x >out/a/b/f; : >out/empty; ln -s a/b out/link; cat out/link/f",
        "echo more >>old; sed -i s/one/two/ dir/file",
        "rm -r old dir link",
        "echo new >new; ln new twin; chmod 711 new",
        "echo new >temporary; mv temporary old; ln -sfn dir/file link",
        "rm link; echo file >link; rm old; ln -s nowhere old",
        "mv dir moved; echo y >moved/added",
        "mkdir t; echo a >t/a; mv t dir/t; chmod 555 dir/t",
        "chmod 600 old; chmod 700 dir",
        "cp -a dir copy; tar cf - old | tar xf - -C copy",
        "umask 077; echo x >private; mkdir closed",
        "mkfifo p; echo through >p & cat p; wait; rm p",
        "echo out; echo err >&2; echo named >/dev/stderr; bash -c 'cat <(echo piped)'",
        "for i in $(seq 1500); do echo $i >dir/$i; done",
        "t=$(mktemp); cat old >$t; wc -c <$t; rm $t; date >/dev/null",
    ],
)
def test_a_hit_does_all_that_the_step_did(w, steps, script):
    w.write("old", "old")
    w.write("dir/file", "one")
    w.link("link", "old")
    steps.cached(script)


@needs_root
def test_a_user_gets_a_directory_that_may_not_be_written(w, steps):
    w.become_nobody()
    steps.cached("mkdir -p a/b; echo x >a/b/f; chmod 444 a/b/f; chmod 555 a/b a")


def test_an_old_output_costs_no_hit(w, steps):
    steps.check("echo new >o", "miss")
    w.write("o", "something else")
    steps.check("echo new >o", "hit")
    (w / "o").chmod(0o755)
    steps.cached("echo new >o")
    os.link(w / "o", w / "twin")
    steps.check("echo new >o", "side_effect")


def test_make_has_nothing_to_do_after_a_hit(w, steps):
    w.write("z", "source")
    w.write("Makefile", "a: m", "m: q", "q: z", "a m q:", "\tcat $< >$@", "last: a", "\ttouch $@")
    steps.cached("make -s a", keeps=True)
    times = [(w / name).stat().st_mtime_ns for name in "zqma"]
    assert times == sorted(times) and times[-1] < time.time_ns()
    w.must("make last")
    w.must("make -q last")


def test_ninja_has_nothing_to_do_after_a_hit(w):
    rule = ["rule copy", " command = cat $in >$out; echo $out: header >$out.d", " deps = gcc"]
    w.write("build.ninja", *rule, " depfile = $out.d", "build a: copy z", "build b: copy a")
    for _ in range(2):
        w.must("rm -f a b .ninja_log .ninja_deps z header")
        w.must("touch z header")
        w.must("kiln run -- ninja")
    assert w.counts() == {"miss": 1, "hit": 1}
    assert w.must("ninja").stdout == b"ninja: no work to do.\n"


def test_times_that_the_step_chose_or_copied_are_kept(w, steps):
    script = "cp -p in copy; touch -d @86400 fixed"
    w.write("in", "x")
    for seconds in (1000, 2000):
        os.utime(w / "in", (seconds, seconds))
        steps.cached(script, keeps=True)
        assert [(w / name).stat().st_mtime for name in ("copy", "fixed")] == [seconds, 86400]
        w.must("rm copy fixed")


@needs_root
def test_a_delivery_that_fails_leaves_no_trace(w, steps):
    script = "echo more >>log; mkdir new; echo x >new/x; echo y >sub/y || true"
    w.write("log", "first")
    w.write("sub/other")
    w.become_nobody()
    steps.cached(script)
    (w / "sub").chmod(0o555)
    steps.check(script, "miss")


# --- Inputs.

PYTHON = ["python3", "-B", "-c"]


@pytest.mark.parametrize(
    "script, change",
    [
        ("cat a", "echo 2 >a"),
        ("cat a >>b", "echo 3 >b"),
        ("mv a c", "echo 2 >a"),
        ("mv dir moved", "echo 2 >dir/f"),
        ("echo x >new; ls", "touch other"),
        ("rm -r dir", "touch dir/more"),
        ("rmdir empty || echo full", "touch empty/f"),
        ("test -e absent || echo no", "touch absent"),
        ("test -s a || echo empty", ": >a"),
        ("test -x a || echo no", "chmod +x a"),
        ("cp a c", "chmod 600 a"),
        ("cp -r empty c", "chmod 700 empty"),
        ("cat link", "ln -sf b link"),
        ("rm a || echo gone", "rm a"),
        ("mkdir lock && rmdir lock || echo taken", "mkdir lock"),
        ("echo 1 >t; cat t; rm t", "touch t"),
        ("cd dir; cat ../a", "echo 2 >a"),
        ("PATH=dir:$PATH; uname", "printf '#!/bin/sh\\necho own' >dir/uname; chmod +x dir/uname"),
        ("[ a -nt b ] || echo older", "touch a"),
        (["bash", "-c", "o=-ot; test a $o b && echo older; true"], "touch a"),
        ("/usr/bin/test a -nt b || echo older", "touch a"),
        ("cp -u a b", "touch a"),
        ("make -f /dev/null --eval='b: a; @echo made'", "touch a"),
        ("find . -type f -newer b", "touch a"),
        ([*PYTHON, "from os.path import getmtime as t; print(t('a') > t('b'))"], "touch a"),
        ([*PYTHON, "import os; print(sorted(os.listdir('dir')))"], "mv dir/f dir/g"),
    ],
)
def test_a_step_follows_what_it_has_learnt(w, steps, script, change):
    for age, name in enumerate(["b", "a", "dir/f"]):
        os.utime(w.write(name, "1"), (9000 - age * 100,) * 2)
    (w / "empty").mkdir()
    w.link("link", "a")
    steps.cached(script)
    w.must(["sh", "-c", change])
    steps.cached(script)


def test_new_times_in_the_old_order_cost_no_hit(w, steps):
    scripts = ["make -s", "test -f a && test -f b && cat a b"]
    w.write("Makefile", "c: a b", "\tcat a b >c")
    for outcome, times in (("miss", (10, 10, 20)), ("hit", (30, 30.004, 40))):
        for name, seconds in zip(("a", "b", "Makefile"), times):
            (w / name).touch()
            os.utime(w / name, (seconds, seconds))
        for script in scripts:
            steps.check(script, outcome)
    (w / "a").touch()
    steps.check(scripts[1], "hit")


CMAKE = ("cmake -B out -GNinja", "CMakeLists.txt", "project(p NONE)")
MESON = ("meson setup out", "meson.build", "project('p')")


@pytest.mark.parametrize(
    "tool, line, outcome",
    [
        (CMAKE, "add_custom_target(t SOURCES m.c)", "hit"),
        (CMAKE, "FILE ( SIZE m.c n)", "miss"),
        (CMAKE, "if(${CMAKE_SOURCE_DIR}/m.c IS_NEWER_THAN /bin/sh)\nendif()", "miss"),
        (MESON, "f = files('m.c')", "hit"),
        (MESON, "n = import('fs').size('m.c')", "miss"),
    ],
)
def test_an_edit_has_a_project_configured_again_only_if_its_script_asks(w, tool, line, outcome):
    command, script, head = tool
    w.write(script, head, line)
    for text in ("int a;", "int longer;"):
        w.zero()
        w.write("m.c", text)
        w.effect(f"kiln run -- {command}")
    assert w.counts().keys() - {"hit"} == {outcome} - {"hit"}


def test_without_a_list_a_step_depends_on_all_variables(steps):
    steps.cached('echo "$KNOB"', env={"KNOB": "1"})
    steps.cached('echo "$KNOB"', env={"KNOB": "1", "OTHER": "1"})
    assert steps.cause["text"] == "the variable OTHER differs"


def test_with_a_list_it_sees_only_those(w):
    def run(flags, **env):
        return w.must(f"kiln run {flags} -- /usr/bin/env", env=env).stdout

    assert run("--env A --env B", A="1", C="1") == b"A=1\n"
    assert run("--env A --env B", A="1", C="2", LD_BIND_NOW="1") == b"A=1\n"
    assert run("--env A --env B", A="1", B="") == b"A=1\nB=\n"
    assert run("--env A", A="2", KILN_DISABLE="1") == b"A=2\n"
    assert w.counts() == {"miss": 2, "hit": 1}
    refused = w.run("kiln run --env A=1 -- true")
    assert refused.returncode == 1 and b"without a value" in refused.stderr


def test_the_umask_counts(steps):
    for mask in (0o022, 0o077):
        steps.cached("echo >o", umask=mask)


def test_a_file_on_standard_input_is_an_input(w):
    for text in ("1", "2", "1"):
        with open(w.write("../input", text)) as file:
            assert w.must("kiln run -- cat", stdin=file).stdout == f"{text}\n".encode()
    assert w.counts() == {"miss": 2, "hit": 1}


# --- Steps that are not stored.


@pytest.mark.parametrize(
    "script, reason",
    [
        ("echo x >o; exit 3", "failed"),
        ([*PYTHON, "import socket; socket.socket()"], "socket"),
        ("true 2>/dev/null </dev/tty; true", "terminal"),
        (f"kill -0 {os.getpid()}", "other_process"),
        (f"cat /proc/{os.getpid()}/comm", "other_process"),
        ("ulimit -c 0; sh -c 'kill -XCPU $$' 2>/dev/null; true", "interrupted"),
        ("echo /proc/1*/ >/dev/null", "other_process"),
        ("ln old twin", "side_effect"),
        ("rm -r dir; echo >dir", "unusual_output"),
        ("cat", "standard_stream"),
        ("exec 7<&0 </dev/null; cat <&7", "standard_stream"),
        ("exec 3<&0 </dev/null; cat /dev/fd/3", "standard_stream"),
        ([*PYTHON, "import os; print(os.read(os.dup(0), 9))"], "standard_stream"),
    ],
)
def test_a_step_that_cannot_be_stored_says_why(w, steps, script, reason):
    w.write("old")
    w.write("dir/file")
    steps.check(script, reason, input=b"text", start_new_session=True)
    assert steps.cause["reason"] == reason


def test_input_that_is_only_kept_aside_is_no_use(steps):
    steps.cached("exec 7<&0 </dev/null; cat; { cat; } </dev/null", input=b"text")


def test_a_flaky_test_runs_again(w):
    command = ["kiln", "run", "--", "sh", "-c", "test $(date +%s) = 0"]
    assert [w.run(command).returncode for _ in range(2)] == [1, 1]
    assert w.counts() == {"failed": 2}


def test_a_terminal_is_told_why(w):
    ours, theirs = pty.openpty()
    os.write(ours, b"typed\n")
    done = w.must(["kiln", "run", "--", "sh", "-c", "read a; echo $a"], stdin=theirs, stderr=theirs)
    os.close(theirs)
    text = b""
    while b"uses a terminal" not in text:
        text += os.read(ours, 1000)
    assert done.stdout == b"typed\n" and b"kiln: this step is uncacheable" in text


def test_a_server_is_another_processs_help(w, steps):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(w.root / "server"))
        server.listen()
        connect = "import socket; socket.socket(socket.AF_UNIX).connect('../server')"
        steps.check([*PYTHON, connect], "socket")


def test_a_process_that_is_left_goes_on(w):
    wait = "while [ ! -e go ]; do sleep 0.01; done; echo late >o"
    w.must(["kiln", "run", "--", "sh", "-c", f"({wait}) >/dev/null 2>&1 &"])
    w.write("go")
    wait_for(lambda: (w / "o").exists() and (w / "o").read_text() == "late\n")
    assert w.counts() == {"left_process": 1}


def test_a_step_that_needs_ptrace_is_taken_back_and_runs_unobserved(w, steps):
    w.write("log", "first")
    w.write("old", "old")
    script = "echo start; echo more >>log; mv old new; mkdir d; strace -o /dev/null true; echo end"
    steps.check(script, "cannot_observe")
    assert steps.status == 0


@pytest.mark.parametrize(
    "script, meddling, reason",
    [
        ("echo a >>log; WAIT; echo b >>log", "echo foreign >>log", "output_changed"),
        ("echo a >o; WAIT", "echo foreign >t; mv t o", "output_changed"),
        ("cat log; WAIT", "echo foreign >log", "input_changed"),
        ("cat log; WAIT; rm log", "echo foreign >log", "input_changed"),
        ("ls; echo >o; WAIT", "touch foreign", "input_changed"),
    ],
)
def test_another_process_that_meddles_is_noticed(w, script, meddling, reason):
    w.write("log", "first")
    wait = "echo ready >&2; kill -STOP $$"
    step = w.start(
        ["kiln", "run", "--", "sh", "-c", f"echo $$ >&2; {script.replace('WAIT', wait)}"]
    )
    pid = int(step.stderr.readline())
    assert step.stderr.readline() == b"ready\n"
    w.must(["sh", "-c", meddling])

    def has_ended():
        subprocess.run(["kill", "-CONT", str(pid)], stderr=subprocess.DEVNULL)
        return step.poll() is not None

    wait_for(has_ended)
    assert step.wait(TIMEOUT) == 0 and w.counts() == {reason: 1}


def test_a_command_that_is_not_there(w):
    done = w.run("kiln run -- absent-program")
    assert done.returncode == 127 and b"absent-program: command not found" in done.stderr


def test_a_damaged_tree_is_a_miss(w, steps):
    steps.cached("seq 1000 >o")
    (stored,) = w.stored_files("artifacts")
    stored.chmod(0o600)
    stored.write_bytes(stored.read_bytes().replace(b"999", b"666"))
    steps.cached("seq 1000 >o")
