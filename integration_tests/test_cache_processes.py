"""Under the launcher a tool is the process that it would be bare: signals, status, descriptors."""

import os
import pty
import select
import shutil
import signal
import subprocess

import pytest
from harness import ENDLESS_SOURCE, TIMEOUT, needs_root, process_state, processes_in, wait_for
from machine import require


def start_endless_compile(w, command="gcc", **options):
    w.write("m.c", ENDLESS_SOURCE)
    process = w.start(f"kiln-cc {command} -c m.c", **options)
    return process, pid_of(w, "cc1" if command == "gcc" else command)


def pid_of(w, name):
    found = wait_for(lambda: [p for p, n in processes_in(w.dir).items() if n == name], name)
    return found[0]


def assert_all_ended_and_nothing_stored(w):
    wait_for(lambda: not processes_in(w.dir), "every process of the compile to end")
    assert not (w / "m.o").exists()
    assert w.stats()["size_bytes"] == 0


def test_ctrl_c_on_a_terminal(w, cc):
    keyboard, terminal = pty.openpty()

    def take_terminal():
        os.close(os.open(os.ttyname(terminal), os.O_RDWR))

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process, _ = start_endless_compile(
        w, cc, start_new_session=True, preexec_fn=take_terminal, **streams
    )
    os.write(keyboard, b"\x03")
    assert process.wait(TIMEOUT) == -signal.SIGINT
    assert_all_ended_and_nothing_stored(w)
    assert w.counts() == {"interrupted": 1}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_a_signal_ends_the_tool(w, number, kill):
    process, _ = start_endless_compile(w, "clang", start_new_session=True)
    kill(process.pid, number)
    assert process.wait(TIMEOUT) == -number
    assert_all_ended_and_nothing_stored(w)


def test_an_interrupted_tool_that_succeeds_is_not_stored(w):
    w.write("m.c", "int x;")
    w.script("cc", "trap 'go=1' INT", "echo ready", 'until [ "$go" ]; do :; done; gcc "$@"')
    process = w.start("kiln-cc ./cc -c m.c")
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait(TIMEOUT) == 0
    assert w.counts() == {"interrupted": 1}


def test_job_control_stops_and_resumes_the_compiler(w):
    process, compiler = start_endless_compile(w, process_group=0)
    try:
        os.killpg(process.pid, signal.SIGTSTP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        wait_for(lambda: process_state(compiler) in "tT", "the compiler to stop")
        os.killpg(process.pid, signal.SIGCONT)
        wait_for(lambda: process_state(compiler) == "R", "the compiler to resume")
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_a_tool_that_is_showered_with_signals(w):
    """No observed call may fail with EINTR: the tool would take an existing file for missing."""
    w.write(
        "shower.c",
        "#include <signal.h>\n#include <stdio.h>\n#include <sys/time.h>\n#include <unistd.h>",
        "static volatile int signals; static void count(int number) { signals++; }",
        "int main(int argc, char **argv) {",
        "  sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count}, NULL);",
        '  puts("ready"); fflush(stdout);',
        "  for (int i = 0; i < 3000 || signals < 1000; i++)",
        '    if (access("m.c", R_OK) != 0 || access("absent", R_OK) == 0) return 9;',
        "  signal(SIGUSR1, SIG_IGN);",
        '  argv[0] = "gcc"; return execvp("gcc", argv);',
        "}",
    )
    w.must("gcc shower.c -o shower")
    w.write("m.c", "#include <stdio.h>", "int x;")
    right = w.effect("gcc -c m.c").files["m.o"][-1]
    process = w.start("kiln-cc ./shower -c m.c", start_new_session=True)
    assert process.stdout.readline() == b"ready\n"
    for sent in range(5_000_000):
        if process.poll() is not None:
            break
        (os.kill, os.killpg)[sent % 2](process.pid, signal.SIGUSR1)
    assert process.wait(TIMEOUT) == 0
    assert (w / "m.o").read_bytes() == right
    (w / "m.o").unlink()
    w.must("kiln-cc ./shower -c m.c")
    assert (w / "m.o").read_bytes() == right
    assert w.counts() == {"miss": 1, "hit": 1}


@pytest.mark.parametrize("ending, status", [("exit 42", 42), ("kill -SEGV $$", -signal.SIGSEGV)])
def test_the_tools_ending_is_the_launchers(w, ending, status):
    w.script("cc", "ulimit -c 0", ending)
    assert w.uncached("./cc -c m.c", "failed").status == status


def test_the_tool_inherits_what_it_would_bare(w):
    w.write("m.c", "int x;")
    w.script("cc", "ls /proc/self/fd; env; grep -E '^Sig(Blk|Ign)' /proc/self/status; ulimit -a")

    def unusual_signals():
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])

    assert b"SigIgn" in w.same_as_bare("./cc -c m.c", preexec_fn=unusual_signals).stdout
    w.zero()
    w.cached("clang -c m.c", preexec_fn=unusual_signals)


@pytest.mark.parametrize("fd", [0, 1, 2])
def test_a_closed_standard_stream(w, fd):
    w.write("m.c", "int x;")
    for _ in range(2):
        assert w.same_as_bare("gcc -c m.c", preexec_fn=lambda: os.close(fd)).status == 0


def test_a_reader_that_has_gone(w):
    w.script("cc", "while :; do echo more; done")
    reader, writer = os.pipe()
    os.close(reader)
    assert w.check("./cc -c m.c", "standard_stream", stdout=writer).status == -signal.SIGPIPE
    os.close(writer)


@pytest.mark.parametrize("size", [100_000, 10_000_000], ids=["tool exits", "tool waits"])
def test_a_stalled_reader_does_not_delay_a_signal(w, size):
    w.script("cc", f"exec head -c {size} /dev/zero")
    process = w.start("kiln-cc ./cc -c m.c")
    wait_for(lambda: select.select([process.stdout], [], [], 0)[0])
    if size == 100_000:
        wait_for(lambda: "head" not in processes_in(w.dir).values())
    process.terminate()
    assert process.wait(TIMEOUT) == -signal.SIGTERM


def test_a_descendant_outlives_the_launcher(w):
    w.write("m.c", "int x;")
    os.mkfifo(w / "go")
    w.script("cc", "(read -r line <go; cat m.c >late; echo late text) &", 'exec gcc "$@"')
    process = w.start("kiln-cc ./cc -c m.c")
    assert process.wait(TIMEOUT) == 0
    w.write("go", "now")
    assert process.communicate(timeout=TIMEOUT) == (b"late text\n", b"")
    assert (w / "late").read_text() == "int x;\n"
    wait_for(lambda: not processes_in(w.dir), "the observer to leave")
    assert sum(w.counts().values()) == 1 and w.stats()["command_count"] == 0


def test_a_killed_observer_does_not_fail_the_compile(w):
    w.write("m.c", "int x;")
    w.script(
        "cc",
        "observer=$(sed -n 's/^TracerPid:\t//p' /proc/$$/status)",
        '[ "$observer" = 0 ] || { kill -KILL "$observer"; while :; do :; done; }',
        'exec gcc "$@"',
    )
    done = w.must("kiln-cc ./cc -c m.c")
    assert (w / "m.o").exists() and b"cannot be observed" in done.stderr


@pytest.mark.parametrize("command", ["strace -f -o /dev/null kiln-cc gcc", "kiln-cc ./traced"])
def test_another_tracer(w, command):
    w.write("m.c", "int x;")
    w.script("traced", 'exec strace -f -o /dev/null gcc "$@"')
    # LeakSanitizer and ptrace exclude each other.
    runs = [w.must(f"{command} -c m.c", env={"ASAN_OPTIONS": "detect_leaks=0"}) for _ in range(2)]
    assert (w / "m.o").read_bytes() == w.effect("gcc -c m.c").files["m.o"][-1]
    assert [run.stderr.count(b"cannot be observed") for run in runs] == [1, 0]
    assert w.counts() == {"cannot_observe": 2}


def test_a_kernel_that_refuses_the_filter(w):
    w.write(
        "refuse.c",
        "#include <errno.h>\n#include <linux/filter.h>\n#include <linux/seccomp.h>",
        "#include <sys/prctl.h>\n#include <sys/syscall.h>\n#include <unistd.h>",
        "int main(int argc, char **argv) {",
        "  struct sock_filter code[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),",
        "    BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_seccomp, 0, 1),",
        "    BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EINVAL), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};",
        "  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||",
        "    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) ||",
        "    execvp(argv[1], argv + 1);",
        "}",
    )
    w.must("gcc refuse.c -o refuse")
    for name in (b"first", b"second"):
        w.write("m.c", f"int {name.decode()};")
        w.must("./refuse kiln-cc gcc -c m.c")
        assert name in (w / "m.o").read_bytes()
    assert w.counts() == {"cannot_observe": 2}


@needs_root
def test_a_wrapper_that_needs_to_be_setuid(w):
    w.write("m.c", "int x;")
    w.write(
        "wrap.c",
        "#include <unistd.h>",
        'int main(int n, char **v) { return geteuid() || execv("/usr/bin/clang", v); }',
    )
    w.become_nobody()
    subprocess.run(["gcc", w / "wrap.c", "-o", w / "clang"], check=True)
    (w / "clang").chmod(0o4755)
    require("setuid programs in /tmp")
    w.must("kiln-cc ./clang -c m.c")
    assert (w / "m.o").exists()


@needs_root
def test_a_script_gets_what_a_setuid_program_gives_and_prints_once(w):
    w.write("m.c", "int v = V;")
    w.script("cc", "echo early; echo early >&2", 'exec gcc -DV=$(./id -u) "$@"')
    w.become_nobody()
    shutil.copy("/usr/bin/id", w / "id")
    (w / "id").chmod(0o4755)
    require("setuid programs in /tmp")
    through, bare = w.effect("kiln-cc ./cc -c m.c"), w.effect("./cc -c m.c")
    assert (through.status, through.stdout, through.files) == (0, b"early\n", bare.files)
    assert through.stderr.count(b"early") == 1 and w.counts() == {"cannot_observe": 1}


def test_links_named_after_tools(w, cc):
    w.write("m.c", "int x;")
    right = w.effect(f"{cc} -c m.c").files["m.o"]
    for directory in ("first", "second"):
        w.link(f"{directory}/{cc}", w.bin / "kiln-cc")
    w.env["PATH"] = f"{w.dir}/first:{w.dir}/second:{w.env['PATH']}"
    for command in (cc, f"{w.dir}/second/{cc}", f"kiln-cc {cc}", f"kiln-cc kiln-cc {cc}"):
        assert w.effect(f"{command} -c m.c").files["m.o"] == right
    assert w.counts() == {"miss": 1, "hit": 3}


def test_another_caches_links_on_path(w):
    """Such a cache runs the first tool on PATH that is not itself, which may be Kiln again."""
    w.write("m.c", "int x;")
    w.script("ccache", f'exec {w.dir}/ours/gcc "$@"')
    w.link("theirs/gcc", "../ccache")
    w.link("ours/gcc", w.bin / "kiln-cc")
    for first, second in (("ours", "theirs"), ("theirs", "ours")):
        path = f"{w.dir}/{first}:{w.dir}/{second}:{w.env['PATH']}"
        for command in ("gcc", "kiln-cc gcc"):
            assert "m.o" in w.effect(f"{command} -c m.c", env={"PATH": path}).files
    assert w.counts() == {"miss": 1, "hit": 3}


def test_tools_that_cannot_run(w):
    done = w.run("kiln-cc no-such-gcc -c m.c")
    assert (done.returncode, done.stderr) == (127, b"kiln-cc: no-such-gcc: command not found\n")
    w.write("cc", "not executable")
    done = w.run("kiln-cc ./cc -c m.c")
    assert (done.returncode, done.stderr) == (126, b"kiln-cc: ./cc: Permission denied\n")


def test_a_script_without_an_interpreter_line(w):
    w.write("m.c", "int x;")
    w.write("cc", 'exec gcc "$@"').chmod(0o755)
    for _ in range(2):
        assert "m.o" in w.effect("kiln-cc ./cc -c m.c").files
    assert w.counts() == {"miss": 1, "hit": 1}


def test_programs_keep_their_cores_under_a_library_path(w):
    w.write("m.c", "int m;")
    w.write(
        "cores.c",
        "#define _GNU_SOURCE\n#include <sched.h>\n#include <stdio.h>",
        "__attribute__((constructor)) static void early(void) {",
        "    cpu_set_t cores; sched_getaffinity(0, sizeof(cores), &cores);",
        '    printf("%d\\n", CPU_COUNT(&cores)); }',
    )
    w.write("main.c", "int main(void) { return 0; }")
    w.must("gcc -shared -fPIC cores.c -o libcores.so")
    w.must("gcc main.c -Wl,--no-as-needed -L. -lcores -o cores")
    w.script("cc", "./cores & ./cores; wait", 'exec gcc "$@"')
    effect = w.check("./cc -c m.c", "miss", env={"LD_LIBRARY_PATH": str(w.dir)})
    assert effect.stdout.split() == [str(len(os.sched_getaffinity(0))).encode()] * 2
