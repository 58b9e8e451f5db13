"""Objects for other processors and systems, and the outputs that compilers write beside objects."""

import os

import pytest
from checkout_harness import FIRST, enter, in_two
from machine import require, rust_bin

WINDOWS = "--target=x86_64-pc-windows-msvc -mno-incremental-linker-compatible"
MINGW = "--target=x86_64-w64-mingw32"
MAC = "--target=arm64-apple-macos11"
WASM = "--target=wasm32"
BIG_ENDIAN = "--target=powerpc-linux-gnu"
MAP = "-ffile-prefix-map=ROOT=/k"
FUNCTION = {"m.c": ["int zeros[9999];", "int f(int x) { return x + 1; }"]}
each_format = pytest.mark.parametrize("target", [BIG_ENDIAN, MINGW, MAC, WASM])


# Objects.


@pytest.mark.parametrize(
    "compiler",
    [
        f"clang {BIG_ENDIAN} -g",
        "clang --target=s390x-linux-gnu -g",
        f"clang {MINGW} -g",
        f"clang {WINDOWS}",
        f"clang {MAC} -g",
        "clang --target=i386-apple-macos10.12 -g",
        f"clang {WASM} -g",
    ],
)
def test_an_object_is_shared(w, compiler):
    in_two(w, f"{compiler} {MAP} -c ROOT/m.c", FUNCTION, "hit")


def test_a_32_bit_object_and_its_library_are_shared(w):
    require("x86-64")
    in_two(w, f"gcc -m32 -g {MAP} -c ROOT/m.c", FUNCTION, "hit")
    in_two(w, "gcc -m32 -fPIC -shared -nostdlib m.c -o m.so", FUNCTION, "hit")


@each_format
def test_debug_information_cuts_the_path_in_two(w, target):
    """clang gives a file from where it parts with the directory of the compile."""
    command = f"clang {target} -g -fdebug-compilation-dir={w.root}/vendor/x -IROOT/in -c m.c"
    files = {"m.c": "#include <h.h>", "in/h.h": FUNCTION["m.c"]}
    assert "could end up in m.o" in in_two(w, command, files, "miss")


@each_format
def test_a_wide_string_holds_the_path(w, target):
    source = ["#define W(s) L##s", "#define WIDE(s) W(s)", "const void *p = WIDE(__FILE__);"]
    assert "__FILE__" in in_two(w, f"clang {target} -c ROOT/m.c", {"m.c": source}, "miss")


@pytest.mark.parametrize(
    "flags",
    [
        f"{MAC} -flto",
        f"{WASM} -flto",
        "--target=powerpc-ibm-aix -fintegrated-as",
    ],
)
def test_a_format_hides_the_path(w, flags):
    assert "whose format hides it" in in_two(w, f"clang {flags} -c m.c", FUNCTION, "miss")


@pytest.mark.parametrize(
    "compiler, outcome",
    [
        ("gcc -Wa,--compress-debug-sections=zlib", "hit"),
        ("gcc -Wa,--compress-debug-sections=zstd", "hit"),
        (f"clang {BIG_ENDIAN} -gz", "hit"),
        ("gcc -Wa,--compress-debug-sections=zlib-gnu", "miss"),
    ],
)
def test_compressed_sections_are_searched(w, compiler, outcome):
    """The long names make each section worth compressing."""
    name = f"{'m' * 200}.c"
    files = {name: [f"int a_name_that_is_worth_compressing_{i};" for i in range(50)]}
    command = f"{compiler} -g -c {name} -o m.o"
    names = ("a" * 99, "b" * 99)
    in_two(w, f"{command} {MAP}", files, outcome, names=names)
    cause = in_two(w, command, files, "miss", names=names)
    assert ("would end up" if outcome == "hit" else "format hides") in cause
    assert str(w.dir).encode() not in w.effect(command).files["m.o"][2]


def test_codeview_has_the_path_in_spite_of_a_map(w):
    in_two(w, f"clang {WINDOWS} -g {MAP} -c ROOT/m.c", FUNCTION, "miss")


@pytest.mark.parametrize(
    "target, section",
    [(MINGW, ".llvmbc"), (MINGW, ".gnu.lto_long_name"), (MINGW, ".debug$T"), (MAC, "__LLVM,__x")],
)
def test_a_section_of_encoded_data(w, target, section):
    files = {"m.c": f'__attribute__((section("{section}"))) int x = 1;'}
    assert "whose format hides it" in in_two(w, f"clang {target} -c m.c", files, "miss")


@pytest.mark.parametrize(
    "source",
    [
        "namespace { int v; } int *p = &v;",
        f"namespace {{ int {'v' * 5000}; }} int *p = &{'v' * 5000};",
        "namespace { int f() { return __FUNCDNAME__[9] | __FUNCDNAME__[10] << 8; } }"
        " int g() { return f(); }",
    ],
    ids=["name", "digest of a name", "folded"],
)
def test_microsofts_names_hold_a_hash_of_the_path(w, source):
    in_two(w, f"clang {WINDOWS} -O2 {MAP} -c ROOT/m.cc", {"m.cc": source}, "miss")


def test_assembly_cuts_the_path_in_two(w):
    source = w.write("m.c", "#include <h.h>", "int f(void) { return h(); }")
    for name in "one", "two":
        root = w.write(f"{name}/h.h", "static int h(void) { return 1; }").parent
        (w / "build").mkdir(exist_ok=True)
        command = f"clang -g -S -fmacro-prefix-map={root}=. -I{root} {source} -o m.s"
        w.must(f"kiln-cc {command}", cwd=w / "build", env={"KILN_ROOT": str(root)})
        assert f'"{name}/h.h"' in (w / "build/m.s").read_text()


def test_a_32_bit_library_has_the_old_checkout_as_its_rpath(w):
    require("x86-64")
    w.write("m.c", "int l;")
    w.must(f"gcc -m32 -shared -nostdlib m.c -Wl,-rpath,{w.root / FIRST} -o {w.root}/l.so")
    command = f"ld -m elf_i386 -e f ROOT/m.o {w.root}/l.so -o m"
    cause = in_two(w, command, FUNCTION, "miss", prepare=lambda: w.must("gcc -m32 -c m.c"))
    assert "l.so names a checkout" in cause


# Preprocessed text.

INCLUDING = {"m.c": ['#include "h.h"', "#include <stddef.h>", "int m;"], "h.h": "int h;"}


@pytest.mark.parametrize("flags", ["ROOT/m.c", f"-g {MAP} ROOT/m.c", "-g m.c"])
def test_line_markers_are_rewritten(w, cc, flags):
    command = f"{cc} -E {flags} -MD -MF m.d -o m.i"
    in_two(w, command, INCLUDING, "hit")
    enter(w, "third", INCLUDING)
    w.zero()
    w.check(command.replace("ROOT", str(w.dir)), "hit")


def test_line_markers_are_rewritten_for_a_checkout_in_the_other(w):
    in_two(w, "gcc -E ROOT/m.c -o m.i", INCLUDING, "hit", names=("one", "one/inner"))


@pytest.mark.parametrize(
    "source",
    [
        ["const char *f = __FILE__;"],
        ["#if __has_include(__FILE__)", "#include <assert.h>", "#endif", "assert(1);"],
        ["#line 1 JOIN(TOP/vendor,one/x.c)", "int x;"],
        ["#line 1 JOIN(TOP/mine,a_longer_name/x.c)", "int x;"],
    ],
    ids=["macro", "assertion", "old root", "new root"],
)
def test_preprocessed_text_has_the_path_for_another_reason(w, cc, source):
    files = {"m.c": ["#define S(x) #x", "#define JOIN(a, b) S(a/b)", *source]}
    in_two(w, f"{cc} -E ROOT/m.c -o m.i", files, "miss")


@pytest.mark.parametrize("names", [("é", "e"), ("e", "é")])
def test_clang_escapes_a_path_in_a_line_marker(w, names):
    in_two(w, "clang -E ROOT/m.c -o m.i", INCLUDING, "miss", names=names)


# clang's precompiled headers.

NO_TIMESTAMP = "-Xclang -fno-pch-timestamp"


def test_a_precompiled_header_without_timestamps(w):
    w.write("p.h", "#define V 1")
    w.write("m.c", "int v = V;")
    make = f"clang {NO_TIMESTAMP} -x c-header p.h -o p.pch"
    use = "clang -include-pch p.pch -c m.c"
    w.cached(make)
    os.utime(w / "p.h", (1000, 1000))
    w.check(make, "hit")
    w.must(make)
    w.cached(use)
    os.utime(w / "p.h", (2000, 2000))
    w.check(use, "hit")
    w.write("p.h", "#define V 22")
    assert b"has been modified" in w.same_as_bare(use).stderr


@pytest.mark.parametrize("flags", ["", "-gmodules"])
def test_the_flag_does_not_count_where_a_precompiled_header_is_used(w, flags):
    w.write("p.h", "#define V 1")
    w.write("m.c", "int v = V;")
    w.must(f"clang {flags} -x c-header p.h -o p.pch")
    use = f"clang {flags} {NO_TIMESTAMP} -include-pch p.pch -c m.c"
    w.cached(use)
    os.utime(w / "p.h", (1000, 1000))
    assert b"has been modified" in w.same_as_bare(use).stderr


def test_a_precompiled_header_is_built_on_one_with_timestamps(w):
    w.write("p.h", "#define V 1")
    w.write("q.h", "#define W V")
    w.write("m.c", "int v = W;")
    w.must("clang -x c-header p.h -o p.pch")
    w.must(f"clang {NO_TIMESTAMP} -include-pch p.pch -x c-header q.h -o q.pch")
    w.cached("clang -include-pch q.pch -c m.c")
    os.utime(w / "p.h", (1000, 1000))
    assert b"has been modified" in w.same_as_bare("clang -include-pch q.pch -c m.c").stderr


# What rustc emits.


def build_macro(w, body=""):
    w.write(
        "p.rs",
        "extern crate proc_macro; use proc_macro::TokenStream;",
        f'#[proc_macro] pub fn g(_: TokenStream) -> TokenStream {{ {body} "1".parse().unwrap() }}',
    )
    w.write("l.rs", "#[no_mangle] pub fn v() -> i32 { p::g!() }")
    w.must(f"{rust_bin()}/rustc --edition=2021 -C prefer-dynamic --crate-type proc-macro p.rs")
    return f"{rust_bin()}/rustc --edition=2021 --crate-type lib l.rs --extern p=libp.so"


def test_rustc_emits_listings_with_a_macro(w):
    def leave_old_output():
        w.write("l.s", "old").chmod(0o600)
        os.link(w / "l.s", w / "other_name")

    command = build_macro(w) + " --emit=asm,llvm-ir,llvm-bc,mir,obj"
    assert {"l.s", "l.ll", "l.bc", "l.mir", "l.o"} <= w.cached(command).files.keys()
    w.same_as_bare(command, prepare=leave_old_output)
    w.same_as_bare(command, umask=0o077)


def test_a_macro_sets_the_mode_of_a_file_that_it_writes_into(w):
    body = 'let f = std::fs::File::create("made").unwrap();'
    body += "f.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();"
    w.check(build_macro(w, body) + " --emit=asm", "side_effect")


# truncate.


@pytest.mark.parametrize("name, outcome", [("made", "hit"), ("victim", "side_effect")])
def test_a_run_truncates_a_file(w, name, outcome):
    w.write("m.c", "int m;")
    w.write("t.c", "#include <unistd.h>", "int main(int n, char **v) { return truncate(v[1], 2); }")
    w.must("gcc t.c -o cut")
    w.script("cc", "echo text >made", f"./cut {name}", 'exec gcc "$@"')
    w.write("victim", "text")
    w.effect("kiln-cc ./cc -c m.c")
    w.zero()
    assert w.check("./cc -c m.c", outcome).files[name][2] == b"te"
