"""C++ modules, and the newest gcc, clang and CMake, which only tools/test --full installs."""

import os
import tempfile

import pytest
from checkout_harness import FIRST, SECOND, enter, in_two
from harness import only_in_full
from machine import toolchain

# Modules, with Debian's compilers.

WITH_MODULES = "g++ -std=c++20 -fmodules-ts"
HEADER_AND_MAP = {"m.cc": ['#include "h.h"', "int v = V;"], "h.h": "#define V 1", "map": "$root ."}
each_repository = pytest.mark.parametrize(
    "mapper, repository", [("-fmodule-mapper=map", "."), ("", "gcm.cache")]
)


@each_repository
def test_a_source_that_imports_nothing_is_shared(w, mapper, repository):
    files = HEADER_AND_MAP | {f"{repository}/other": ""}
    in_two(w, f"{WITH_MODULES} {mapper} -MD -c ROOT/m.cc", files, "hit")


@each_repository
def test_a_header_is_compiled_later_in_the_second_checkout(w, mapper, repository):
    """gcc looks for it under its absolute path, whose first name differs between the two."""
    files = HEADER_AND_MAP | {f"{repository}/other": ""}
    files["h.h"] = ["#ifdef TWO", "#define V 2", "#else", "#define V 1", "#endif"]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as top:
        command = f"{WITH_MODULES} {mapper} -c ROOT/m.cc"
        in_two(w, command, files, "hit", names=(FIRST, f"{top}/two"))
        command = command.replace("ROOT", str(w.dir))
        before = w.effect(command).files["m.o"]
        w.must(f"{WITH_MODULES} -DTWO -x c++-header -c {w.dir}/h.h")
        if mapper:
            (w / "gcm.cache/var").rename(w / "var")
        w.zero()
        assert w.check(command, "miss").files["m.o"] != before


def test_a_mapper_names_another_repository(w):
    files = HEADER_AND_MAP | {"map": "$root modules"}
    command = f"{WITH_MODULES} -fmodule-mapper=map -c ROOT/m.cc"
    assert "map could treat files by their paths" in in_two(w, command, files, "miss")


def test_an_imported_function_takes_its_callers_path(w):
    w.write("a.cc", "export module A;", "export constexpr int n(const char *f = __builtin_FILE())")
    with open(w / "a.cc", "a") as source:
        source.write("{ return __builtin_strlen(f); }")
    w.must(f"{WITH_MODULES} -c a.cc")
    files = {"m.cc": ["import A;", "constinit int v = n();"], "map": f"A {w.dir}/gcm.cache/A.gcm"}
    assert "A.gcm" in in_two(w, f"{WITH_MODULES} -fmodule-mapper=map -c ROOT/m.cc", files, "miss")


def test_clang_under_another_name_keeps_its_own_modules(w):
    w.write("m.c", "int m;")
    w.link("bin/cc", "/usr/bin/clang")
    w.uncached("bin/cc -fmodules -c m.c", "implicit_modules")


# Newer toolchains.

GCCS = ["gcc-14", "gcc-15", "newest"]
each_gcc = pytest.mark.parametrize("name", GCCS)
each_compiler = pytest.mark.parametrize(
    "name, compiler", [*((name, "g++") for name in GCCS), ("newest", "clang++")]
)

START = ["cmake_minimum_required(VERSION 3.28)", "project(p CXX)", "set(CMAKE_CXX_STANDARD 20)"]
PLAIN = {
    "CMakeLists.txt": [*START, "add_executable(app main.cpp f.cpp)"],
    "f.h": "int f(unsigned);",
    "main.cpp": ['#include "f.h"', "int main() { return f(7); }"],
    "f.cpp": [
        '#include "f.h"',
        "#include <vector>",
        "int f(unsigned n) { return std::vector<int>(n, n)[0]; }",
    ],
}
WITH_MODULE = {
    "CMakeLists.txt": [
        *START,
        "add_executable(app main.cpp)",
        "target_sources(app PRIVATE FILE_SET CXX_MODULES FILES m.cppm)",
    ],
    "m.cppm": ["export module m;", "export inline int f() { return 7; }"],
    "main.cpp": ["import m;", "int main() { return f(); }"],
}


def configure(w, name, compiler, flags=""):
    w.must(
        [toolchain("newest") / "cmake", "-GNinja", "-Bout", f"-DCMAKE_CXX_FLAGS={flags}"]
        + [f"-DCMAKE_CXX_COMPILER={toolchain(name) / compiler}", "-DCMAKE_CXX_COMPILER_WORKS=1"]
    )


def build(w, prefix=""):
    """Builds from nothing. Returns every product."""
    w.must("ninja -C out clean")
    w.zero()
    w.must(f"{prefix} ninja -C out -d keepdepfile")
    files = [w / "out/app", *(w / "out/CMakeFiles/app.dir").iterdir()]
    return {path.name: path.read_bytes() for path in files}


def counts_of_build(w, env=""):
    """The products must be those of a build without the cache."""
    products = build(w, f"env {env} kiln build --")
    counts = w.counts()
    bare = build(w, f"env {env} KILN_DISABLE=1 kiln build --" if "REMAP" in env else f"env {env}")
    assert [name for name in products | bare if products.get(name) != bare.get(name)] == []
    return counts


@only_in_full
@each_compiler
@pytest.mark.parametrize("flags, env", [("", ""), ("-g", "KILN_REMAP=1")])
def test_a_project_is_shared_between_checkouts(w, name, compiler, flags, env):
    """Two compiles and a link. gcc also scans each source; clang has another program for that."""
    steps = 5 if compiler == "g++" else 3
    for checkout, outcome in (FIRST, "miss"), (SECOND, "hit"):
        enter(w, checkout, PLAIN)
        configure(w, name, compiler, flags)
        assert counts_of_build(w, env) == {outcome: steps}
    assert w.run("out/app").returncode == 7


@only_in_full
@each_compiler
def test_a_project_with_a_module(w, name, compiler):
    """A compiled module holds its checkout's path, and gcc's also holds the time."""
    steps = 5 if compiler == "g++" else 3
    env = "SOURCE_DATE_EPOCH=1000"
    enter(w, FIRST, WITH_MODULE)
    configure(w, name, compiler)
    assert counts_of_build(w, env) == {"miss": steps}
    os.utime(w / "m.cppm", (1000, 1000))
    assert counts_of_build(w, env) == {"hit": steps}
    w.write("m.cppm", "export module m;", "export inline int f() { return 8; }")
    counts_of_build(w, env)
    assert w.run("out/app").returncode == 8
    enter(w, SECOND, WITH_MODULE)
    configure(w, name, compiler)
    assert counts_of_build(w, env) == {"miss": 2, "hit": steps - 2}


@only_in_full
@each_gcc
@pytest.mark.parametrize("flags", ["", "-flto-partition=max"])
def test_a_link_with_lto(w, name, flags):
    gcc = toolchain(name) / "gcc"
    w.write("main.c", "int f(int);", "int main(int n, char **v) { return f(n); }")
    for value in (1, 2):
        w.write("f.c", f"__attribute__((noinline)) int f(int n) {{ return n + {value}; }}")
        w.must(f"{gcc} -O2 -flto -c main.c f.c")
        w.cached(f"{gcc} -O2 -flto=auto {flags} main.o f.o -o app")


@only_in_full
@pytest.mark.parametrize(
    "flags",
    [
        "--target=x86_64-pc-windows-msvc -mno-incremental-linker-compatible",
        "--target=x86_64-w64-mingw32 -mno-incremental-linker-compatible -g",
        "--target=arm64-apple-macos11 -g",
        "--target=wasm32 -g",
    ],
)
def test_clangs_objects_for_other_systems_are_shared(w, flags):
    command = f"{toolchain('newest')}/clang {flags} -ffile-prefix-map=ROOT=/k -c ROOT/m.c"
    in_two(w, command, {"m.c": "int f(int x) { return x + 1; }"}, "hit")


@only_in_full
@pytest.mark.parametrize("flags, is_hit", [("-Xclang -fno-pch-timestamp", True), ("", False)])
def test_clangs_precompiled_header_says_whether_it_has_timestamps(w, flags, is_hit):
    clang = toolchain("newest") / "clang"
    w.write("p.h", "#define V 1")
    w.write("m.c", "int v = V;")
    make = f"{clang} {flags} -x c-header -c p.h -o p.pch"
    use = f"{clang} -include-pch p.pch -c m.c"
    w.cached(make)
    w.must(make)
    w.cached(use)
    os.utime(w / "p.h", (1000, 1000))
    assert (w.same_as_bare(use).status == 0) == is_hit
    assert ("hit" in w.counts()) == is_hit
    w.zero()
    (w / "p.pch").unlink()
    w.check(make, "hit" if is_hit else "miss")
