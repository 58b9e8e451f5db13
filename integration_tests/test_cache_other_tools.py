"""The tools beside the C and Rust toolchains: Fortran, linters, binutils and generators."""

import json
import os
import shutil
import subprocess

import pytest
from build_harness import build
from checkout_harness import in_two
from harness import NOBODY, PATIENT_REMOTE, needs_root

OLD = 1_000_000_000
BRACES = "readability-braces-around-statements"
UNBRACED = "int f(int x) { if (x) return 1; return 0; }"
GRAMMAR = ("%token ONE", "%%", "a: ONE;")
SCANNER = ("%%", "a return 1;")
PROTO = 'syntax = "proto3";'
MODULE = ("module k", "integer, parameter :: v = 1", "end module")


def never_stored(w, command, reason):
    """For a command whose results differ from run to run."""
    for _ in range(2):
        w.effect(f"kiln-cc {command}")
    assert w.counts() == {reason: 2}
    w.zero()


# --- Fortran.


def write_module(w, value):
    w.write("k.f90", *(line.replace("1", str(value)) for line in MODULE))


def test_a_fortran_module_is_kept_with_its_mtime_only_if_it_is_unchanged(w):
    modules = {}
    for value in (1, 2):
        write_module(w, value)
        modules[value] = w.cached("gfortran -c k.f90").files["k.mod"][2]
    for old in (2, 1):
        for launcher, counts in (("", {}), ("kiln-cc", {"miss": 1}), ("kiln-cc", {"hit": 1})):
            (w / "k.mod").write_bytes(modules[old])
            os.utime(w / "k.mod", (OLD, OLD))
            w.must(f"{launcher} gfortran -c k.f90")
            assert w.counts() == counts
            w.zero()
            assert (w / "k.mod").read_bytes() == modules[2]
            assert ((w / "k.mod").stat().st_mtime == OLD) == (old == 2)
            assert sorted(os.listdir(w.dir)) == ["k.f90", "k.mod", "k.o"]


def test_fortran_follows_the_modules_that_it_uses(w):
    w.write("u.f90", "use k", "print *, v", "end")
    (w / "early").mkdir()
    objects = set()
    for value, directory in ((1, "."), (2, "."), (3, "early")):
        (w / "k.mod").unlink(missing_ok=True)
        write_module(w, value)
        w.must(f"gfortran -c k.f90 -J {directory}")
        objects.add(w.cached("gfortran -g -Iearly -c u.f90", env={"JOB": "1"}).files["u.o"])
    assert len(objects) == 3
    w.check("gfortran -g -Iearly -c u.f90", "hit", env={"JOB": "2"})


def test_a_source_may_use_the_module_that_it_goes_on_to_replace(w):
    w.write("s.f90", "subroutine s(x)", "use k", "x = v", "end", "module k", "end module")
    objects = set()
    for value in (1, 2):
        write_module(w, value)
        effect = w.cached("gfortran -c s.f90", prepare=lambda: w.must("gfortran -c k.f90"))
        objects.add(effect.files["s.o"])
    assert len(objects) == 2


def test_a_module_with_an_error_loses_its_old_file(w):
    write_module(w, 1)
    w.write("bad.f90", "module k", "nonsense", "end module")
    effect = w.cached("gfortran -c bad.f90", prepare=lambda: w.must("gfortran -c k.f90"))
    assert effect.status == 1 and "k.mod" not in effect.files


def test_fortran_stays_in_its_checkout_even_if_gcc_compiles_it(w):
    cause = in_two(w, "gcc -c f.f90", {"f.f90": ["subroutine f", "end"]}, "miss")
    assert "stay in their checkout" in cause


def test_fortran_that_tells_the_time(w):
    w.write(
        "t.F90", "#define PASTE(a) __TI/**/a", "print *, PASTE(ME__)", "print *, __DATE__", "end"
    )
    never_stored(w, "gfortran -c t.F90", "time_macros")


# --- clang-tidy and clang-scan-deps.


def write_database(w, flags=""):
    entry = {"directory": str(w / "build"), "file": "../src/f.c"}
    w.write(
        "build/compile_commands.json", json.dumps([entry | {"command": f"cc {flags} ../src/f.c"}])
    )


def test_clang_tidy_follows_its_settings_its_database_and_its_headers(w):
    def warnings():
        return w.cached("clang-tidy -p build src/f.c").stdout.count(b"warning:")

    w.write("src/f.c", '#include "h.h"', "#ifndef HIDE", UNBRACED, "#endif")
    w.write("src/h.h")
    write_database(w)
    w.write(".clang-tidy", f"Checks: '-*,{BRACES}'")
    assert warnings() == 1
    w.write("src/.clang-tidy", "Checks: '-*,misc-unused-parameters'")
    assert warnings() == 0
    w.write("src/.clang-tidy", "InheritParentConfig: true")
    assert warnings() == 1
    write_database(w, "-DHIDE")
    assert warnings() == 0
    write_database(w)
    w.write("src/h.h", "#define HIDE")
    assert warnings() == 0


def test_clang_tidy_puts_the_user_into_its_fixes(w):
    w.write("t.cc", "// TODO: more")
    command = "clang-tidy --checks=-*,google-readability-todo --export-fixes=x.yaml t.cc --"
    for user in ("ann", "bob"):
        effect = w.cached(command, env={"USER": user})
        assert f"TODO({user})".encode() in effect.files["x.yaml"][2]


def test_clang_tidy_is_cached_only_if_it_finds_nothing_to_fix(w):
    command = f"clang-tidy --checks=-*,{BRACES} --fix f.c --"
    fixed = w.uncached(command, "side_effect", prepare=lambda: w.write("f.c", UNBRACED))
    (w / "f.c").write_bytes(fixed.files["f.c"][2])
    assert w.cached(command).stdout == b""


def test_a_verdict_of_clang_tidy_is_cached(w):
    w.write("f.c", UNBRACED)
    assert w.cached(f"clang-tidy --checks=-*,{BRACES} --warnings-as-errors=* f.c --").status == 1


@pytest.mark.parametrize(
    "text, flags, reason",
    [
        ("char s[] = __TIME__;", "", "time_macros"),
        ("", "-ftime-report", "self_profile"),
        ("#include <stddef.h>", "-fmodules -fmodules-cache-path=../modules", "implicit_modules"),
    ],
)
def test_what_only_the_database_or_the_source_shows_of_clang_tidy(w, text, flags, reason):
    command = f"clang-tidy --checks=-*,{BRACES} -p build src/f.c"
    w.write("src/f.c", text)
    write_database(w, flags)
    w.must(command)
    never_stored(w, command, reason)


def test_clang_tidy_checks_the_mtimes_in_a_precompiled_header(w):
    command = f"clang-tidy --checks=-*,{BRACES} -p build src/f.c"
    w.write("src/f.c")
    write_database(w, "-include-pch header")
    w.must(["clang", "-xc-header", w.write("h.h", "int n;"), "-o", "build/header"])
    assert w.cached(command).status == 0
    os.utime(w / "h.h", (OLD, OLD))
    assert w.same_as_bare(command).status != 0


def test_clang_scan_deps(w):
    command = "clang-scan-deps-14 -compilation-database build/compile_commands.json"
    w.write("src/f.c", '#include "h.h"')
    write_database(w, "-I../late -c")
    for header in ("late/h.h", "src/h.h"):
        w.write(header)
        assert header.encode() in w.cached(command).stdout


# --- binutils.


def test_the_assembler(w):
    w.write("a.s", '.include "i.s"', '.incbin "data"')
    w.write("i.s", ".byte 1")
    command = "as -g a.s -o a.o --MD a.d -al=a.lst"
    objects = {w.cached(command, prepare=lambda: w.write("data", n)).files["a.o"] for n in (1, 2)}
    assert len(objects) == 2
    never_stored(w, "as -ag /dev/null", "time_macros")
    never_stored(w, "as -stat /dev/null", "self_profile")
    w.uncached("as -o a.o", "standard_stream", input=b".byte 1\n")


def objects_of(w, value, mode=0o644):
    def prepare():
        for name in ("a.o", "b.o"):
            shutil.copy(w / f"{value}.o", w / name)
            (w / name).chmod(mode)

    if not (w / f"{value}.o").exists():
        w.must(f"as -g -o {value}.o", input=f".globl n; n: .byte {value}; nop\n".encode())
    return prepare


@pytest.mark.parametrize(
    "command",
    ["strip a.o b.o", "strip -g a.o -o c.o", "objcopy -S a.o", "llvm-objcopy -S a.o c.o"],
)
def test_a_stripped_file_has_the_content_and_the_mode_of_the_bare_run(w, command):
    for value, mode in ((1, 0o644), (2, 0o644), (2, 0o600)):
        w.cached(command, prepare=objects_of(w, value, mode))


def test_strip_writes_into_a_file_that_has_other_names_or_attributes(w):
    w.cached("strip a.o", prepare=objects_of(w, 1))

    def linked():
        objects_of(w, 1)()
        os.link(w / "a.o", w / "other.o")

    files = w.same_as_bare("strip a.o", prepare=linked).files
    assert files["other.o"] == files["a.o"] != files["b.o"]
    objects_of(w, 1)()
    os.setxattr(w / "a.o", "user.note", b"kept")
    w.must("kiln-cc strip a.o")
    assert os.getxattr(w / "a.o", "user.note") == b"kept"


def test_strip_fails_for_a_program_that_is_running(w):
    w.cached("strip cat", prepare=lambda: shutil.copy("/bin/cat", w.dir))
    shutil.copy("/bin/cat", w.dir)
    with w.start("./cat", stdin=subprocess.PIPE):
        assert w.check("strip cat", "side_effect").status == 1


def test_strip_in_place_behind_a_script(w):
    w.write("m.m4", "syscmd(`strip a.o')")
    w.uncached("m4 m.m4", "side_effect", prepare=objects_of(w, 1))
    w.write("m.m4", "text")
    w.uncached("m4 -G m.m4", "side_effect")


@needs_root
def test_strip_keeps_the_group_of_a_file_in_a_directory_that_has_another(w):
    def prepare():
        os.chown(w.dir, 0, NOBODY)
        w.dir.chmod(0o2755)
        objects_of(w, 1)()
        os.chown(w / "a.o", 0, 0)

    w.cached("strip a.o", prepare=objects_of(w, 1))
    w.check("strip a.o", "side_effect", prepare=prepare)


def test_strip_that_keeps_the_times(w):
    w.uncached("strip -p a.o", "side_effect", prepare=objects_of(w, 1))


# --- Generators.


def test_protoc_follows_an_import(w):
    w.write("a.proto", PROTO, 'import "b.proto";', "message A { B b = 1; }", "service S {}")
    command = "protoc --cpp_out=. --c_out=. --grpc_out=. -oset a.proto"
    command += " --plugin=protoc-gen-grpc=/usr/bin/grpc_cpp_plugin"
    sources = set()
    for kind in ("message B {}", "enum B { Z = 0; }"):
        w.write("b.proto", PROTO, kind)
        sources.add(w.cached(command).files["a.pb.cc"])
    assert len(sources) == 2
    w.check(command, "hit", env={"JOB": "2"})
    w.uncached("protoc --decode_raw", "standard_stream", input=b"\x08\x01")


def test_another_plugin_of_protoc_counts_as_a_script(w):
    w.write("a.proto", PROTO)
    w.script("protoc-gen-x", "cat >/dev/null", 'eval "$KNOB" >&2')
    command = "protoc --plugin=./protoc-gen-x --x_out=. a.proto"
    for word in ("one", "two"):
        assert word.encode() in w.cached(command, env={"KNOB": f"echo {word}"}).stderr
    w.env["KNOB"] = "date +%N"
    never_stored(w, command, "time_macros")


def test_bison(w):
    parsers = set()
    for token in ("ONE", "TWO"):
        w.write("g.y", *(line.replace("ONE", token) for line in GRAMMAR))
        parsers.add(w.cached("bison -d -v g.y").files["g.tab.c"])
    assert len(parsers) == 2
    w.check("bison -d -v g.y", "hit", env={"JOB": "2"})
    # The report's dot is a character of the locale.
    assert w.cached("bison -d -v g.y", env={"LANG": "C"}).files["g.output"][2].isascii()


def test_bison_is_uncached_if_it_watches_the_clock(w):
    w.write("g.y", "%%", "a: a a | 'x';")
    w.cached("bison g.y")
    never_stored(w, "bison -dWcex g.y", "time_macros")
    never_stored(w, "bison --trace=time g.y", "time_macros")


@pytest.mark.parametrize("command", ["flex s.l", "flex -t s.l", "lex -os.c --header-file=s.h s.l"])
def test_flex(w, command):
    for value in ("1", "2"):
        w.write("s.l", *(line.replace("1", value) for line in SCANNER))
        assert w.cached(command).status == 0


def test_m4_follows_its_search_path(w):
    w.write("m.m4", "include(`i.m4')")
    for name in ("one", "two"):
        w.write(f"{name}/i.m4", name)
        assert w.cached("m4 m.m4", env={"M4PATH": name}).stdout.split() == [name.encode()]


def test_m4_on_standard_input(w):
    for word in ("one", "two"):
        w.write("in", f"define(x, {word})x")
        for outcome in ("miss", "hit"):
            assert w.must("sh -c 'kiln-cc m4; cat'", stdin=(w / "in").open()).stdout.split() == [
                word.encode()
            ]
            assert w.counts() == {outcome: 1}
            w.zero()


def test_m4_that_runs_a_command(w):
    w.write("m.m4", "esyscmd(`echo $KNOB')syscmd(`cat data')")
    for knob, data in ("11", "12", "22"):
        w.write("data", data)
        assert w.cached("m4 m.m4", env={"KNOB": knob}).stdout.decode().split() == [knob, data]


@pytest.mark.parametrize(
    "text, reason",
    [
        ("esyscmd(`date +%N')", "time_macros"),
        ("syscmd(`echo more >>log')", "side_effect"),
        ("mkstemp(`fileXXXXXX')", "side_effect"),
        ("undivert(`/proc/stat')", "special_file"),
    ],
)
def test_m4_that_cannot_be_replayed(w, text, reason):
    w.write("m.m4", text)
    never_stored(w, "m4 m.m4", reason)


# --- Builds, and other machines.

COMMANDS = [
    "gfortran -c k.f90",
    f"clang-tidy --checks=-*,{BRACES} --export-fixes=x.yaml f.c --",
    "as a.s -o a.o",
    "objcopy -O binary a.o a.bin",
    "strip a.o",
    "protoc -Iprotos --cpp_out=. --python_out=. protos/a.proto",
    "bison -d -v g.y",
    "flex s.l",
    "m4 g.y",
]


def write_project(w):
    w.write("k.f90", *MODULE)
    w.write("f.c", UNBRACED)
    w.write("a.s", "n: nop")
    w.write("protos/a.proto", PROTO)
    w.write("g.y", *GRAMMAR)
    w.write("s.l", *SCANNER)
    w.write("Makefile", "all:", *(f"\t{command}" for command in COMMANDS))


def test_a_build_reaches_the_tools_and_shares_their_results(w, store):
    write_project(w)
    bare = w.effect("make")
    w.env |= {"KILN_REMOTE": store.url} | PATIENT_REMOTE
    for outcome in ("miss", "hit"):
        effect = w.effect("kiln build -- make")
        assert (effect.status, effect.stdout, effect.files) == (0, bare.stdout, bare.files)
        assert w.counts() == {outcome: len(COMMANDS)}, w.why()["causes"]
        assert w.stats()["remote_hit_count"] == (outcome == "hit") * len(COMMANDS)
        w.kiln("cache flush")
        w.kiln("cache clear")
        w.zero()


def test_a_build_leaves_a_namesake_alone_and_reaches_what_that_starts(w):
    w.write("f.c", UNBRACED)
    w.script("strip", "grep -q 'TracerPid:\t0' /proc/self/status && gcc -c f.c")
    build(w, "sh -c ./strip")
    assert w.counts() == {"miss": 1}


def test_the_probes_of_a_build_go_as_they_do_bare(w):
    w.script(
        "probe",
        "strip --version; as --version; bison --version; flex --version; m4 --version",
        "echo 'eval(1+1)' | m4; echo nop | as -o /dev/null; strip; echo $?",
        # m4 must answer while its input is still open.
        "coproc m4 -i; echo 'eval(2+2)' >&${COPROC[1]}; read -u ${COPROC[0]} sum; echo $sum",
        shell="/bin/bash",
    )
    bare = w.must("./probe").stdout
    assert build(w, "./probe").stdout == build(w, "./probe").stdout == bare
    assert w.counts()["hit"] == 5
