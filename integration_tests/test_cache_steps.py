"""A declared step: what its result holds, what it depends on, and when it is not stored."""

import os
import pty
import socket
import time

import pytest
from harness import needs_root, not_sanitized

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
        "chmod g+s dir; mkdir dir/d; chmod g-s dir/d; touch dir/d/f",
        "python3 -B -c 'import socket; socket.socket(socket.AF_INET, socket.SOCK_DGRAM)'",
        "echo 1 >/proc/self/oom_score_adj",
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
        ("cat $(ls -t a b)", "touch a"),
        (
            [*PYTHON, "from os.path import getmtime as t; [open(n) for n in sorted('ab', key=t)]"],
            "touch a",
        ),
        ("tar cf t a", "touch -d @8950 a"),
        ("gzip <a", "touch -d @8950 a"),
        ("tar --mtime=@9999 --clamp-mtime -cf t a", "touch -d @8950 a"),
        ("gzip -c a", "touch -d @8950 a"),
        ("stat -c %Y a", "touch -d @8950 a"),
        ("[ dir -nt empty ] || echo older", "touch -d @1 empty"),
        ("make -f /dev/null --eval='dir: a; @echo made'", "touch -d @1 dir"),
        ("cp -p dir/f c; make -f /dev/null --eval='a: c; @echo made'; rm c", "touch -d @1 a"),
        ("tar cf t link", "touch -hd @1 link"),
        ("cp -a link c; stat -c %Y c", "touch -hd @1 link"),
        ("make -L -f /dev/null --eval='b: link; @echo made'", "touch -hd @1 link"),
        ("touch -r dir c; stat -c %Y c", "touch -d @1 dir"),
        ("test -w dir; cd dir", "chmod 555 dir"),
        ("echo dir/*", "chmod 700 dir"),
        ("echo >dir/t; rm dir/t", "chmod 700 dir"),
        ([*PYTHON, "import os; print(sorted(os.listdir('dir')))"], "mv dir/f dir/g"),
    ],
)
def test_a_step_follows_what_it_has_learnt(w, steps, script, change):
    for age, name in enumerate(["b", "a", "dir/f"]):
        os.utime(w.write(name, "1"), (9000 - age * 100,) * 2)
    (w / "empty").mkdir()
    os.utime(w / "dir", (9100, 9100))
    w.link("link", "a")
    os.utime(w / "link", (9200, 9200), follow_symlinks=False)
    steps.cached(script)
    w.must(["sh", "-c", change])
    steps.cached(script)


@needs_root
@pytest.mark.parametrize("script", ["cp -p a b", "mv a b", "stat -c %u a"])
def test_an_inputs_owner_counts(w, steps, script):
    os.utime(w.write("a"), (9000, 9000))
    steps.cached(script)
    os.chown(w / "a", 1234, 1234)
    assert "hit" not in steps.run(script)


def test_an_inputs_other_names_count(w, steps):
    w.write("a", "old")
    w.write("b", "old")
    steps.cached("echo new >a; cat b; rm a")
    w.must("ln -f a b")
    steps.check("echo new >a; cat b; rm a", "side_effect")


def test_the_time_of_a_module_counts_only_if_the_script_asks(w):
    w.write("imports.py", "import conf, os", "os.path.exists('stamp')")
    w.write(
        "asks.py", "from os.path import getmtime as t", "t('conf.py'), t('stamp')", "import conf"
    )
    os.utime(w.write("stamp"), (2000, 2000))
    for seconds in (1000, 3000):
        w.zero()
        os.utime(w.write("conf.py"), (seconds, seconds))
        w.must("kiln run -- python3 -B imports.py")
        imports = w.counts()
        w.zero()
        w.must("kiln run -- python3 -B asks.py")
    assert (imports, w.counts()) == ({"hit": 1}, {"miss": 1})


@pytest.mark.parametrize("script", ["tar xf t.tar", "find . -name t.tar -printf '%P %s'"])
def test_a_time_that_is_not_used_costs_no_hit(w, steps, script):
    os.utime(w.write("a"), (1000, 1000))
    w.must("tar cf t.tar --remove-files a")
    steps.cached(script)
    w.must("touch t.tar")
    steps.check(script, "hit")


def test_directories_get_their_times(w, steps):
    for name in ("touched", "filled"):
        (w / name).mkdir()
        os.utime(w / name, (1000, 1000))
    steps.cached("touch stamp; sleep .02; touch touched filled/f", keeps=True)
    w.must(["sh", "-c", "test touched -nt stamp && test filled -nt stamp"])


def test_new_times_in_the_old_order_cost_no_hit(w, steps):
    scripts = ["make -s", "test -f a && test -f b && cat a b"]
    w.write("Makefile", "c: a b", "\tcat a b >c")
    for outcome, times in (("miss", (10, 10, 20)), ("hit", (30, 30, 40))):
        for name, seconds in zip(("a", "b", "Makefile"), times):
            (w / name).touch()
            os.utime(w / name, (seconds, seconds))
        for script in scripts:
            steps.check(script, outcome)
    os.utime(w / "a", (35, 35))
    os.utime(w / "b", (35.001, 35.001))
    steps.check(scripts[0], "miss")
    steps.check(scripts[1], "hit")


@pytest.mark.parametrize(
    "script", ["make", "perl -e 'print -M q(o) < -M q(/usr/include/stdio.h)'", "make -f rules"]
)
def test_times_in_the_system_and_in_an_archive_count(w, steps, script):
    w.write("Makefile", "o: /usr/include/stdio.h", "\t@echo made")
    os.utime(w.write("rules", "l.a(o): o", "\t@echo added"), (1, 1))
    os.utime(w.write("o"), (2, 2))
    w.must("ar rcU l.a o")
    os.utime(w / "Makefile", (1, 1))
    steps.cached(script)
    w.must(["touch", "-d@3" if "rules" in script else "-m", "o"])
    steps.cached(script)


def test_the_times_in_ninjas_log_count(w, steps):
    os.utime(w.write("build.ninja", "rule c", " command = cp $in $out", "build o: c i"), (1, 1))
    os.utime(w.write("i"), (2, 2))
    w.must("ninja")
    logged = int((w / ".ninja_log").read_text().split()[-3])
    os.utime(w.write("o", "by hand"), ns=(logged + 2,) * 2)
    steps.cached("ninja")
    os.utime(w / "i", ns=(logged + 1,) * 2)
    w.must("kiln run -- ninja")
    assert (w / "o").read_text() == (w / "i").read_text()


CMAKE = ("cmake -B out -GNinja", "CMakeLists.txt", "project(p NONE)")
MESON = ("meson setup out", "meson.build", "project('p')")


@pytest.mark.parametrize(
    "tool, line, outcome",
    [
        (CMAKE, "add_custom_target(t SOURCES m.c)", "hit"),
        (CMAKE, "FILE ( SIZE m.c n)", "miss"),
        (CMAKE, "if(${CMAKE_SOURCE_DIR}/m.c IS_NEWER_THAN /bin/sh)\nendif()", "miss"),
        (CMAKE, "include(rules.txt)", "miss"),
        (MESON, "f = files('m.c')", "hit"),
        (MESON, "n = import('fs'). size ('m.c')", "miss"),
    ],
)
@not_sanitized
def test_an_edit_has_a_project_configured_again_only_if_its_script_asks(w, tool, line, outcome):
    command, script, head = tool
    w.write(script, head, line)
    w.write("rules.txt", "file(SIZE m.c n)")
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


def test_a_large_file_on_standard_input_is_told_from_another(w):
    for size in (2000001, 3000001):
        (w / "big").write_bytes(bytes(size))
        with open(w / "big") as file:
            assert int(w.must("kiln run -- wc -c", stdin=file).stdout) == size


def test_the_open_descriptors_count(w):
    step = "kiln run -- bash -c 'if { true >&3; } 2>/dev/null; then echo text >&3; fi'"
    w.must(["bash", "-c", f"{step}; {step} 3>report"])
    assert (w / "report").read_text() == "text\n"


def test_an_inherited_null_device_is_no_stream(w):
    w.must(["bash", "-c", "kiln run -- cat /dev/null 10</dev/null"])
    assert w.counts() == {"miss": 1}


# --- Steps that are not stored.

DATAGRAM = (
    "import contextlib, socket\n"
    "with contextlib.suppress(OSError): socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)"
)


@pytest.mark.parametrize(
    "script, reason",
    [
        ("echo x >o; exit 3", "failed"),
        ([*PYTHON, "import socket; socket.socket(socket.AF_UNIX).bind('')"], "socket"),
        ([*PYTHON, f"{DATAGRAM}.sendto(b'', 'absent')"], "socket"),
        ([*PYTHON, f"{DATAGRAM}.sendmsg([b''], [], 0, 'absent')"], "socket"),
        ([*PYTHON, "import select; select.select([0], [], [], 0)"], "standard_stream"),
        (
            [*PYTHON, "import select; p = select.poll(); p.register(0); p.poll(0)"],
            "standard_stream",
        ),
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


@pytest.mark.parametrize(
    "script, reason",
    [
        ("truncate -s 100M image", "unusual_output"),
        ("touch -d '+1 hour' later", "time_macros"),
        ("mv ../here ../there", "unusual_output"),
    ],
)
def test_what_a_hit_could_not_do_is_not_stored(w, script, reason):
    (w / "here").mkdir()
    w.must(["env", "-C", "here", "kiln", "run", "--", "sh", "-c", script])
    assert w.counts() == {reason: 1}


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


@pytest.mark.parametrize("change, outcome", [("pass", "miss"), ("s[3] ^= t.ECHO", "terminal")])
def test_only_a_change_of_the_terminals_settings_uses_it(w, change, outcome):
    ours, theirs = pty.openpty()
    script = f"import termios as t; s = t.tcgetattr(0); {change}; t.tcsetattr(0, t.TCSANOW, s)"
    w.must(["kiln", "run", "--", *PYTHON, script], stdin=theirs)
    assert w.counts() == {outcome: 1}


def test_a_server_is_another_processs_help(w, steps):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(w.root / "server"))
        server.listen()
        connect = "import socket; socket.socket(socket.AF_UNIX).connect('../server')"
        steps.check([*PYTHON, connect], "socket")


def test_a_command_that_is_not_there(w):
    done = w.run("kiln run -- absent-program")
    assert done.returncode == 127 and b"absent-program: command not found" in done.stderr


def test_a_damaged_tree_is_a_miss(w, steps):
    steps.cached("seq 1000 >o")
    (stored,) = w.stored_files("artifacts")
    stored.chmod(0o600)
    stored.write_bytes(stored.read_bytes().replace(b"999", b"666"))
    steps.cached("seq 1000 >o")
