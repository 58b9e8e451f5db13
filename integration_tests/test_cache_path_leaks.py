"""A checkout's path can decide the result of a C compiler or a linker without standing in it.
Such a run serves no other checkout."""

import json
import os
import shutil

import pytest
from checkout_harness import FIRST, SECOND, changing_first, enter, in_two
from harness import PATIENT_REMOTE

PASTE = ["#define CAT(a, b) a##b", "#define S(x) #x", "#define JOIN(a, b) S(a/b)"]
COMPILE = "-c ROOT/m.c"


# Flags.


@pytest.mark.parametrize(
    "compiler, flag",
    [
        ("clang -fsanitize=undefined", "-fsanitize-ignorelist=list.txt"),
        ("clang -fsanitize-coverage=trace-pc", "-fsanitize-coverage-ignorelist=list.txt"),
        ("clang -fxray-instrument", "-fxray-attr-list=xray.txt"),
        ("gcc -finstrument-functions", "-finstrument-functions-exclude-file-list=vendor"),
        ("gcc -Wextra", "-fmessage-length=60"),
        ("gcc -Wextra", "-fdiagnostics-format=json"),
    ],
)
def test_a_flag_that_is_not_known_to_be_blind(w, compiler, flag):
    files = {
        "m.c": "int f(int x, int unused) { return x + 1; }",
        "list.txt": "src:*/vendor/*",
        "xray.txt": ["[always]", "src:*/vendor/*"],
    }
    command = (
        f"{compiler.split()[0]} {flag} {compiler.split()[1]} -ffile-prefix-map=ROOT=. {COMPILE}"
    )
    assert flag in in_two(w, command, files, "miss")


def test_the_flags_of_an_ordinary_build(w, cc):
    flags = "-O2 -g -std=c11 -fPIC -fvisibility=hidden -fno-common -fstack-protector-strong -Wall"
    flags += " -Werror -march=x86-64 -pthread -pipe -Wp,-D_FORTIFY_SOURCE=2 -Wa,--noexecstack"
    flags += " -MD -MT m.o -MF m.o.d -o m.o -ffile-prefix-map=ROOT=. @more"
    in_two(w, f"{cc} {flags} {COMPILE}", {"m.c": "int x = N;", "more": "-DN=1"}, "hit")
    assert w.stats()["other_checkout_count"] == 1


@pytest.mark.parametrize(
    "flag, outcome",
    [
        ("-finstrument-functions-exclude-file-list=vendor", "miss"),
        ("%{E:-MD side.d}", "miss"),
        ("-O1", "hit"),
    ],
)
@pytest.mark.parametrize("name", ["x.specs", "redhat-hardened-cc1"])
def test_a_flag_in_a_spec_file(w, name, flag, outcome):
    files = {"m.c": "void f(void) {}", name: ["*cc1_options:", f"+ %{{!r:{flag}}}"]}
    in_two(w, f"gcc -finstrument-functions -specs={name} {COMPILE}", files, outcome)


@pytest.mark.parametrize(
    "flag, name",
    [
        ("-Wl,--version-script=ROOT/v.map", "t,wo"),
        ("-Wl,-Map=ROOT/l.map", "t%2Fwo"),
        ("-fuse-ld=lld -o ROOT/l.so", "t%2Fwo"),
    ],
)
def test_a_flag_gives_a_character_of_the_path_a_meaning(w, flag, name):
    for checkout, status in ("one", 0), (name, 1):
        enter(w, checkout, {"m.c": "int x;", "v.map": "{ global: x; };"})
        w.must("gcc -c m.c")
        command = f"gcc -shared m.o {flag.replace('ROOT', str(w.dir))}"
        assert w.same_as_bare(command.split()).status == status


def test_a_list_that_clang_reads_unasked(w):
    real = w.must("clang -print-resource-dir").stdout.decode().strip()
    w.write("bin/clang").unlink()
    shutil.copy(os.path.realpath(shutil.which("clang")), w / "bin/clang")
    resources = w.must(f"{w.dir}/bin/clang -print-resource-dir").stdout.decode().strip()
    assert resources != real
    w.write(f"{resources}/share/ubsan_ignorelist.txt", "src:*/vendor/*")
    command = f"{w.dir}/bin/clang -fsanitize=undefined -ffile-prefix-map=ROOT=. {COMPILE}"
    assert "ignorelist" in in_two(w, command, {"m.c": "int f(int x) { return x + 1; }"}, "miss")


# Sources.


@pytest.mark.parametrize(
    "source, way",
    [
        ("int n = sizeof CAT(__FI, LE__);", "__FILE__"),
        ("int f(void) { return __builtin_strlen(CAT(__builtin_, FILE)()); }", "__builtin_FILE"),
        (
            "#include <assert.h>\nint n;\n__attribute__((always_inline)) inline void\n"
            "__assert_fail(const char *e, const char *f, unsigned l, const char *p)\n"
            "{ n = __builtin_strlen(f); __builtin_trap(); }\n"
            "void g(volatile int *x) { assert(*x); }",
            "__FILE__",
        ),
    ],
    ids=["pasted", "builtin", "inlined handler"],
)
def test_a_source_measures_its_path(w, cc, source, way):
    assert way in in_two(w, f"{cc} -O2 {COMPILE}", {"m.c": [*PASTE, source]}, "miss")


def test_a_pragma_hides_a_branch_from_the_preprocessor(w):
    source = ['#pragma GCC target("avx2")', "#ifdef __AVX2__", "int n = sizeof __FILE__;", "#endif"]
    assert "__FILE__" in in_two(w, f"gcc {COMPILE}", {"m.c": source}, "miss")


@pytest.mark.parametrize(
    "use",
    [
        "int n = sizeof CAT(__BASE_, FILE__);",
        "int f(void) { return __builtin_strlen(__builtin_FILE()); }",
        "#ifndef __builtin_FILE\n"
        "int f(void) { return __builtin_strlen(__builtin_FILE()); }\n#endif",
        "int f(void) { return __builtin_strlen(CAT(__builtin_, FILE)()); }",
        "#define T(x) S(x)\nint n = sizeof T(__FILE__);",
        f'#include "v.h"\n#include JOIN(TOP,{FIRST}/v.h)',
        f'#include "v.h"\nasm(".incbin \\"TOP/" "{FIRST}/v.h\\"");',
    ],
    ids=[
        "base file",
        "builtin",
        "tested builtin",
        "pasted builtin",
        "stringified",
        "include",
        "incbin",
    ],
)
def test_what_else_a_pragma_can_hide(w, use):
    source = [*PASTE, '#pragma GCC optimize("O2")', "#ifdef __OPTIMIZE__", use, "#endif"]
    files = {"m.c": source, "v.h": "int one;"}
    in_two(w, f"gcc {COMPILE}", files, "miss", prepare=changing_first(w, "v.h"))


@pytest.mark.parametrize("pragma", ['target("avx2")', 'optimize("O3")'])
@pytest.mark.parametrize(
    "command, use",
    [
        ("gcc -MD -fstack-usage", "1"),
        ("g++ -O2", "1"),
        ("gcc -g -gsplit-dwarf -ffile-prefix-map=ROOT=.", "sizeof __FILE__"),
    ],
)
def test_a_source_with_a_pragma_is_shared(w, pragma, command, use):
    source = [f"#pragma GCC {pragma}", "#include <stdio.h>"]
    source += ["#if __AVX2__ || __OPTIMIZE__", '#include "v.h"', "#endif"]
    in_two(w, f"{command} {COMPILE}", {"m.c": source, "v.h": f"int n = {use};"}, "hit")


@pytest.mark.parametrize("flag", ["-DHERE=__builtin_FILE()", "-include pre.h", "-imacros pre.h"])
def test_a_pragma_hides_a_macro_that_is_defined_before_the_source(w, flag):
    use = "int f(void) { return __builtin_strlen(HERE); }"
    source = ['#pragma GCC optimize("O2")', "#ifdef __OPTIMIZE__", use, "#endif"]
    files = {"m.c": source, "pre.h": "#define HERE __builtin_FILE()"}
    in_two(w, f"gcc {flag} {COMPILE}", files, "miss")


def test_a_branch_that_only_the_preprocessor_takes(w):
    source = [*PASTE, '#pragma GCC optimize("O2")', "#ifndef __OPTIMIZE__"]
    source += [f"#if __has_include(JOIN(TOP,{FIRST}/v.h))", "#endif", "#endif"]
    command = "gcc -E -P ROOT/m.c -o m.i -ffile-prefix-map=ROOT=."
    assert "names a checkout" in in_two(w, command, {"m.c": source}, "miss")


def test_a_trial_writes_nothing_that_a_spec_file_asks_for(w):
    files = {
        "m.c": 'asm(".macro m\\n.endm");',
        "su.specs": ["*cc1:", "+ -fstack-usage"],
        "m.su": "kept",
    }
    in_two(w, f"gcc -specs=su.specs {COMPILE} -o n.o", files, "miss")


def test_the_pragmas_of_gccs_own_headers(w):
    in_two(w, f"gcc {COMPILE}", {"m.c": ["#include <immintrin.h>", "int n;"]}, "hit")


@pytest.mark.parametrize(
    "source",
    [
        "#define LOG() puts(__FILE__)\nint x;",
        "#include <assert.h>\nstatic inline void unused(int x) { assert(x); }",
    ],
)
def test_a_source_only_mentions_its_path(w, cc, source):
    in_two(w, f"{cc} {COMPILE}", {"m.c": source}, "hit")


@pytest.mark.parametrize("flag, outcome", [("", "miss"), ("-ffile-prefix-map=ROOT=.", "hit")])
def test_source_location(w, flag, outcome):
    source = ["#include <source_location>", "using L = std::CAT(source_, location);"]
    source += ["int n = __builtin_strlen(L::current().file_name());"]
    in_two(w, f"g++ -std=c++20 -O2 {flag} -c ROOT/m.cc", {"m.cc": PASTE + source}, outcome)


@pytest.mark.parametrize(
    "source, outcome",
    [
        ("template<class T> int n(T) { return sizeof CAT(__PRETTY_, FUNCTION__); }", "miss"),
        (
            "int size; struct A { template<class T> operator T *() { size = sizeof __func__;"
            " return 0; } }; template<class T> int n(T) { T *p = A(); return size; }",
            "miss",
        ),
        (
            "#include <assert.h>\nvoid f(int x) { assert(x); }\n"
            "template<class T> int n(T) { return sizeof __func__; }",
            "hit",
        ),
    ],
    ids=["function", "conversion", "assertion"],
)
def test_clang_names_a_type_by_its_file(w, source, outcome):
    files = {"m.cc": [*PASTE, source, "int v = n([] {});"]}
    in_two(w, "clang++ -O2 -ffile-prefix-map=ROOT=. -c ROOT/m.cc", files, outcome)


@pytest.mark.parametrize(
    "command, source",
    [
        ("gcc-11 -g -gsplit-dwarf -c ROOT/m.c", ""),
        ("clang --target=x86_64-pc-windows-msvc -S ROOT/m.cc", "namespace { int v; } int *p = &v;"),
        (
            "clang -x objective-c++ -c ROOT/m.cc",
            "template<class T> struct W { T t; };"
            "int f() { auto l = [] {}; return sizeof(@encode(W<decltype(l)>)); }",
        ),
    ],
    ids=["split DWARF", "anonymous namespace", "encoding"],
)
def test_a_compiler_derives_a_name_or_an_id_from_the_path(w, command, source):
    files = {"m.cc": source, "m.c": "int f(int x) { return x + 1; }"}
    in_two(w, f"{command} -ffile-prefix-map=ROOT=.", files, "miss")


def test_a_linker_script_includes_a_fragment(w):
    files = {
        "m.c": "int f(void) { return 1; }",
        "x.ld": "SECTIONS { INCLUDE part.ld .text : { *(.text) } }",
        "part.ld": ".early : { */vendor/*.o(.text) }",
    }
    command = "ld -e f -T x.ld ROOT/m.o -o image"
    assert "part.ld" in in_two(w, command, files, "miss", prepare=lambda: w.must("gcc -c m.c"))


@pytest.mark.parametrize(
    "source",
    [
        f"#include JOIN(TOP,{FIRST}/v.h)",
        f'#include "v.h"\n#include JOIN(TOP,{FIRST}/v.h)',
        f'asm(".inc" "bin \\"TOP/" "{FIRST}/v.h\\"");',
        f'#include "v.h"\nasm("\\056inc" "bin \\"TOP/" "{FIRST}/v.h\\"");',
    ],
    ids=["include", "and its own", "incbin", "incbin of a header"],
)
def test_a_pasted_path_names_the_first_checkout(w, cc, source):
    files = {"m.c": [*PASTE, source], "v.h": "int one;"}
    in_two(w, f"{cc} {COMPILE}", files, "miss", prepare=changing_first(w, "v.h"))


def test_a_pasted_path_asks_for_a_file_of_the_first_checkout(w, cc):
    files = {"m.c": [*PASTE, f"#if __has_include(JOIN(TOP,{FIRST}/v.h))", "int found;", "#endif"]}
    in_two(w, f"{cc} -c m.c", files, "miss", prepare=changing_first(w, "v.h"))


def test_a_variable_names_the_first_checkout(w):
    files = {"m.c": "#include <v.h>", "inc/v.h": "int one;"}
    env = {"CPATH": f"{w.root}/{FIRST}/inc"}

    def prepare():
        if w.dir != w.root / FIRST:
            (w.root / FIRST / "inc/v.h").write_text("int two;\n")

    in_two(w, "gcc -c m.c", files, "miss", prepare=prepare, env=env)


@pytest.mark.parametrize(
    "name, source",
    [
        ("m.S", [*PASTE, ".irpc c, CAT(__FI, LE__)", "nop", ".endr"]),
        ("m.s", [".macro take a, b", '.include "\\a/\\b"', ".endm", f"take TOP, {FIRST}/v.inc"]),
    ],
)
def test_assembler_macros(w, name, source):
    files = {name: source, "v.inc": ".byte 1"}
    in_two(w, f"gcc -c ROOT/{name}", files, "miss", prepare=changing_first(w, "v.inc"))


ASSEMBLY = [".macro put op, n", ".rept \\n", ".\\op 1", ".endr", ".endm"]
ASSEMBLY += [".irp n, 1, 2", "put byte, \\n", ".endr", '.include "v.inc"', '.incbin "v.inc"']
INLINE_ASSEMBLY = [f"__asm__({json.dumps(chr(10).join(ASSEMBLY))});"]


@pytest.mark.parametrize(
    "name, source", [("m.S", ASSEMBLY), ("m.s", ASSEMBLY), ("m.c", INLINE_ASSEMBLY)]
)
def test_assembly_with_macros_and_includes_is_shared(w, cc, name, source):
    in_two(w, f"{cc} -IROOT/inc -c ROOT/{name}", {name: source, "inc/v.inc": ".byte 1"}, "hit")


def test_an_assembler_macro_reads_a_header_of_the_first_checkout(w, cc):
    source = ['#include "v.inc"', ".macro take a, b, c", '.inc\\a "\\b/\\c"', ".endm"]
    files = {"m.S": [*source, f"take bin, TOP, {FIRST}/v.inc"], "v.inc": ".byte 1"}
    cause = in_two(w, f"{cc} -c ROOT/m.S", files, "miss", prepare=changing_first(w, "v.inc"))
    assert "names a checkout" in cause


def test_gcc_shortens_the_path_of_a_system_header(w):
    """In the first checkout the way to the header is shorter than its real path."""
    way = "inc/../" * (len(str(w.root)) // 7 + 3) + "inc"
    files = {"m.c": "#include <v.h>", "inc/v.h": "int n = sizeof __FILE__;"}
    assert "length" in in_two(w, f"gcc -isystem {way} -c m.c", files, "miss", names=("x" * 60, "y"))


@pytest.mark.parametrize("way, first_free", [("ROOT/", "three"), ("./", "two")])
def test_the_proof_is_made_once_and_only_if_need_be(w, cc, way, first_free):
    for name, outcome in (("one", "miss"), ("two", "hit"), ("three", "hit")):
        enter(w, name, {"m.c": ["#include <stdio.h>", "int x;"]})
        w.zero()
        command = f"kiln-cc {cc} -c {way.replace('ROOT', str(w.dir))}m.c; grep wchar /proc/$$/io"
        written = int(w.must(["bash", "-c", command]).stdout.split()[1])
        assert w.counts() == {outcome: 1}
        # The expansion is far larger than the object.
        assert outcome == "miss" or (written > 8000) == (name == "two" != first_free)


@pytest.mark.parametrize("value, hit_count", [("1", 1), ("sizeof CAT(__FI, LE__)", 0)])
def test_an_entry_of_the_shared_store_needs_the_same_proof(w, other, store, value, hit_count):
    env = {"KILN_REMOTE": store.url} | PATIENT_REMOTE
    for machine, name in ((w, FIRST), (other, SECOND)):
        enter(machine, name, {"m.c": [*PASTE, f"int n = {value};"]})
        machine.same_as_bare(["gcc", "-c", f"{machine.dir}/m.c"], env=env)
        machine.kiln("cache flush")
    assert other.stats()["remote_hit_count"] == hit_count
    assert hit_count or "__FILE__" in other.why()["causes"][0]["cause"]["text"]


def test_a_third_machine_takes_the_proof_from_the_shared_store(w, store):
    w.env |= {"KILN_REMOTE": store.url} | PATIENT_REMOTE
    uploads = []
    for name in (FIRST, SECOND, "third"):
        enter(w, name, {"m.c": "int n;"})
        w.must(["kiln-cc", "gcc", "-c", f"{w.dir}/m.c"])
        w.kiln("cache flush")
        uploads.append(w.stats()["remote_upload_bytes"])
        w.kiln("cache clear")
    # Only a machine that has had to expand the source has something new to publish.
    assert 0 < uploads[0] < uploads[1] == uploads[2] and w.stats()["remote_hit_count"] == 2


# Links and archives.


@pytest.mark.parametrize("linker", ["ld", "ld.lld"])
@pytest.mark.parametrize(
    "rule, outcome",
    [
        (".early : { */vendor/*.o(.text) }", "miss"),
        (".early : { *(EXCLUDE_FILE(*vendor*) .text) }", "miss"),
        (
            ".early : { KEEP(*crtend?.o(.init)) *f.o(SORT(.text*)) } /DISCARD/ : { *(.comment) }",
            "hit",
        ),
    ],
)
def test_a_linker_script_picks_files(w, linker, rule, outcome):
    files = {"f.c": "void _start(void) {}", "x.ld": f"SECTIONS {{ {rule} .text : {{ *(.text) }} }}"}
    command = f"{linker} -T x.ld ROOT/f.o -o image"
    in_two(w, command, files, outcome, prepare=lambda: w.must("gcc -c f.c"))


def test_a_linker_knows_a_shared_file_by_the_checkouts_link_to_it(w):
    w.write("f.c", "void _start(void) {}")
    w.must("gcc -c f.c")
    shared = w / "f.o"
    files = {"x.ld": "SECTIONS { .early : { */vendor/*(.text) } }"}
    in_two(w, "ld -T x.ld ROOT/f.o", files, "miss", prepare=lambda: w.link("f.o", shared))


def test_a_linker_script_sorts_files(w):
    w.write("g.c", "void g(void) { for (;;); }")
    w.must("gcc -c g.c")
    (w.root / "shared").mkdir()
    shutil.move(w / "g.o", w.root / "shared")
    files = {"f.c": "void _start(void) {}", "x.ld": "SECTIONS { .text : { SORT(*)(.text) } }"}
    command = f"ld -T x.ld ROOT/f.o {w.root}/shared/g.o -o image"
    assert "x.ld" in in_two(w, command, files, "miss", prepare=lambda: w.must("gcc -c f.c"))


def test_a_linker_script_enters_the_first_checkout_from_above(w):
    def prepare():
        w.must("gcc -c f.c")
        if w.dir != w.root / FIRST:
            w.must(f"gcc -O2 -c f.c -o {w.root}/{FIRST}/f.o")

    files = {"f.c": "void _start(void) {}", "x.ld": f"SEARCH_DIR(TOP) INPUT({FIRST}/f.o)"}
    in_two(w, "ld x.ld -o image", files, "miss", prepare=prepare)


def test_a_thin_archive_in_another_root(w):
    enter(w, "source", {"f.c": "int f;"})
    w.must("gcc -c f.c")
    for build in ("build", "deeper/build"):
        (w.root / build).mkdir(parents=True)
        w.must(f"kiln-cc ar rcT ../{build}/x.a f.o")
        assert w.must(f"nm {w.root}/{build}/x.a").stderr == b""


# Diagnostics.


def test_diagnostics_that_escape_the_path(w):
    files = {"m.c": '#include "v.h"', "v.h": "#pragma message __FILE__"}
    for names in (("é", "plain"), ("simple", "è")):
        w.kiln("cache clear")
        in_two(w, f"gcc {COMPILE}", files, "miss", names=names, env={"LANG": "C"})


@pytest.mark.parametrize(
    "command, names, outcome",
    [
        ("clang -v -c m.c", ("o ne", "two"), "miss"),
        ("clang -v -c a:b.c", ("one", "t wo"), "miss"),
        ("gcc -v -fsyntax-only -IROOT m.c", ("one", "t'wo"), "miss"),
        ("clang -v -c m.c", ("one", "two"), "hit"),
    ],
)
def test_a_driver_quotes_the_path_in_its_commands(w, command, names, outcome):
    in_two(w, command, {"m.c": "int x;", "a:b.c": "int x;"}, outcome, names=names)


@pytest.mark.parametrize(
    "objects, names, outcome",
    [
        ("-static m.o l.so", ("attempt", "prog123"), "miss"),
        ("NAME.dir/m.o", ("cmTC_11111", "cmTC_22222"), "hit"),
    ],
)
def test_a_linkers_message_has_the_name_of_its_output(w, objects, names, outcome):
    w.write("m.c", "int f(void); int main(void) { return f(); }")
    w.must("gcc -fPIC -c m.c")
    w.must("gcc -shared m.o -o l.so")
    for name, expected in zip(names, ("miss", outcome)):
        (w / f"{name}.dir").mkdir()
        shutil.copy(w / "m.o", w / f"{name}.dir")
        assert w.check(f"gcc {objects.replace('NAME', name)} -o {name}", expected).status == 1


def test_a_drivers_command_has_the_name_of_its_output_as_a_word(w):
    w.write("m.c", "int x;")
    (w / "t").mkdir()
    for name in "isystem", "tmp_other":
        w.check(f"clang -v -c m.c -o {w / 't' / name}", "miss", env={"TMPDIR": str(w / "t")})


def test_clang_breaks_lines_on_a_terminal(w):
    def on_terminal(command, **options):
        main, terminal = os.openpty()
        with open(main, "rb", buffering=0) as text:
            done = w.run(command, stderr=terminal, **options)
            os.write(terminal, b"END")
            os.close(terminal)
            done.stderr = b""
            while not done.stderr.endswith(b"END"):
                done.stderr += text.read(4096)
        return done

    files = {"m.c": "#warning " + "many words " * 30}
    env = {"COLUMNS": "120", "TERM": "dumb"}
    assert "lines" in in_two(w, f"clang {COMPILE}", files, "miss", env=env, runner=on_terminal)
