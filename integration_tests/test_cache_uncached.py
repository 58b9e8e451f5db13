"""What the cache cannot account for runs as it does bare, and is counted under its reason."""

import contextlib
import os
import signal
import socket

import pytest
from harness import TIMEOUT, wait_for


@pytest.mark.parametrize(
    "command, reason",
    [
        ("ar t m.c", "no_source"),
        ("clang -fmodules -c m.c", "implicit_modules"),
        ("gcc -c m.c -o -", "standard_stream"),
        ("gcc -c m.c -MD -MF /dev/stdout", "standard_stream"),
        ("gcc -c m.c -o m.c/m.o", "failed"),
        ("sh -c 'echo out; echo err >&2; exit 7'", "unsupported_tool"),
        ("wc -c m.c", "unsupported_tool"),
    ],
)
def test_commands(w, command, reason):
    w.write("m.c", "int main(void) { return 0; }")
    w.uncached(command, reason)


def test_standard_input(w, cc):
    for value, outcome in ((b"1", "miss"), (b"2", "miss"), (b"1", "hit")):
        w.check(f"{cc} -x c -c - -o m.o", outcome, input=b"int v = " + value + b";")
    w.write("m.c", '#include "/dev/stdin"')
    w.check("gcc -c m.c", "special_file", input=b"int x;")
    w.write("m.c", "int v = V;")
    w.script("cc", "read -r value", f'exec {cc} -DV=$value "$@"')
    for value in (b"1\n", b"2\n"):
        w.check("./cc -c m.c", "standard_stream", input=value)


@pytest.mark.parametrize("stream", ["/dev/stdout", "/proc/self/fd/1"])
def test_a_tool_finds_the_real_stream_behind_a_link(w, stream):
    w.write("m.c", "int x;")
    w.link("out", stream)
    # Opening a file again empties it, where a pipe would keep the first line.
    for launcher in ("kiln-cc", ""):
        w.must(["sh", "-c", f"(echo first; {launcher} gcc -c m.c -MMD -MF out) >log"])
        assert (w / "log").read_text() == "m.o: m.c\n"


def test_an_inherited_descriptor_counts_only_if_it_is_used(w):
    w.write("m.c", "int x;")
    with open(w.root / "log", "w") as log:
        w.cached("gcc -c m.c", pass_fds=[log.fileno()])
        w.script("cc", f"echo ran >&{log.fileno()}", 'exec gcc "$@"', shell="/bin/bash")
        w.uncached("./cc -c m.c", "standard_stream", pass_fds=[log.fileno()])
    assert (w.root / "log").read_text() == "ran\n" * 4


@pytest.mark.parametrize(
    "source, flags",
    [
        ("int n = sizeof __TIME__;", ""),
        ("int n = sizeof __DATE__;", ""),
        ("char *s = __TIMESTAMP__;", ""),
        ('#include "time.h"', ""),
        ("int n = sizeof NOW;", "-DNOW=__TIME__"),
        ("#define PASTE(a, b) a##b\nint n = sizeof PASTE(__TI, ME__);", ""),
        ("int n = sizeof __TI\\\nME__;", ""),
        ('#pragma GCC dependency "other"', ""),
    ],
)
def test_time_macros(w, cc, source, flags):
    w.write("time.h", "int n = sizeof __TIME__;")
    w.write("other")
    w.write("m.c", source)
    w.uncached(f"{cc} {flags} -c m.c", "time_macros")


@pytest.mark.parametrize(
    "env", [{"TZ": "UTC0", "TZDIR": "/zones"}, {"TZ": ":/zones/here"}, {"TZ": ":"}]
)
def test_a_pasted_time_macro_with_time_zones_elsewhere(w, cc, env):
    w.write("m.c", "#define PASTE(a, b) a##b", "int n = sizeof PASTE(__TI, ME__);")
    w.uncached(f"{cc} -c m.c", "time_macros", env=env)


@pytest.mark.parametrize(
    "line, reason",
    [
        ("echo ran >>log", "side_effect"),
        ("mkdir made", "side_effect"),
        ("ln -s m.c made", "side_effect"),
        ("rm victim", "side_effect"),
        ("mv victim moved", "side_effect"),
        ("chmod 600 victim", "side_effect"),
        ("text=$(cat victim); echo more $text >victim", "side_effect"),
        ("touch -r victim made", "side_effect"),
        ("cat /proc/sys/kernel/hostname >/dev/null", "special_file"),
        ("cat /proc/uptime >/dev/null", "special_file"),
        ("date >/dev/null", "time_macros"),
        ("exec clang -fmodules $*", "implicit_modules"),
    ],
)
def test_what_a_script_does_on_the_side(w, line, reason):
    w.write("m.c", "int x;")
    w.script("cc", line, 'exec gcc "$@"')
    w.uncached("./cc -c m.c", reason, prepare=lambda: w.write("victim", "text"))


def test_a_script_that_reads_what_its_last_run_wrote(w):
    w.write("m.c", "int v = V;")
    w.script("cc", "n=$(cat count 2>/dev/null)1; echo $n >count", 'exec gcc -DV=$n "$@"')
    for _ in range(3):
        w.must("kiln-cc ./cc -c m.c")
    assert (w / "count").read_text() == "111\n"
    assert w.counts() == {"side_effect": 3}


def test_a_call_that_cannot_be_followed(w):
    w.write("m.c", "int x;")
    w.write(
        "wrap.c",
        "#include <sys/syscall.h>\n#include <unistd.h>",
        "int main(int n, char **v) {",
        '  syscall(SYS_openat2, -100, "m.c", (long long[3]){0}, 24);',
        '  v[0] = "gcc"; return execvp("gcc", v);',
        "}",
    )
    w.must("gcc wrap.c -o wrap")
    w.uncached("./wrap -c m.c", "opaque_call")


def test_a_scripts_own_temporary_files_are_no_inputs(w):
    w.write("m.c", "int v = V;")
    w.script(
        "cc",
        'd=$(mktemp -d); echo "#define V 1" >$d/v.h; echo >scratch',
        'gcc -include $d/v.h "$@" -o part.o && mv part.o m.o',
        "rm -r $d scratch",
    )
    assert sorted(w.cached("./cc -c m.c").files) == ["cc", "m.c", "m.o"]
    w.kiln("cache clear")
    w.cached("./cc -c m.c", prepare=lambda: w.write("m.o", "old"))
    w.check("./cc -c m.c", "side_effect", prepare=lambda: w.write("scratch", "will be lost"))


def test_sockets(w):
    w.write("m.c", "int x;")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        w.script("cc", f": </dev/tcp/127.0.0.1/{port}", 'exec gcc "$@"', shell="/bin/bash")
        w.uncached("./cc -c m.c", "socket")


def test_a_named_pipe(w):
    os.mkfifo(w / "v.h")
    w.write("m.c", '#include "v.h"')
    for name in ("first", "second"):
        process = w.start("kiln-cc gcc -c m.c")
        w.write("v.h", f"int {name};")
        assert process.wait(TIMEOUT) == 0
        assert name.encode() in (w / "m.o").read_bytes()
    assert w.counts() == {"special_file": 2}


def interfere(w, script, action):
    """Runs `action` in the middle of a compile, where the script says PAUSE."""
    # A signal, unlike a file or a pipe, is nothing that the observer objects to.
    pause = "echo $$ >&2; kill -STOP $$"
    w.script("cc", *(line.replace("PAUSE", pause) for line in script))
    process = w.start("kiln-cc ./cc -c m.c")
    pid = int(process.stderr.readline())
    action()

    def resumed():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
        return process.poll() is not None

    wait_for(resumed)
    assert process.returncode == 0


def test_nobody_interferes(w):
    w.write("m.c", "int x;")
    interfere(w, ['gcc "$@"', "PAUSE"], lambda: w.write("unrelated.o"))
    assert w.counts() == {"miss": 1}


def rewrite(w, name, *contents):
    for content in contents:
        w.write(name, content)


@pytest.mark.parametrize(
    "action, reason",
    [
        (lambda w: rewrite(w, "b/v.h", "int b;"), "input_changed"),
        (lambda w: rewrite(w, "b/v.h", "int b;", "int a;"), "input_changed"),
        (lambda w: rewrite(w, "a/v.h", "int c;"), "input_changed"),
        (lambda w: (w / "m.c").unlink(), "input_changed"),
        (lambda w: rewrite(w, "m.o", "another compile's"), "output_changed"),
        (lambda w: (w / "m.o").unlink(), "output_changed"),
    ],
    ids=["edit", "edit and undo", "shadow", "remove source", "overwrite output", "remove output"],
)
def test_someone_else_changes_a_file_during_the_run(w, action, reason):
    w.write("m.c", "#include <v.h>")
    w.write("b/v.h", "int a;")
    (w / "a").mkdir()
    interfere(w, ['gcc -Ia -Ib "$@"', "PAUSE"], lambda: action(w))
    assert w.counts() == {reason: 1}
    assert w.stats()["command_count"] == 0


@pytest.mark.parametrize("opens", ["before", "meanwhile"])
@pytest.mark.parametrize("closes", [True, False], ids=["closes", "keeps it open"])
def test_someone_else_writes_an_output_that_the_run_has_open(w, opens, closes):
    w.write("m.c", "int x;")
    with contextlib.ExitStack() as stack:

        def open_output():
            return stack.enter_context(open(w / "m.o", "ab", buffering=0))

        early = opens == "before" and open_output()

        def write():
            file = early or open_output()
            file.write(b"another command's")
            if closes:
                file.close()

        interfere(w, ["exec 3>m.o", "gcc -c m.c -o t.o; cat t.o >&3; rm t.o", "PAUSE"], write)
    assert w.counts() == {"output_changed": 1}


def test_someone_else_only_reads_an_output_that_the_run_has_open(w):
    w.write("m.c", "int x;")
    script = ["exec 3>m.o", "gcc -c m.c -o t.o; cat t.o >&3; rm t.o", "PAUSE"]
    interfere(w, script, (w / "m.o").read_bytes)
    assert w.counts() == {"miss": 1}
