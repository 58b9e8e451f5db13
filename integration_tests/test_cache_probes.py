"""A configure step's probes: many versions of one file, failures, streams and temporary names."""

import os
import resource
import subprocess

import pytest
from harness import needs_root
from machine import require

MAIN = "int main(void) { return 0; }"


# --- One command on many files


def test_each_version_of_a_probe_keeps_its_entry(w):
    def configure():
        for number in range(20):
            w.write("conftest.c", f"int x = {number};")
            assert w.must("kiln-cc gcc -E -P conftest.c").stdout == b"int x = %d;\n" % number

    configure()
    configure()
    assert w.counts() == {"miss": 20, "hit": 20}
    assert len(w.stored_files("commands")) == 20


@pytest.mark.parametrize(
    "question",
    [
        "gcc --version",
        "gcc -v",
        "gcc -print-search-dirs",
        "clang -dumpmachine",
        "ld -v",
        "ar --version",
    ],
)
def test_a_question_is_answered_from_the_cache(w, question):
    effect = w.cached(question)
    assert effect.stdout + effect.stderr


# --- Failures


@pytest.mark.parametrize(
    "source, command",
    [
        ("#include <no_such.h>", "-c m.c"),
        ("int x = y;", "-MD -c m.c"),
        ("#error no", "-E m.c"),
        ("int no_main;", "m.c -o m"),
        (MAIN, "m.c -lno_such -o m"),
        (MAIN, "-fno-such-flag -c m.c"),
        (MAIN, "-c absent.c"),
        (MAIN, "-c m.c -o absent/m.o"),
    ],
)
def test_a_tools_own_failure(w, cc, source, command):
    w.write("m.c", source)
    effect = w.cached(f"{cc} {command}")
    assert effect.status == 1 and effect.stderr


@pytest.mark.parametrize(
    "command, removes",
    [("gcc m.c -o m", True), ("clang -DBAD -c m.c -o m", True), ("gcc -DBAD -c m.c -o m", False)],
)
def test_a_failure_does_to_an_old_output_what_the_tool_does(w, command, removes):
    w.write("m.c", "#ifdef BAD\n#error\n#endif", "int no_main;")
    w.cached(command)
    effect = w.cached(command, prepare=lambda: w.write("m", "old"))
    assert ("m" not in effect.files) == removes


def test_a_failure_leaves_an_output_with_another_name_to_the_tool(w):
    w.write("m.c", "int no_main;")
    w.cached("gcc m.c -o m", prepare=lambda: w.write("m", "old"))
    w.check("gcc m.c -o m", "miss", prepare=lambda: os.link(w.write("m", "old"), w / "other"))


def test_a_failure_that_names_a_temporary_file_depends_on_its_directory(w):
    w.write("m.c", "int f(void); int main(void) { return f(); }")
    for name in "one", "one", "two":
        (w / name).mkdir(exist_ok=True)
        printed = w.run("kiln-cc gcc m.c -o m", env={"TMPDIR": str(w / name)}).stderr
        assert f"{w / name}/cc".encode() in printed
    assert w.counts() == {"miss": 2, "hit": 1}


@pytest.mark.parametrize(
    "flag", ["-Wl,-Map=", "-Wl,--dependency-file=", "-c -Wa,-al=", "-c -Wa,--MD,"]
)
def test_a_report_that_names_a_temporary_file_depends_on_its_directory(w, flag):
    w.write("m.c", MAIN)
    for name in "one", "one", "two":
        (w / name).mkdir(exist_ok=True)
        w.must(f"kiln-cc gcc m.c -o m {flag}report", env={"TMPDIR": str(w / name)})
        assert f"{w / name}/cc" in (w / "report").read_text()
        w.must("rm m report")
    assert w.counts() == {"miss": 2, "hit": 1}


def test_a_map_of_plain_objects_holds_for_any_temporary_directory(w):
    w.write("m.c", MAIN)
    w.must("gcc -c m.c")
    for name, outcome in ("one", "miss"), ("two", "hit"):
        (w.root / name).mkdir()
        w.check("gcc m.o -o m -Wl,-Map=m.map", outcome, env={"TMPDIR": str(w.root / name)})


@pytest.mark.parametrize("name", ["TMPDIR", "TMP", "TEMP", "TEMPDIR"])
@pytest.mark.parametrize("unusable", ["absent", "program"])
def test_a_failure_for_want_of_a_temporary_directory_ends_with_it(w, name, unusable):
    w.write("m.c", MAIN)
    w.write("program").chmod(0o755)
    link = "env -u TMPDIR -u TMP -u TEMP -u TEMPDIR {} kiln-cc clang m.c -o m"
    bad, good = f"{name}={w / unusable}", f"{name}={w.dir}"
    assert [w.run(link.format(each)).returncode for each in (bad, good, bad)] == [1, 0, 1]


def test_an_object_that_names_a_temporary_file_depends_on_its_directory(w):
    w.write("x.S", "nop")
    for name in "one", "one", "two":
        (w / name).mkdir(exist_ok=True)
        w.must("kiln-cc gcc -g -P -c x.S", env={"TMPDIR": str(w / name)})
        assert bytes(w / name) in (w / "x.o").read_bytes()
    assert w.counts() == {"miss": 2, "hit": 1}


def test_a_failure_ends_when_the_header_comes(w, cc):
    w.write("m.c", "#include <v.h>")
    assert w.cached(f"{cc} -Ii -c m.c").status == 1
    w.write("i/v.h")
    assert w.cached(f"{cc} -Ii -c m.c").status == 0


@pytest.mark.parametrize("pragma", ["crash", "llvm_fatal_error", "parser_crash"])
def test_an_internal_error_is_not_stored(w, pragma):
    w.write("m.c", f"#pragma clang __debug {pragma}")
    assert w.run("kiln-cc clang -fno-crash-diagnostics -c m.c").returncode != 0
    assert w.counts() == {"failed": 1}


def test_a_failure_under_a_limit_is_not_stored(w):
    w.write("m.c", "int x = y;")
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_CPU, (999, 999))}
    assert w.uncached("gcc -c m.c", "failed", **limit).status == 1


def test_a_wrappers_failure_is_not_stored(w):
    w.write("m.c", "int x = y;")
    w.script("cc", 'exec gcc "$@"')
    w.uncached("./cc -c m.c", "failed")


@needs_root
@pytest.mark.parametrize("variables, output", [("", "small/m.o"), ("TMPDIR=small", "m.o")])
def test_a_failure_on_a_full_disk_is_not_stored(w, variables, output):
    require("mounts")
    w.write("m.c", "char big[99999] = {[0 ... 99998] = 1};")
    compile = f"{variables} kiln-cc gcc -c m.c -o {output}; echo $?"
    w.script(
        "steps",
        "mkdir small; mount -t tmpfs -o size=16k none small",
        *(compile, "mount -o remount,size=9m small", compile, "kiln down >&2"),
    )
    assert w.must("unshare -m ./steps").stdout.split() == [b"1", b"0"]
    assert w.counts() == {"failed": 1, "miss": 1}


# --- /dev/null and the standard streams


@pytest.mark.parametrize(
    "arguments",
    ["-c -x c /dev/null -o p.o", "-c m.c -o /dev/null", "m.c -o /dev/null", "-S m.c -o -"],
)
def test_files_that_are_none(w, cc, arguments):
    w.write("m.c", MAIN)
    assert w.cached(f"{cc} {arguments}").status == 0


@pytest.mark.parametrize("arguments", ["-x c -c - -o p.o", "-E -P -", "-x c - -S -o -"])
def test_a_source_in_a_pipe(w, cc, arguments):
    effects = [w.cached(f"{cc} {arguments}", input=b"int x = %d;\n" % n) for n in (1, 2)]
    assert effects[0] != effects[1]
    w.check(f"{cc} {arguments}", "hit", input=b"int x = 1;\n")


@pytest.mark.parametrize("feed", ["cat m.c | STEPS", "STEPS <m.c"])
@pytest.mark.parametrize("flag, left", [("-O1", b""), ("-no-such-flag", b"int x;\n")])
def test_a_hit_takes_as_much_of_its_input_as_the_tool(w, feed, flag, left):
    w.write("m.c", "int x;")
    steps = f"{{ kiln-cc gcc {flag} -x c -c - -o p.o; cat; }}"
    for _ in range(2):
        assert w.must(["sh", "-c", feed.replace("STEPS", steps)]).stdout == left
    assert w.counts() == {"miss": 1, "hit": 1}


def test_a_source_that_is_too_long_for_a_pipe_reaches_the_tool_whole(w):
    source = b"/*" + b"-" * 3_000_000 + b"*/ int x;"
    assert w.check("gcc -E -P -", "standard_stream", input=source).stdout.strip() == b"int x;"


def test_a_source_on_standard_input_has_its_headers(w):
    for value in 1, 2:
        w.write("v.h", f"int x = {value};")
        w.cached("gcc -E -P -", input=b'#include "v.h"\n')


def test_a_tool_that_runs_again_gets_its_input_again(w):
    with open("/dev/full", "w") as full:
        for launcher in "", "kiln-cc", "kiln-cc":
            assert w.run(f"{launcher} gcc -E -P -", input=b"int x;", stdout=full).returncode == 1
            w.must("kiln-cc gcc -E -P -", input=b"int x;", stdout=subprocess.DEVNULL)


# --- Temporary names


@pytest.mark.parametrize(
    "arguments",
    [
        "-c m.c -o .NAME.tmp",
        "-MD -c m.c -o .tmp_NAME/m.o",
        "-MD -MP -c m.c -o m.o.NAME",
        "-MD -MF m.d.NAME -c m.c -o m.o",
        "-Wp,-MMD,tmpNAME.d -c m.c -o .tmp_NAME/m.o",
        "m.c -o tmpNAME",
        "-DBAD -c m.c -o tmpNAME.o",
    ],
)
def test_only_a_temporary_name_differs(w, cc, arguments):
    w.write("m.c", "#ifdef BAD\n#error\n#endif", "#include <stdio.h>", MAIN)
    for name, outcome in ("123456", "miss"), ("98765432109876543210", "hit"):
        (w / f".tmp_{name}").mkdir()
        w.check(f"{cc} {arguments.replace('NAME', name)}", outcome)


@pytest.mark.parametrize(
    "arguments",
    [
        "-gsplit-dwarf -g -c m.c -o NAME.o",
        "-shared -fPIC m.c -Wl,--version-script=v.map -o NAME.so",
        "-DV=NAME -c m.c -o NAME.o",
        "-MD -c m.c -o NAME.abcdef",
        "-DTALK -c m.c -o NAME.o",
        "-DFIND -c m.c -o NAME.o",
    ],
)
def test_a_temporary_name_that_shows_is_a_miss(w, cc, arguments):
    w.write("v.map", "V1 { global: *; };")
    w.write("tmp_one.h", "int one;")
    w.write(
        "m.c",
        "#define S(x) #x\n#define T(x) S(x)\n#define CAT(a, b) a##b",
        "#ifdef TALK\n#pragma message T(CAT(tmp_, one))\n#endif",
        "#ifdef FIND\n#include T(CAT(tmp_, one).h)\n#endif",
        "const char v[] = T(V);",
    )
    w.write("tmp_two.h", "int one;")
    for name in "tmp_one", "tmp_two":
        w.check(f"{cc} {arguments.replace('NAME', name)}", "miss")
        w.write("tmp_one.h", "int changed;")


def probe_in(w, directory, *lines):
    return w.write(f"build/meson-private/{directory}/testfile.c", *lines)


@pytest.mark.parametrize(
    "source, flags, outcome",
    [
        (MAIN, "-o DIR/output.exe", "hit"),
        ("#include <stddef.h>", "-E -P", "hit"),
        ("#include <no_such.h>", "-c -o DIR/output.obj", "hit"),
        ("int n = sizeof(__FILE__);", "-c -o DIR/output.obj", "miss"),
        ("char a[sizeof(__FILE__) % 2 - 1];\n#include <no_such.h>", "-c -o DIR/output.obj", "miss"),
    ],
)
def test_a_probe_in_a_directory_of_its_own(w, cc, source, flags, outcome):
    (w / ".git").mkdir()
    for directory, expected in ("tmpabcdefgh", "miss"), ("tmp1234567", outcome):
        path = probe_in(w, directory, source)
        w.check(f"{cc} {path} {flags.replace('DIR', str(path.parent))}", expected, cwd=path.parent)


PROJECTS = {
    "cmake -S . -B build -G Ninja": (
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)\nproject(p C)",
        "include(CheckIncludeFile)\ninclude(CheckFunctionExists)",
        "check_include_file(stdio.h A)\ncheck_include_file(no_such.h B)",
        "check_function_exists(puts C)\ncheck_function_exists(no_such D)",
        'file(WRITE ${CMAKE_BINARY_DIR}/found "${A},${B},${C},${D}")',
    ),
    "meson setup build": (
        "meson.build",
        "project('p', 'c')\ncc = meson.get_compiler('c')",
        "found = [cc.has_header('stdio.h'), cc.has_header('no_such.h')]",
        "found += [cc.has_function('puts'), cc.has_function('no_such')]",
        "configure_file(output: 'found', configuration: {'A': found[0], 'B': found[1],",
        "  'C': found[2], 'D': found[3]})",
    ),
}


@pytest.mark.parametrize("configure", PROJECTS)
def test_every_probe_of_a_build_system_hits(w, configure):
    (w / ".git").mkdir()
    w.write(*PROJECTS[configure])
    results = []
    for launcher in "", "kiln build --quiet --", "kiln build --quiet --":
        w.must("rm -rf build")
        w.zero()
        w.must(f"{launcher} {configure}")
        results.append((w / "build/found").read_text())
    assert len(set(results)) == 1
    counts = w.counts()
    assert list(counts) == ["hit"] and counts["hit"] > 6, w.kiln("cache why")


def test_a_null_device_on_another_descriptor_costs_no_hit(w):
    w.must(["bash", "-c", "for i in 1 2; do kiln-cc gcc -E -dM - </dev/null 10</dev/null; done"])
    assert w.counts() == {"miss": 1, "hit": 1}
