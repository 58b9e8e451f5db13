"""kiln-probe, judged by the log that it writes."""

import functools
import os
import signal
import struct
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from harness import NOBODY, RUNFILES, TIMEOUT, needs_root
from machine import require, requires, rust_bin, skip_for_lack_of
from trace_harness import Tracer

SOURCES = RUNFILES / "integration_tests/testdata/probe"
HEADER = struct.Struct("<8s72sQII")
RECORD = struct.Struct("<QQIIQ")
ENTER, EXIT, UNWOUND, END = range(4)
PROBE = "kiln-probe -o log"
WORK = "work( " + "pair( leaf( ) leaf( ) ) " * 100 + ")"

pytestmark = requires("x86-64")


class Log:
    """Reads a log, and checks that each thread's calls nest and that its time never goes back."""

    def __init__(self, path, symbols=None):
        data = path.read_bytes()
        magic, build_id, self.inode, self.function_count, size = HEADER.unpack_from(data)
        assert magic == b"KILNPRB\1"
        self.build_id = build_id.rstrip(b"\0").decode()
        self.binary = Path(os.fsdecode(data[HEADER.size :][:size]))
        *records, (_, self.lost, _, _, kind) = RECORD.iter_unpack(data[HEADER.size + size :])
        assert kind == END
        names = names_in(symbols or self.binary)
        self.calls, self.unwound = Counter(), Counter()
        self.record_count = len(records)
        words, stacks, times = defaultdict(list), defaultdict(list), defaultdict(int)
        for time, address, *ids, kind in records:
            thread, name = tuple(ids), names[address]
            assert time >= times[thread]
            times[thread] = time
            if kind == ENTER:
                stacks[thread].append(name)
                self.calls[name] += 1
            else:
                assert stacks[thread].pop() == name
            if kind == UNWOUND:
                self.unwound[name] += 1
            words[thread].append({ENTER: f"{name}(", EXIT: ")", UNWOUND: "!"}[kind])
        # By (pid, tid), such as "f( g( ) h( ! )", where h was unwound.
        self.threads = {thread: " ".join(parts) for thread, parts in words.items()}

    @property
    def text(self):
        (text,) = self.threads.values()
        return text


def names_in(binary):
    listing = subprocess.check_output(["nm", "-C", "--defined-only", binary], text=True)
    rows = (line.split(" ", 2) for line in reversed(listing.splitlines()))
    return {int(address, 16): name.split("(")[0].removeprefix("void ") for address, _, name in rows}


@pytest.fixture(scope="session")
def build(bin_dir):
    """Compiles each program once, to where any user can run it."""

    @functools.cache
    def build(compiler, source="calls.c"):
        program = bin_dir / f"probed{build.cache_info().currsize}"
        subprocess.run([*compiler.split(), SOURCES / source, "-o", program], check=True)
        return program

    return build


@pytest.fixture(scope="session")
def calls(build):
    return build("gcc -O0 -pie")


@pytest.fixture(scope="session")
def bpf():
    require("uprobes", "Linux 6.6")


@pytest.fixture
def trace(w, bpf):
    def trace(command, flags="", symbols=None, **options):
        """The command does what it does bare."""
        bare = w.run(str(command), **options)
        done = w.run(f"{PROBE} {flags} -- {command}", **options)
        lines = done.stderr.splitlines(keepends=True)
        ours = [line for line in lines if line.startswith(b"kiln-probe: ")]
        stderr = b"".join(line for line in lines if line not in ours)
        status = bare.returncode if bare.returncode >= 0 else 128 - bare.returncode
        assert (done.returncode, done.stdout, stderr) == (status, bare.stdout, bare.stderr), ours
        log = Log(w / "log", symbols)
        log.status, log.messages = status, b"".join(ours).decode()
        return log

    return trace


@pytest.fixture
def start(w):
    started = []

    def start(command, **options):
        started.append(w.start(command, stdin=subprocess.PIPE, bufsize=0, **options))
        return started[-1]

    yield start
    for process in started:
        process.stdin.close()
        process.kill()
        process.wait()


def ready(server):
    assert server.stdout.readline() == b"ready\n"
    return server


def ask(server):
    server.stdin.write(b"\n")
    ready(server)


def failure(w, arguments, status=125):
    done = w.run(f"kiln-probe {arguments}")
    assert (done.returncode, done.stdout) == (status, b""), done.stderr
    assert done.stderr.startswith(b"kiln-probe: ")
    return done.stderr.decode()


@pytest.mark.parametrize("level", ["-O0", "-O2"])
@pytest.mark.parametrize("layout", ["-pie", "-fno-pie -no-pie"])
def test_calls_are_counted_and_nested(trace, build, cc, level, layout):
    program = build(f"{cc} {level} {layout}")
    log = trace(program)
    once = dict.fromkeys(["pair", "tail", "tail_by_pointer", "pick", "mostly"], 7)
    assert log.calls == {"main": 1, "leaf": 28, "complain": 1, **once}
    assert (log.status, log.messages, log.lost, log.unwound) == (3, "", 0, {})
    after_tail = ") leaf( )" if level == "-O2" else "leaf( ) )"
    for part in ["pair( leaf( ) leaf( ) )", f"tail( {after_tail}", f"pointer( {after_tail}"]:
        assert log.text.count(part) == 7
    assert "mostly( complain( ) )" in log.text
    assert log.record_count == 2 * log.calls.total()
    assert (log.binary, log.inode) == (program, program.stat().st_ino)
    assert f"ID: {log.build_id}\n" in subprocess.check_output(["readelf", "-n", program], text=True)


def test_recursion_has_no_limit(trace, build, cc):
    log = trace(f"{build(f'{cc} -O2 -pie')} deep 10000")
    assert log.text == "main( " + "descend( " * 10000 + ") " * 10000 + ")"


def test_threads_have_their_own_stacks(trace, calls):
    log = trace(f"{calls} threads")
    assert Counter(log.threads.values()) == {"main( in_threads( ) )": 1, WORK: 4}
    assert len({pid for pid, _ in log.threads}) == 1


def test_forks_are_followed_without_the_calls_that_they_inherit(trace, calls):
    log = trace(f"{calls} fork")
    assert Counter(log.threads.values()) == {f"main( in_processes( {WORK} ) )": 1, WORK: 3}
    assert all(pid == tid for pid, tid in log.threads)


def test_longjmp_and_exec_unwind(trace, calls):
    assert trace(f"{calls} longjmp 2").text == "main( jump_out( jump_out( ! ! leaf( ) )"
    assert trace(f"{calls} exec").text == "main( ! main( leaf( ) )"


@pytest.mark.parametrize("compiler", ["g++ -O0", "g++ -O2 -fno-ipa-cp", "clang++ -O2"])
def test_exceptions_pass_through(trace, build, compiler):
    log = trace(build(compiler, "throws.cc"), "--function 'shop::*'")
    thrown = "shop::fail<int>( " * 100 + "! " * 100
    attempt = f"shop::attempt( shop::guarded( {thrown}shop::Guard::~Guard( ) ! )"
    assert log.text == " ".join([attempt] * 3)


def test_panics_pass_through(trace, build):
    program = build(f"{rust_bin()}/rustc --edition 2021 -O", "panics.rs")
    log = trace(program, "--function panics::fail --function panics::attempt")
    caught = "panics::attempt( " + "panics::fail( " * 100 + "! " * 100 + ")"
    assert (log.status, log.text) == (101, f"{caught} panics::fail( panics::fail(")
    assert trace(program).calls["panics::fail"] == 102


@requires("AVX")
def test_odd_functions_are_probed_or_left_alone(trace, build):
    log = trace(build("gcc", "shapes.S"))
    assert log.status == 0
    assert log.text == (
        "main( lone( ) only_jumps( ) lone( ) jumps_if_less( ) lone( ) jumps_if_less( ) "
        "starts_with_branch( ) starts_with_branch( ) lone( ) jumps_to_register( ) lone( ) "
        "jumps_within( lone( ) ) leaf_loop( ) calling_loop( lone( ) lone( ) ) starts_locked( ) "
        "starts_with_vex( ) split( lone( ) ) lone( ) )"
    )
    assert log.function_count == 12
    assert "skipped 5 of 17 functions" in log.messages


@pytest.mark.parametrize("glob", ["_ZN4shop4failIi*", "void shop::fail<int>(int)", "shop::fail"])
def test_a_glob_matches_any_form_of_a_name(trace, build, glob):
    log = trace(build("g++ -O0", "throws.cc"), f"--function '{glob}'")
    assert (log.calls, log.function_count) == ({"shop::fail<int>": 300}, 1)


def test_a_glob_without_a_match_keeps_the_command_from_running(w, calls):
    message = failure(w, f"-o log --function leaf --function 'lief*' -- {calls}")
    assert 'matches "lief*"' in message
    assert not (w / "log").exists()


def test_an_indirect_function_is_refused_since_its_symbol_is_only_its_chooser(w):
    w.write(
        "i.c",
        "static int plain(void) { return 0; } static void *choose(void) { return plain; }",
        'int best(void) __attribute__((ifunc("choose"))); int main() { return best(); }',
    )
    w.must("gcc i.c -o i")
    assert "is an indirect function" in failure(w, "-o log --function best -- ./i")


def test_a_stripped_program_takes_its_debug_file(w, trace, build):
    program = build("gcc -O0 -g")
    w.must(f"objcopy --only-keep-debug {program} p.debug")
    w.must(f"objcopy --strip-all --add-gnu-debuglink=p.debug {program} p")
    assert trace("./p many 2", symbols=program).text == "main( leaf( ) leaf( ) )"
    (w / "p.debug").unlink()
    assert "no symbols" in failure(w, "-o log -- ./p")


def test_a_library_is_probed_under_a_script(w, trace):
    w.write("l.c", "int twice(int n) { return 2 * n; }")
    w.write("m.c", "int twice(int); int main(void) { return twice(twice(1)); }")
    w.must("gcc -O2 -shared -fPIC l.c -o libl.so")
    w.must("gcc m.c -L. -ll -o m")
    w.must("strip libl.so -o stripped.so")
    (w / "libl.so").rename(w / "full.so")
    w.link("libl.so", "stripped.so")
    w.script("run", "export LD_LIBRARY_PATH=.", "./m", "./m")
    log = trace("./run", "--binary libl.so", symbols=w / "full.so")
    assert list(log.threads.values()) == ["twice( ) twice( )"] * 2
    assert (log.status, log.binary) == (4, w / "stripped.so")
    assert "--binary" in failure(w, "-o log -- ./run")


@pytest.mark.parametrize("setup", ["", "--ignore-signal=INT,CHLD --block-signal=TERM"])
def test_the_command_inherits_nothing_of_ours(w, bpf, calls, setup):
    for command in ["grep -E 'Sig(Blk|Ign)' /proc/self/status", "ls /proc/self/fd"]:
        through = w.must(f"env {setup} {PROBE} --binary {calls} -- {command}")
        assert through.stdout == w.must(f"env {setup} {command}").stdout


def test_input_and_a_fatal_signal_pass_through(trace, calls):
    log = trace("sh -c 'cat; kill -USR1 $$'", f"--binary {calls}", input=b"words")
    assert log.status == 128 + signal.SIGUSR1


@pytest.mark.parametrize(
    "send, number",
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGINT), (os.kill, signal.SIGTERM)],
)
def test_a_signal_ends_the_command_and_the_log_is_whole(w, bpf, start, calls, send, number):
    command = f"env --default-signal {PROBE} -- {calls} serve"
    probe = ready(start(command, start_new_session=True))
    ask(probe)
    send(probe.pid, number)
    assert probe.wait(TIMEOUT) == 128 + number
    assert Log(w / "log").calls["leaf"] == 800


def test_an_unrelated_process_is_not_traced(w, bpf, start, calls):
    earlier = ready(start(f"{calls} serve"))
    probe = ready(start(f"{PROBE} -- {calls} serve"))
    ask(earlier)
    w.must(f"{calls} fork")
    # A second tracer must not take the breakpoints of the first for code.
    assert w.must(f"kiln-probe -o second -- {calls} many 5").stderr == b""
    ask(probe)
    probe.stdin.close()
    assert probe.wait(TIMEOUT) == 0
    assert Log(w / "log").calls["leaf"] == 800
    assert Log(w / "second").calls == {"main": 1, "leaf": 5}


@pytest.mark.parametrize(
    "ending, flags",
    [("exit", ""), ("SIGINT", ""), ("SIGTERM", "--single-links --function leaf")],
)
def test_attaching_sees_all_threads_of_one_process(w, bpf, start, calls, ending, flags):
    server, unrelated = ready(start(f"{calls} serve")), ready(start(f"{calls} serve"))
    ask(server)
    probe = start(f"{PROBE} --pid {server.pid} {flags}")
    assert b"attached" in probe.stderr.readline()
    ask(server)
    ask(unrelated)
    server.stdin.close() if ending == "exit" else probe.send_signal(signal.Signals[ending])
    assert probe.wait(TIMEOUT) == 0
    log = Log(w / "log")
    assert (log.calls["leaf"], log.unwound, log.lost, log.binary) == (800, {}, 0, calls)
    assert {pid for pid, _ in log.threads} == {server.pid}
    if ending != "exit":
        ask(server)


def test_attaching_ends_after_the_duration(w, bpf, start, calls):
    server = ready(start(f"{calls} serve"))
    w.must(f"{PROBE} --pid {server.pid} --duration-secs 1")
    assert Log(w / "log").calls == {}
    ask(server)


def test_lost_events_are_counted(w, bpf, calls):
    # With its reader stopped, the buffer is sure to fill.
    w.script("run", "kill -STOP $PPID", f"{calls} many 5000", "kill -CONT $PPID")
    done = w.must(f"{PROBE} --binary {calls} --buffer-size 4K -- ./run")
    log = Log(w / "log")
    assert log.lost > 0 and log.record_count > 0
    assert log.record_count - log.unwound.total() + log.lost == 2 * 5001
    assert f"lost {log.lost} events".encode() in done.stderr


def test_a_log_that_fails_does_not_stop_the_command(w, bpf, calls):
    script = f"{calls} many 1000; echo finished"
    done = w.run(f"prlimit --fsize=1000 {PROBE} --binary {calls} -- sh -c '{script}'")
    assert (done.returncode, done.stdout) == (125, b"finished\n")
    assert b"write log: File too large" in done.stderr


def test_single_links_give_the_same_log(trace, build, calls):
    log = trace(f"{calls} fork", "--single-links --function pair --function leaf")
    assert list(log.threads.values()) == [WORK[len("work( ") : -len(" )")]] * 4
    log = trace(build("gcc", "shapes.S"), "--single-links --function refused --function leaf_loop")
    assert (log.text, log.function_count) == ("leaf_loop( )", 1)


def test_single_links_have_a_limit(w, bpf):
    w.write("p.c", *(f"void f{i}(void) {{}}" for i in range(100)), "int main(void) {}")
    w.must("gcc p.c -o p")
    assert "the limit is 200" in failure(w, "-o log --single-links -- ./p")


@needs_root
def test_ids_are_those_of_our_namespace(w, bpf, calls):
    unshare = "unshare --pid --fork --mount-proc"
    require("pid namespaces")
    done = w.must(f"{unshare} {PROBE} --binary {calls} -- sh -c 'echo $$; exec {calls} many 1'")
    assert Log(w / "log").threads == {(int(done.stdout),) * 2: "main( leaf( ) )"}
    w.must(f"{unshare} {PROBE} --binary {calls} -- {unshare} {calls} many 1")
    assert Log(w / "log").text == "main( leaf( ) )"


def test_without_the_privilege_it_names_it(w, calls):
    if os.geteuid() == 0:
        w.become_nobody()
    message = failure(w, f"-o log -- {calls}")
    assert all(word in message for word in ["root", "CAP_BPF and CAP_PERFMON", "CAP_SYS_ADMIN"])


@needs_root
@pytest.mark.parametrize(
    "capabilities, lacking",
    [("+bpf,+perfmon", None), ("+sys_admin", None), ("+bpf", "PERFMON"), ("+perfmon", "BPF")],
)
def test_the_capabilities_that_it_names_suffice(w, bpf, calls, capabilities, lacking):
    w.dir.chmod(0o777)
    user = f"setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups"
    grant = f"--inh-caps {capabilities} --ambient-caps {capabilities}"
    if w.run(f"{user} {grant} true").returncode:
        skip_for_lack_of(f"the capabilities {capabilities}")
    done = w.run(f"{user} {grant} {PROBE} -- {calls} many 1")
    if lacking:
        assert done.returncode == 125 and f"without CAP_{lacking}".encode() in done.stderr
    else:
        assert (done.returncode, done.stderr) == (0, b"")
        assert Log(w / "log").text == "main( leaf( ) )"


def test_mistakes_have_the_statuses_of_a_shell(w, calls):
    w.write("plain")
    assert "No such file" in failure(w, "-o log -- no-such-command", 127)
    assert "Permission denied" in failure(w, "-o log -- ./plain", 126)
    assert "with -o" in failure(w, f"-- {calls}")
    assert "either" in failure(w, "-o log")
    assert "either" in failure(w, f"-o log --pid {os.getpid()} -- {calls}")
    assert "only with --pid" in failure(w, f"-o log --duration-secs 1 -- {calls}")
    assert "at most" in failure(w, f"-o log --buffer-size 2G -- {calls}")
    assert "unknown flag" in failure(w, "--what")
    assert "No such process" in failure(w, "-o log --pid 2000000000")
    assert "overwrite" in failure(w, f"-o {calls} -- {calls}")
    assert b"--pid 4242" in w.must("kiln-probe --help").stdout
    assert w.must("kiln-probe --version").stdout.startswith(b"kiln-probe ")


def test_kiln_trace_record_stores_the_calls_with_their_names(w, bpf):
    t = Tracer(w)
    t.build("shop", "g++ -O2 -g -pthread shop.cc")
    run, output = t.record("--via ebpf --function 'shop::*' -- ./shop")
    calls = t.calls(run, "path")
    assert (output, run["lost_count"], run["unwound_call_count"]) == (b"sold\n", 0, 200)
    assert calls["shop::refuse"] == calls["shop::attempt"] == calls["shop::Bag::operator<"] == 200
    assert "main" not in calls and run["thread_count"] == 2
    assert t.top(run)["shop::order(int)"]["file"] == str(w / "shop.cc")
    assert "kiln-probe recorded nothing" in t.error("record --function absent -- ./shop")


def test_kiln_trace_record_attaches_and_a_cut_off_log_gives_what_it_holds(w, bpf):
    t = Tracer(w)
    w.write("tick.c", "void tick(void) { usleep(1000); }", "int main(void) { for (;;) tick(); }")
    w.must("gcc -w tick.c -o tick")
    process = w.start("./tick")
    try:
        run, _ = t.record(f"--function tick --pid {process.pid} --duration-secs 1")
    finally:
        process.kill(), process.communicate()
    assert t.json(f"top {run['id']}")["threads"] == [process.pid] and t.calls(run)["tick"] > 0
    w.must(f"{PROBE} --function descend -- ./{t.build('shop', 'gcc -pthread shop.c till.c')}")
    run = t.take_bytes((w / "log").read_bytes()[: -RECORD.size * 101 - 1])
    assert run["total_events"] == 299 and "is cut off" in run["warnings"][0]
