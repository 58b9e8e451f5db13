"""A second checkout hits on the first one's entries exactly when the result would be the same."""

import os
import random
import shutil

import pytest
from harness import FULL, not_sanitized

SECOND = "a/much longer name, with é"
REMAP = {"KILN_REMAP": "1"}


def project(w, source="int f(int unused) { return V; }"):
    (w.dir / ".git").mkdir(parents=True)
    (w / "build").mkdir()
    w.write("include/v.h", "#define V 1")
    w.write("src/m.c", '#include "v.h"', "#include <assert.h>", source)


def in_two(w, command, outcome, make=project, second="elsewhere/second", **options):
    """`command` runs in ROOT/build. Returns the second checkout's cause, if it missed."""
    for name, expected in (("first", "miss"), (second, outcome)):
        w.dir = w.root / name
        make(w)
        words = [word.replace("ROOT", str(w.dir)) for word in command.split()]
        w.zero()
        assert w.same_as_bare(words, cwd=w / "build", **options).status == 0
        assert w.counts() == {expected: 1}, w.why()["causes"]
    return w.why()["causes"][0]["cause"] if outcome == "miss" else None


COMPILE = "-IROOT/include -c ROOT/src/m.c"


@pytest.mark.parametrize("second", ["first2", "f", "first/.worktrees/x", SECOND])
@pytest.mark.parametrize(
    "flags",
    [
        f"-Wextra -MD -MP {COMPILE}",
        f"-g -ffile-prefix-map=ROOT=. -MD -MF ROOT/build/deps -MT m.o {COMPILE} -o ROOT/build/m.o",
        "-I../include -c ../src/m.c -MMD",
    ],
)
def test_hits_carry_their_own_paths(w, cc, flags, second):
    in_two(w, f"{cc} {flags}", "hit", second=second)
    stats = w.stats()
    assert stats["other_checkout_count"] == 1 < stats["phase_profile"]["cross_root_validate_ns"]


@pytest.mark.parametrize("seed", range(10 if FULL else 1))
def test_depfiles_break_their_lines_where_the_compiler_would(w, cc, seed):
    chance = random.Random(seed)
    names = [
        chance.choice(["h", "h ", "h$"]) * chance.randrange(1, 9) + f"{i}.h" for i in range(30)
    ]
    for index in range(12):
        w.dir = w.root / ("r" * chance.randrange(1, 30) + chance.choice(["", " "]) + str(index))
        for name in names:
            w.write(name, f"// {name}")
        w.write("m.c", *(f'#include "{name}"' for name in names))
        targets = [word for i in range(3) for word in ("-MQ", f"{w.dir}/t{i}")]
        w.check([cc, "-MD", "-MP", *targets, "-c", str(w / "m.c")], "hit" if index else "miss")


@pytest.mark.parametrize(
    "source, flags, words",
    [
        ("int x;", "-g", "KILN_REMAP=1"),
        ("char *s = __FILE__;", "", "KILN_REMAP=1"),
        ("void f(int x) { assert(x); }", "", "KILN_REMAP=1"),
        ("int n = sizeof __FILE__;", "", "__FILE__"),
        ("int n = sizeof __BASE_FILE__;", "", "__FILE__"),
        ("int n = sizeof F;", "-DF=__FILE__", "__FILE__"),
        ("int n = sizeof F;", '-DF="ROOT"', "a flag"),
        ("int x;", "-g -gz", "format"),
        ("int x;", "-flto -frandom-seed=1", "format"),
        ("int x;", "-fprofile-generate -frandom-seed=1", "a flag"),
        ("int x;", "-g -ffile-prefix-map=/tmp=.", "part of its path"),
        ("int x;", "-g -ffile-prefix-map=ROOT/src=.", "its path"),
        ("char *s = __FILE__;", "-fdebug-prefix-map=ROOT=.", "its path"),
    ],
)
def test_the_path_would_end_up_in_the_output(w, cc, source, flags, words):
    cause = in_two(w, f"{cc} {flags} {COMPILE}", "miss", lambda w: project(w, source))
    assert cause["kind"] == "other_checkout"
    assert words in cause["text"] or "its path would" in cause["text"]


@pytest.mark.parametrize(
    "source, flags",
    [
        ("void f(int x) { assert(x); }", f"-DNDEBUG {COMPILE}"),
        ("int n = sizeof __FILE__;", "-I../include -c ../src/m.c"),
        ("int n = sizeof __FILE__;", f"-fmacro-prefix-map=ROOT=. {COMPILE}"),
        ("int main(void) { return V; }", "-IROOT/include ROOT/src/m.c -o ROOT/build/m"),
    ],
)
def test_the_path_would_not(w, cc, source, flags):
    in_two(w, f"{cc} {flags}", "hit", lambda w: project(w, source))


def test_assembly_that_escapes_the_path(w, cc):
    for name in ("é", "è"):
        w.dir = w.root / name
        w.write("m.c", "int x;")
        w.check(f"{cc} -g -S m.c", "miss")


def test_clang_names_a_lambda_by_its_file(w):
    source = "template<class T> int n(T) { return sizeof __PRETTY_FUNCTION__; } int v = n([] {});"
    command = f"clang++ -ffile-prefix-map=ROOT=. -x c++ {COMPILE}"
    in_two(w, command, "miss", lambda w: project(w, source))


def test_a_sanitizer_cuts_the_path(w):
    flags = "-fsanitize=undefined -fsanitize-undefined-strip-path-components=-3"
    in_two(
        w,
        f"clang {flags} {COMPILE}",
        "miss",
        lambda w: project(w, "int f(int a) { return a + 1; }"),
    )


@pytest.mark.parametrize(
    "command", ["ld -r -b binary ROOT/src/m.c", "ld.lld -m elf_x86_64 -r -b binary ROOT/src/m.c"]
)
def test_a_linker_names_symbols_after_the_path(w, command):
    assert "KILN_REMAP" not in in_two(w, f"{command} -o m.o", "miss")["text"]


def test_a_script_may_do_anything_with_the_path(w):
    def make(w):
        project(w, "int n = N;")
        w.script("build/cc", 'exec gcc -DN=${#PWD} "$@"')

    assert "script" in in_two(w, f"./cc {COMPILE}", "miss", make)["text"]


def differing(change):
    def make(w):
        project(w)
        if w.dir.name != "first":
            change(w)

    return make


@pytest.mark.parametrize(
    "change",
    [
        lambda w: w.write("include/v.h", "#define V 2"),
        lambda w: w.write("src/v.h", "#define V 2"),
        lambda w: w.write("include/assert.h", "int mine;"),
    ],
    ids=["edited", "shadowed", "system header shadowed"],
)
def test_files_are_checked_in_the_second_checkout(w, cc, change):
    in_two(w, f"{cc} {COMPILE}", "miss", differing(change))


@pytest.mark.parametrize("way", ["include", "link", "dot dot"])
def test_both_checkouts_read_the_first_ones_file(w, way):
    """Each has its own copy, which is as the first one's used to be."""
    shared = w.root / "first/include/v.h"

    def make(w):
        project(w)
        if way == "link":
            w.link("src/other.h", shared)
        else:
            spelling = shared if way == "include" else "../../first/include/v.h"
            w.write("src/other.h", f'#include "{spelling}"')
        w.write("src/m.c", '#include "other.h"', "int v = V;")
        if w.dir.name != "first":
            shared.write_text("#define V 2\n")

    in_two(w, f"gcc {COMPILE}", "miss", make, second="second")


@pytest.mark.parametrize("second, outcome", [("second", "hit"), ("elsewhere/second", "miss")])
def test_a_file_beside_the_checkout(w, second, outcome):
    def make(w):
        project(w, '#include "../../beside.h"')
        (w.dir.parent / "beside.h").write_text(f"int v = {len(str(w.dir.parent))};\n")

    in_two(w, "gcc -I../include -c ../src/m.c", outcome, make, second=second)


def test_the_first_checkout_may_be_gone(w):
    def make(w):
        shutil.rmtree(w.root / "first", ignore_errors=True)
        project(w)

    in_two(w, f"gcc -MD {COMPILE}", "hit", make)
    words = f"gcc -MD {COMPILE}".replace("ROOT", str(w.dir)).split()
    w.zero()
    w.same_as_bare(words, cwd=w / "build")
    assert w.counts() == {"hit": 1} and w.stats()["other_checkout_count"] == 0


def test_a_git_worktree(w):
    w.write("src/m.c", '#include "../v.h"')
    w.write("v.h", "int v;")
    git = "git -c user.name=n -c user.email=e"
    w.must(
        f"sh -c 'git init -q . && git add . && {git} commit -qm m && git worktree add -q ../tree'"
    )
    for directory, outcome in ((w.dir, "miss"), (w.root / "tree", "hit")):
        w.dir = directory
        w.check(f"gcc -MD -c {directory}/src/m.c", outcome, cwd=w / "src")


def test_two_build_directories_of_one_source(w):
    w.dir = w.root / "source"
    project(w)
    for name, outcome in (("b1", "miss"), ("b2", "hit")):
        w.dir = w.root / name
        w.write("build.ninja")
        w.check(f"gcc -MD {COMPILE} -o {w.dir}/m.o".replace("ROOT", f"{w.root}/source"), outcome)


def test_kiln_root_names_a_root_that_nothing_marks(w):
    for env_of, outcome in ((lambda: {}, "miss"), (lambda: {"KILN_ROOT": str(w.dir)}, "hit")):
        w.kiln("cache clear")
        for name, expected in (("one", "miss"), ("two", outcome)):
            w.dir = w.root / name
            w.write("include/v.h", "int v;")
            w.write("src/m.c", "#include <v.h>")
            w.check(f"gcc -I{w.dir}/include -c m.c", expected, cwd=w / "src", env=env_of())


@pytest.mark.parametrize("cc, source", [("gcc", "m.c"), ("clang", "m.c"), ("gcc", "m.s")])
def test_remap_makes_debug_builds_hit(w, cc, source):
    objects = []
    for name, env in (("one", {}), ("another", {}), ("another", {"KILN_RECOMPUTE": "1"})):
        w.dir = w.root / name
        w.write("CMakeLists.txt")
        w.write(source, "char *s = __FILE__;" if source.endswith("c") else "nop")
        done = w.must(f"kiln-cc {cc} -Werror -g -c {w.dir}/{source}", env=REMAP | env)
        objects.append((w / "m.o").read_bytes())
    assert done.stderr == b"" and w.counts() == {"miss": 2, "hit": 1}
    assert len(set(objects)) == 1 and b"/kiln-source" in objects[0]


@pytest.mark.parametrize("kind", ["file", "macro"])
def test_remap_yields_to_the_commands_own_map(w, cc, kind):
    w.write("m.c", "char *s = __FILE__;")
    w.must(f"kiln-cc {cc} -f{kind}-prefix-map={w.dir}=/mine -c {w.dir}/m.c", env=REMAP)
    assert b"/mine/m.c" in (w / "m.o").read_bytes()


@pytest.mark.parametrize(
    "command",
    [
        "nice -n 5 gcc -c m.c",
        "env -u X gcc -c m.c",
        "as m.s -o m.o",
        "clang -cc1 -emit-obj m.c -o m.o",
    ],
)
def test_remap_gives_no_flags_to_what_may_not_take_them(w, command):
    w.write("m.c", "int x;")
    w.write("m.s", "nop")
    assert w.same_as_bare(command, env=REMAP).status == 0


def test_remap_in_a_checkout_that_is_reached_through_a_link(w):
    for name in ("one", "another"):
        w.dir = w.root / name
        w.write("m.c", "int x;")
        (w.root / f"to {name}").symlink_to(name)
        w.must("kiln-cc gcc -g -c m.c", env=REMAP | {"PWD": f"{w.root}/to {name}"})
    assert w.counts() == {"miss": 1, "hit": 1} and b"/kiln-source" in (w / "m.o").read_bytes()


@not_sanitized  # the other tests cover the same code, in a tenth of the time
def test_googletest_in_a_second_directory(w):
    for name in ("ar", "ranlib"):
        w.link(f"links/{name}", w.bin / "kiln-cc")
    options = [f"-DCMAKE_{name.upper()}={w.dir}/links/{name}" for name in ("ar", "ranlib")]
    options += [f"-DCMAKE_CXX_{kind}_LAUNCHER=kiln-cc" for kind in ("COMPILER", "LINKER")]
    for name in ("first", "second checkout"):
        w.dir = shutil.copytree("/usr/src/googletest", w.root / name)
        w.write("empty_test.cc", '#include "gtest/gtest.h"', "TEST(A, B) {}")
        with open(w / "CMakeLists.txt", "a") as file:
            file.write("add_executable(t empty_test.cc)\ntarget_link_libraries(t gtest_main)\n")
        w.must(["cmake", "-G", "Ninja", "-B", "build", "-DCMAKE_BUILD_TYPE=Debug", *options])
        w.zero()
        w.must(f"ninja -C build {'all' if FULL else 't'}", env=REMAP, timeout=600)
    assert w.counts() == {"hit": 14 if FULL else 8}
    assert b"PASSED" in w.must("build/t").stdout

    gdb = ["gdb", "-nx", "-batch", "build/t"]
    seen = w.must([*gdb, "-ex", "list main", "-ex", "info source"]).stdout.decode()
    assert "source file is /kiln-source/googletest/src/gtest_main.cc" in seen
    assert "Compilation directory is /kiln-source/build" in seen
    substitute = f'set substitute-path /kiln-source "{w.dir}"'
    assert b"RUN_ALL_TESTS" in w.must([*gdb, "-ex", substitute, "-ex", "list main,+10"]).stdout


def test_a_read_only_cache_serves_another_checkout(w):
    for name, env in (("one", {}), ("two", {"KILN_READ_ONLY": "1"})):
        w.dir = w.root / name
        w.write("m.c", "int x;")
        w.check("gcc -c m.c", "hit" if env else "miss", env=env)
    assert w.stats()["command_count"] == 1 and os.listdir(w.dir) == ["m.c"]
