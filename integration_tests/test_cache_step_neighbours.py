"""A step among other processes: those that meddle with it, and those that it must not harm."""

import os
import pty
import re
import shlex
import socket
import subprocess

import pytest
from harness import TIMEOUT, needs_root, not_sanitized, wait_for

PTRACE = "strace -o /dev/null true"


def shell(w, script, **options):
    return w.must(["bash", "-c", script], **options).stdout.decode()


def test_a_process_that_is_left_goes_on(w):
    wait = f"while [ ! -e go ]; do sleep 0.01; done; {PTRACE}; echo late >o"
    w.must(["kiln", "run", "--", "sh", "-c", f"({wait}) >/dev/null 2>&1 &"])
    w.write("go")
    wait_for(lambda: (w / "o").exists() and (w / "o").read_text() == "late\n")
    assert w.counts() == {"left_process": 1}


def test_a_step_that_needs_ptrace_is_taken_back_and_runs_unobserved(w, steps):
    w.write("log", "first")
    w.write("old", "old")
    script = f"echo start; echo more >>log; mv old new; mkdir d; {PTRACE}; echo end"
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
        ("echo a >o; WAIT", "rm o", "output_changed"),
        ("echo a >o; WAIT", "sleep .05; perl -e 'truncate q(o), 0'", "output_changed"),
        ("echo a >o; WAIT; cat o; echo b >o", "rm o", "output_changed"),
        ("echo a >o; WAIT", "chmod 600 o", "output_changed"),
        ("mkdir d; WAIT", "rmdir d", "output_changed"),
        ("rm log; WAIT", "mkdir log", "output_changed"),
        ("mv log new; WAIT", "touch log", "output_changed"),
        ("trap : TERM; WAIT", "kill $STEP", "interrupted"),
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
    w.must(["sh", "-c", meddling], env={"STEP": str(pid)})

    def has_ended():
        subprocess.run(["kill", "-CONT", str(pid)], stderr=subprocess.DEVNULL)
        return step.poll() is not None

    wait_for(has_ended)
    assert step.wait(TIMEOUT) == 0 and w.counts() == {reason: 1}


def test_hits_that_append_to_one_file_lose_nothing(w):
    steps = 'for i in 1 2; do kiln run -- sh -c "echo $i >>log" & done; wait; sort log | xargs'
    for start in (": >log", "rm -f log"):
        shell(w, f'for i in 1 2; do {start}; kiln run -- sh -c "echo $i >>log"; done')
        assert shell(w, f"for round in $(seq 15); do {start}; {steps}; done") == "1 2\n" * 15
    assert w.counts()["hit"] > 0


def test_misses_that_append_to_one_file_store_nothing_of_each_other(w):
    step = 'kiln run -- sh -c "echo $i >>log; : $round"'
    together = f": >log; for i in 1 2; do {step} & done; wait"
    alone = f"for i in 1 2; do : >log; {step} & wait; cat log; done"
    assert shell(w, f"for round in $(seq 50); do {together}; {alone}; done") == "1\n2\n" * 50


@pytest.mark.parametrize("holder", ["exec 7>>log", "exec 7<log"])
def test_a_hit_replaces_no_file_that_is_open(w, holder):
    step = "kiln run -- sh -c 'echo step >log' 7>&-"
    shell(w, f"{step}; {step}")
    assert w.counts() == {"miss": 1, "hit": 1}
    shell(w, f"{holder}; {step}; test log -ef /dev/fd/7")


def test_a_hit_that_backs_out_edits_nothing(w):
    step = "kiln run -- sh -c 'echo s >>a; echo s >>b' 7>&-"
    shell(w, f": >a; : >b; {step}; : >a; : >b; exec 7<b; {step}")
    assert (w / "a").read_text() == (w / "b").read_text() == "s\n"
    assert w.counts() == {"miss": 2}


def test_a_step_that_writes_its_own_stdout_by_name_is_not_stored(w):
    shell(w, "kiln run -- sh -c 'echo side >>log' >>log")
    assert w.counts() == {"output_changed": 1}
    shell(w, f"kiln run -- sh -c 'echo one; echo two >>both; {PTRACE}; echo three' >>both")
    assert sorted((w / "both").read_text().split()) == ["one", "three", "two"]


@needs_root
def test_a_file_that_is_taken_back_stays_the_same_file(w):
    os.chown(w.write("f", "a"), 1234, 1234)
    os.link(w / "f", w / "twin")
    w.must(["kiln", "run", "--", "sh", "-c", f"echo b >>f; {PTRACE}; echo c >>f"])
    assert (w / "twin").read_text() == "a\nb\nc\n" and (w / "f").stat().st_uid == 1234


@needs_root
def test_a_directory_that_may_not_be_written_is_taken_back(w, steps):
    w.become_nobody()
    steps.check(f"mkdir d; echo b >>d/f; chmod 555 d; {PTRACE}", "cannot_observe")


def test_a_directory_stays_only_if_the_step_has_not_missed_it(steps):
    script = f"[ -d data ] || {{ mkdir -p data; echo x >data/f; }}; mkdir -p gen; {PTRACE}"
    steps.check(script, "cannot_observe")


@pytest.mark.parametrize(
    "command",
    [
        "echo data | STEP 'echo start; cat; PTRACE'",
        "echo data | STEP 'echo start; kiln run -- cat; PTRACE'",
        "STEP 'echo start; cat $0; PTRACE' <(echo data)",
        "echo data >f; STEP 'echo start; cat <&4; PTRACE' 4<f",
        "mkfifo f; echo data >f & STEP 'echo start; cat f; PTRACE'",
        "echo '#warning data' | STEP 'echo start; gcc -E -xc - 2>&1 | grep -om1 data; PTRACE'",
    ],
)
def test_input_that_can_be_read_only_once_goes_to_an_unobserved_run(w, command):
    command = command.replace("STEP", "kiln run -- sh -c").replace("PTRACE", PTRACE)
    assert shell(w, command) == "start\ndata\n"


def test_a_step_that_has_used_the_network_starts_again_and_says_so(w):
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"echo a >>o; : </dev/tcp/127.0.0.1/{server.getsockname()[1]}; {PTRACE}"
        notices = [w.must(["kiln", "run", "--", "bash", "-c", script]).stderr for _ in range(2)]
    assert b"a second time" in notices[0] and notices[1] == b""
    assert (w / "o").read_text() == "a\na\n"


def test_a_file_that_another_job_has_written_too_is_not_taken_back(w):
    script = f"echo step >>log; [ -e go ] || read a <&0; {PTRACE}"
    ours, theirs = pty.openpty()
    step = w.start(["kiln", "run", "--", "sh", "-c", script], stdin=theirs)
    wait_for(lambda: (w / "log").exists() and (w / "log").read_text())
    w.must(["sh", "-c", "echo other >>log; touch go"])
    os.write(ours, b"\n")
    assert step.wait(TIMEOUT) == 0 and b"a second time" in step.stderr.read()
    assert (w / "log").read_text() == "step\nother\nstep\n"


def test_a_log_that_another_job_has_open_is_not_taken_back(w):
    ours, theirs = pty.openpty()
    script = f"echo step >>log; [ -e go ] || read a; {PTRACE}"
    step = w.start(["kiln", "run", "--", "sh", "-c", script], stdin=theirs)
    wait_for(lambda: (w / "log").exists() and (w / "log").read_text())
    with open(w / "log", "ab", buffering=0) as log:
        log.write(b"other\n")
        w.write("go")
        os.write(ours, b"\n")
        assert step.wait(TIMEOUT) == 0
    assert (w / "log").read_text() == "step\nother\nstep\n"


def test_a_step_that_has_begun_its_work_is_not_started_again_for_its_input(w):
    script = "d=$(mktemp -dp .); echo $d; cat >$d/f"
    assert shell(w, f"cat $(echo data | kiln run -- sh -c '{script}')/f") == "data\n"


@needs_root
@pytest.mark.parametrize("change", ["mv a c", "mv linked c", "cp a c; chown 6 a"])
def test_what_could_not_be_made_anew_is_not_taken_back(w, change):
    os.chown(w.write("a"), 5, 5)
    os.link(w.write("linked"), w / "twin")
    before = {(w / name).stat().st_ino for name in ("a", "linked")}
    done = w.run(["kiln", "run", "--", "sh", "-c", f"{change}; {PTRACE}"])
    assert b"Run it again" in done.stderr
    assert before <= {path.stat().st_ino for path in w.dir.iterdir()}


def test_a_pipe_that_a_nested_tool_has_read_is_not_waited_for_again(w):
    done = w.run(["bash", "-c", f"mkfifo p; seq 2 >p & kiln run -- sh -c 'm4 p >o; {PTRACE}'"])
    assert (w / "o").read_text() == "1\n2\n" and b"Run it again" in done.stderr


def test_a_socket_is_taken_back(w):
    bind = "import socket; socket.socket(socket.AF_UNIX).bind('s')"
    shell(w, f"kiln run -- sh -ec {shlex.quote(f'python3 -Bc {shlex.quote(bind)}; {PTRACE}')}")


@pytest.mark.parametrize(
    "script, signal, data",
    [
        ("seq 2000000 >t; mv t zz; echo >ready", "ready", "zz"),
        ("mkdir t; seq 2000000 >t/f; mv t d", "d", "d/f"),
    ],
)
def test_a_job_that_waits_for_a_hits_last_file_finds_the_others(w, script, signal, data):
    waiter = f"until [ -e {signal} ]; do :; done; tail -n1 {data}"
    both = f"rm -rf {signal} {data}; sh -c '{waiter}' & kiln run -- sh -c '{script}'; wait"
    assert shell(w, f"{both}; {both}") == "2000000\n" * 2
    assert w.counts() == {"miss": 1, "hit": 1}


@pytest.mark.parametrize("script", ["echo b >>large", "echo b >large", "rm large"])
def test_a_large_file_is_taken_back(w, script):
    os.truncate(w.write("large"), 65 << 20)
    size = shell(w, f"kiln run -- sh -c '{script} && {PTRACE}' && cat large | wc -c")
    assert int(size) == {"echo b >>large": (65 << 20) + 2, "echo b >large": 2}.get(script, 0)


@pytest.mark.parametrize("script", ["rm -r d; echo >d", "rm f; mkdir -p f/g; echo >f/g/h"])
def test_a_file_in_a_directorys_place_is_taken_back(w, steps, script):
    w.write("d/e", "old")
    w.write("f", "old")
    steps.check(f"cat d/e f; {script}; {PTRACE}", "cannot_observe")
    assert steps.status == 0


ZIPFILE = "import sys, zipfile; zipfile.ZipFile({}, 'w').write('a')"


@pytest.mark.parametrize(
    "words",
    [
        ["zip", "-qX", "-", "a"],
        ["python3", "-c", ZIPFILE.format("sys.stdout.buffer")],
        ["python3", "-c", ZIPFILE.format("'/dev/stdout'")],
        ["python3", "-c", "import sys; print(sys.stdout.seekable(), sys.stdout.tell())"],
        ["python3", "-c", "import os; os.pwrite(os.dup(1), b'a', 3)"],
        ["python3", "-c", "import sys; print(1, flush=True); print(sys.stdout.buffer.tell())"],
        ["sh", "-c", "echo head; perl -e 'print tell STDOUT'"],
        ["sh", "-c", "echo long; echo b >/dev/stdout"],
        ["sh", "-c", "test -f /dev/stdout && stat -Lc %F /dev/stdout"],
        ["node", "-e", "console.log('x'.repeat(1e6)); process.exit(0)"],
        ["kiln", "run", "--", "node", "-e", "console.log('x'.repeat(1e6)); process.exit(0)"],
    ],
)
def test_a_file_on_stdout_gets_what_a_file_gets_bare(w, words):
    w.write("a", "text")
    command = shlex.join(words)
    shell(w, f"KILN_DISABLE=1 {command} >bare; kiln run -- {command} | cat >piped")
    for _ in range(2):
        shell(w, f"kiln run -- {command} >o")
        assert (w / "o").read_bytes() == (w / "bare").read_bytes()


def test_a_step_can_change_the_mode_of_its_stdout(w):
    shell(w, "kiln run -- python3 -c 'import os; os.fchmod(1, 0o755)' >o")
    assert os.access(w / "o", os.X_OK)


def test_an_empty_file_is_told_from_the_steps_own_stdout(w):
    w.write("f", "a")
    shell(w, ": >o; kiln run -- grep -r a . >../elsewhere")
    assert w.run(["sh", "-c", "kiln run -- grep -r a . >o"]).returncode == 2


@not_sanitized
def test_a_hit_gives_names_in_the_order_in_which_the_step_did(w):
    script = "echo >t; rm old; mkdir d; echo >z; mv t m; echo >d/late; echo >a"
    for _ in range(2):
        shell(w, "rm -rf d z m a; : >old")
        tracer = "strace -fo ../trace -e trace=/^rename" if w.counts() else ""
        shell(w, f"{tracer} kiln run --env PATH -- sh -c '{script}'")
    names = re.findall(r'"([a-z]+)"', (w.root / "trace").read_text())
    assert names == ["old", "d", "z", "m", "a"] and w.counts() == {"miss": 1, "hit": 1}


def test_an_offset_in_a_file_is_not_replayed_at_another(w):
    step = "kiln run -- perl -e 'print tell STDOUT'"
    assert (
        shell(w, f"for h in '' a bb; do {{ printf \"$h\"; {step}; }} >o; cat o; done") == "0a1bb2"
    )


@pytest.mark.parametrize("command", ["tar cf - .", "grep -rh . .", "sh -c 'cat *'"])
def test_a_step_can_tell_its_own_stdout_among_its_inputs(w, command):
    script = f"rm -rf d; mkdir d; cd d; seq 9999 >a; KILN {command} >z; echo $?; wc -c <z"
    assert shell(w, script.replace("KILN", "kiln run --")) == shell(w, script.replace("KILN", ""))


@pytest.mark.parametrize("redirection", ["2>o", ">o 2>&1"])
def test_a_log_can_be_synced(w, redirection):
    shell(w, f"kiln run -- python3 -c 'import os; os.fsync(os.dup(2))' {redirection}")


@pytest.mark.parametrize("command", ["python3 -Bc 'print(1)'", "perl -e 'print 1'", "llvm-ar -h"])
@pytest.mark.parametrize("redirection", [">o", ">o 2>&1"])
def test_a_question_that_a_runtime_always_asks_costs_no_hit(w, command, redirection):
    shell(w, f"for i in 1 2; do kiln run -- {command} {redirection}; done")
    assert w.counts() == {"miss": 1, "hit": 1}


@pytest.mark.parametrize("call, text", [("fsync(1)", "_abcd"), ("lseek(1, 2, 0)", "_acd")])
def test_a_step_that_needs_a_file_for_stdout_gets_it(w, call, text):
    script = f"import os; os.write(1, b'ab'); os.{call}; os.write(1, b'cd')"
    shell(w, f'{{ printf _; kiln run -- python3 -c "{script}"; }} >o')
    assert (w / "o").read_text() == text


EPOLL = (
    "import os, select; e = select.epoll(); e.register(2, 1); e.poll(); os.write(1, os.read(2, 9))"
)


@pytest.mark.parametrize("words", [["sh", "-c", "read a <&2; echo $a"], ["python3", "-c", EPOLL]])
def test_a_pager_gets_its_keys(w, words):
    ours, theirs = pty.openpty()
    os.write(ours, b"q\n")
    assert w.must(["kiln", "run", "--", *words], stderr=theirs).stdout == b"q\n"


def test_a_file_that_cannot_be_executed_fails_as_it_does_bare(w, steps):
    w.write("gcc", "echo no interpreter").chmod(0o755)
    steps.check(["python3", "-c", "import os; os.execv('./gcc', ['gcc'])"], "failed")
