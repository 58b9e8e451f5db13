"""Links, archives, and the other things that a C toolchain does beside compiling one source."""

import functools
import os
import shutil

import pytest

LINKERS = ["bfd", "lld", "mold"]
MAIN = "int n(void); int main(void) { return n(); }"


def library(w, value, name="libn.a"):
    w.write("n.c", f"int n(void) {{ return {value}; }}")
    (w / name).unlink(missing_ok=True)
    w.must(f"sh -c 'gcc -fPIC -c n.c && ar rcs {name} n.o'")


@pytest.mark.parametrize("linker", LINKERS)
def test_a_link(w, cc, linker):
    w.write("m.c", MAIN)
    w.must("gcc -c m.c")
    (w / "early").mkdir()
    command = f"{cc} -fuse-ld={linker} m.o -Learly -L. -ln -o m"
    for value, name in ((1, "libn.a"), (2, "libn.a"), (3, "early/libn.a")):
        library(w, value, name)
        w.cached(command)
        w.must(f"kiln-cc {command}")
        assert w.run("./m").returncode == value
        (w / "m").unlink()
        w.zero()


@pytest.mark.parametrize("linker", LINKERS)
@pytest.mark.parametrize("flags", ["", "-shared"])
def test_a_link_does_not_depend_on_its_old_output(w, linker, flags):
    w.write("m.c", "char large[100000] = {1}; int main(void) { return 0; }")
    w.must("gcc -fPIC -c m.c")
    command = f"gcc -fuse-ld={linker} {flags} m.o -o m"
    w.check(command, "miss", prepare=lambda: w.write("m", "old").chmod(0o755))
    w.check(command, "hit")
    # The linker meets a file that the store has lent, and must leave the store's alone.
    w.must(f"kiln-cc {command}")
    w.must(f"kiln-cc {command} -s")
    (w / "m").unlink()
    w.zero()
    w.check(command, "hit")


def test_a_link_that_reads_its_own_output(w):
    for name in "ab":
        w.write(f"{name}.c", f"static int {name} __attribute__((used));")
    w.must("gcc -c a.c b.c")
    w.uncached("ld.lld -r c.o b.o -o c.o", "side_effect", prepare=lambda: w.must("cp a.o c.o"))


@pytest.mark.parametrize(
    "command",
    [
        "{cc} m.c n.c -o m",
        "{cc} -c m.c n.c",
        "{cc} -E m.c -o m.i",
        "{cc} -E m.c",
        "{cc} -MM m.c -MF m.d",
        "{cc} -S m.c -o m.s",
        "{cc} -g -gsplit-dwarf -c m.c",
        "{cc} -shared -fPIC n.c -Wl,--version-script=versions -o n.so",
        "gcc --coverage -frandom-seed=1 -c m.c",
        "clang --coverage -c m.c",
        "gcc -flto -frandom-seed=1 -O2 m.c n.c -o m",
        "gcc -flto=2 -flto-partition=max -frandom-seed=1 -O2 m.c n.c -o m",
    ],
)
def test_commands(w, cc, command):
    w.write("m.c", '#include "v.h"', MAIN)
    w.write("n.c", '#include "v.h"', "int n(void) { return 0; }")
    w.write("versions", "V1 { global: n; local: *; };")
    for value in (1, 2):
        w.write("v.h", f"static int v __attribute__((used)) = {value};")
        assert w.cached(command.format(cc=cc)).status == 0


def test_a_linker_by_itself(w):
    library(w, 1)
    w.cached("ld -r n.o -o all.o -Map all.map")


def test_coverage_notes_and_their_object_come_as_a_pair(w):
    """Without a seed gcc stamps both with the time, so no two runs are alike."""
    w.write("m.c", "int main(void) { return 0; }")
    for _ in range(2):
        for name in ("m.o", "m.gcno", "m.gcda"):
            (w / name).unlink(missing_ok=True)
        w.must("kiln-cc gcc --coverage -c m.c")
    assert w.counts() == {"miss": 1, "hit": 1}
    assert b"100.00%" in w.must("sh -c 'gcc --coverage m.o -o m && ./m && gcov m.c'").stdout


@pytest.mark.parametrize("version, counts", [("-11", {}), ("", {"miss": 1})])
def test_a_hit_never_revives_old_coverage_counts(w, version, counts):
    """gcov tells by the stamp that counts are out of date, and so does a program of gcc 11's."""
    w.write("m.c", "int main(void) { return 0; }")
    reports = []
    for launcher in ("", "kiln-cc"):
        (w / "m.gcda").unlink(missing_ok=True)
        gcc, gcov = f"gcc{version} --coverage", f"gcov{version} -t m.c 2>&1 | grep -e main -e stamp"
        steps = f"{launcher} {gcc} -c m.c; {gcc} m.o -o m; {gcov}; ./m 2>/dev/null; {gcov}"
        reports.append(w.must(["sh", "-c", f"{steps}; {steps}"]).stdout)
    assert reports[0] == reports[1] and b"stamp mismatch" in reports[0]
    assert w.counts() == {"time_macros": 2 - len(counts)} | counts


@pytest.mark.parametrize(
    "text",
    [
        b'-DV=%d -c "a b.c"',
        b"-DV=%d\r\n-c\r\n'a b.c'\r\n",
        b"-c a\\ b.c @more\n-DV=%d",
    ],
)
def test_response_files(w, cc, text):
    w.write("a b.c", "int v = V;")
    w.write("more", "-O2")
    for value in (1, 2):
        (w / "flags").write_bytes(text % value)
        assert w.cached(f"{cc} @flags").status == 0


def test_flags_in_a_response_file_are_seen(w):
    w.write("m.c", "int x;")
    w.write("flags", "-c m.c -MD -MF /dev/stdout")
    w.uncached("gcc @flags", "standard_stream")
    w.write("flags", "@flags")
    w.uncached("gcc -c m.c @flags", "too_large")


def test_a_response_file_that_is_a_pipe_is_left_to_the_tool(w):
    w.write("m.c", "int v = V;")
    done = w.must("bash -c 'kiln-cc clang -c m.c @<(echo -DV=1)'")
    assert done.stderr == b"" and set(w.counts()) <= {"special_file", "standard_stream"}


@pytest.mark.parametrize("archiver", ["ar", "gcc-ar", "llvm-ar-14"])
def test_an_archive_is_an_input_too(w, archiver):
    for name in "abc":
        w.write(f"{name}.c", f"char {name}[100000] = {{1}};")
    w.must("gcc -c a.c b.c c.c")
    w.cached(f"{archiver} rcs x.a a.o")
    for old in "bc":
        prepare = functools.partial(w.must, f"ar rcs x.a {old}.o")
        w.cached(f"{archiver} rcs x.a a.o", prepare=prepare)
        w.cached(f"{archiver} d x.a {old}.o", prepare=prepare)
    w.check(f"{archiver} rcs x.a a.o", "hit")


def test_an_archive_is_built_up_in_steps(w):
    library(w, 1)
    w.must("cp n.o o.o")
    for _ in range(2):
        (w / "x.a").unlink(missing_ok=True)
        for command in ("ar qcS x.a n.o", "ar qcS x.a o.o", "ranlib x.a"):
            w.must(f"kiln-cc {command}")
        assert w.must("ar t x.a").stdout == b"n.o\no.o\n"
        assert b"n in n.o" in w.must("nm -s x.a").stdout
    assert w.counts() == {"miss": 3, "hit": 3}


def test_an_archive_keeps_its_mode_and_its_other_names(w):
    library(w, 1)

    def prepare(mode, link=False):
        w.must("ar qcS x.a n.o")
        (w / "x.a").chmod(mode)
        if link:
            (w / "other.a").hardlink_to(w / "x.a")

    for mode in (0o600, 0o664):
        w.cached("ranlib x.a", prepare=lambda: prepare(mode))
    w.check("ranlib x.a", "miss", prepare=lambda: prepare(0o600, link=True))


def test_a_thin_archive(w):
    library(w, 1)
    w.cached("ar rcsT x.a n.o")


@pytest.mark.parametrize(
    "command, reason",
    [
        ("ar rcU x.a n.o", "time_macros"),
        ("ar t libn.a", "no_source"),
        ("ar p libn.a", "no_source"),
        ("gcc -shared n.o -Wl,--build-id=uuid -o /dev/null", "time_macros"),
    ],
)
def test_what_is_not_cached(w, command, reason):
    library(w, 1)
    for _ in range(2):
        w.must(f"kiln-cc {command}")
        (w / "x.a").unlink(missing_ok=True)
    assert w.counts() == {reason: 2}


def exit_status_of_m(w, *objects):
    w.must(f"g++ {' '.join(objects)} -o m")
    return w.run("./m").returncode


@pytest.mark.parametrize("cc, pch", [("gcc", "p.h.gch"), ("clang", "p.h.pch")])
def test_a_precompiled_header(w, cc, pch):
    w.write("m.c", "int main(void) { return V; }")
    for value in (1, 2):
        w.write("p.h", "#pragma once", f"#define V {value}")
        for outcome in ("miss", "hit"):
            for name in (pch, "m.o"):
                (w / name).unlink(missing_ok=True)
            w.must(f"kiln-cc {cc} -x c-header p.h -o {pch}")
            w.must(f"kiln-cc {cc} -Winvalid-pch -Werror -include p.h -c m.c")
            assert w.counts() == {outcome: 2} and exit_status_of_m(w, "m.o") == value
            w.zero()


@pytest.mark.parametrize("cc", ["gcc", "clang", "clang -gmodules"])
def test_a_precompiled_header_that_turns_up(w, cc):
    w.write("p.h", "#define V 1")
    w.write("m.c", "int v = V;")
    w.cached(f"{cc} -include p.h -c m.c")
    w.must(f"{cc} -x c-header p.h -o p.h.gch")
    w.cached(f"{cc} -include p.h -c m.c")
    os.utime(w / "p.h", (1000, 1000))
    w.same_as_bare(f"{cc} -include p.h -c m.c")


def test_clangs_precompiled_header_goes_by_mtimes(w):
    w.write("p.h", "#define V 1")
    w.write("m.c", "int v = V;")
    w.cached("clang -x c-header p.h -o p.pch")
    w.must("clang -x c-header p.h -o p.pch")
    w.cached("clang -include-pch p.pch -c m.c")
    os.utime(w / "p.h", (1000, 1000))
    assert b"has been modified" in w.cached("clang -include-pch p.pch -c m.c").stderr
    w.cached("clang -x c-header p.h -o p.pch")


@pytest.mark.parametrize(
    "commands",
    [
        ["clang++ -std=c++20 --precompile a.cppm", "clang++ -std=c++20 -c a.pcm"]
        + ["clang++ -std=c++20 -fmodule-file=a.pcm -c u.cc"],
        ["g++ -std=c++20 -fmodules-ts -x c++ -c a.cppm", "g++ -std=c++20 -fmodules-ts -c u.cc"],
    ],
    ids=["clang", "gcc"],
)
def test_modules(w, commands):
    w.env["SOURCE_DATE_EPOCH"] = "1000"
    w.write("u.cc", "import A;", "int main() { return f<int>(); }")
    for value in (1, 2):
        w.write(
            "a.cppm", "export module A;", f"export template<class T> T f() {{ return {value}; }}"
        )
        for outcome in ("miss", "hit"):
            w.must("rm -rf gcm.cache a.pcm a.o u.o")
            for command in commands:
                w.must(f"kiln-cc {command}")
            assert w.counts() == {outcome: len(commands)}
            assert exit_status_of_m(w, "u.o", "a.o") == value
            w.zero()


RECIPES = {
    "make": ("true", "make CC='kiln-cc gcc' AR='kiln-cc ar' RANLIB='kiln-cc ranlib'", 5),
    "cmake": (
        "cmake -G Ninja -B out -DCMAKE_C_COMPILER_LAUNCHER=kiln-cc"
        " -DCMAKE_C_LINKER_LAUNCHER=kiln-cc -DCMAKE_AR={links}/ar -DCMAKE_RANLIB={links}/ranlib",
        "ninja -C out",
        5,
    ),
    "meson": ("env CC='kiln-cc gcc' AR='kiln-cc ar' meson setup out", "ninja -C out", 4),
}


@pytest.mark.parametrize("system", RECIPES)
def test_the_manuals_recipes_cache_a_whole_build(w, system):
    w.write("m.c", MAIN)
    w.write("n.c", "int n(void) { return 7; }")
    w.write(
        "Makefile",
        "out/m: m.o libn.a\n\tmkdir -p out; $(CC) $^ -o $@",
        "libn.a: n.o\n\t$(AR) qc $@ $^\n\t$(RANLIB) $@",
    )
    w.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)\nproject(m C)",
        "add_library(n n.c)\nadd_executable(m m.c)\ntarget_link_libraries(m n)",
    )
    w.write(
        "meson.build",
        "project('m', 'c')",
        "executable('m', 'm.c', link_with: static_library('n', 'n.c'))",
    )
    for name in ("ar", "ranlib"):
        w.link(f"links/{name}", w.bin / "kiln-cc")
    configure, build, count = RECIPES[system]
    w.must(configure.format(links=w / "links"))
    for outcome in ("miss", "hit"):
        w.must("rm -f m.o n.o libn.a out/m" if system == "make" else "ninja -C out clean")
        w.zero()
        w.must(build)
        assert w.counts() == {outcome: count} and w.run("out/m").returncode == 7


@pytest.mark.parametrize("objcopy", ["objcopy", "llvm-objcopy"])
@pytest.mark.parametrize("options", ["-O binary", "--strip-debug", "--add-section .extra=extra"])
def test_objcopy(w, objcopy, options):
    outputs = set()
    for value in (1, 2):
        w.write("m.c", f"int main(void) {{ return {value}; }}")
        w.write("extra", value)
        w.must("gcc -g m.c -o m")
        outputs.add(w.cached(f"{objcopy} {options} m copy").files["copy"])
    assert len(outputs) == 2


def test_objcopy_is_uncached_if_it_keeps_the_times(w):
    w.write("m.c", "int n;")
    w.must("gcc -c m.c")
    w.uncached("objcopy -p m.o copy.o", "side_effect")


@pytest.mark.parametrize("name", ["m.efi", "m.a"])
def test_objcopy_writes_the_time_into_a_windows_program(w, name):
    w.write("m.c", "int n;")
    w.must("sh -c 'gcc -c m.c && objcopy -O pei-x86-64 m.o m.efi && ar rcD m.a m.efi'")
    w.must(f"kiln-cc objcopy {name} copy")
    assert w.counts() == {"time_macros": 1}


def test_a_copy_of_clang_under_the_name_cc_gets_clangs_rules(w):
    shutil.copy(os.path.realpath("/usr/bin/clang"), w / "cc")
    w.write("h.h", "int n;")
    for mtime in (1000, 2000):
        os.utime(w / "h.h", (mtime, mtime))
        w.cached("./cc -x c-header h.h -o h.pch")
