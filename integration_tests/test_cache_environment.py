"""The environment counts only where it changes something: PATH, the locale, fakeroot and time."""

import os
import shutil
import struct

import pytest
from harness import needs_root, not_sanitized, only_in_full
from machine import require, rust_bin, toolchain

MAIN = "int main(void) { return 0; }"


@pytest.fixture(autouse=True)
def source(w):
    w.write("m.c", MAIN)


def path_with(w, *directories):
    return {"PATH": ":".join([*(str(w.root / name) for name in directories), w.env["PATH"]])}


def put_wrapper(w, directory, tool, *flags):
    path = w.root / directory / tool
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        f'#!/bin/sh\nexec {shutil.which(tool, path="/usr/bin")} {" ".join(flags)} "$@"\n'
    )
    path.chmod(0o755)
    return path


# --- PATH


@pytest.mark.parametrize("command", ["gcc -c m.c", "gcc m.c -o m", "clang m.c -o m"])
def test_other_directories_on_path_cost_no_hit(w, command):
    (w.root / "real").mkdir()
    (w.root / "venv").symlink_to("real")
    w.check(command, "miss", env=path_with(w, "venv"))
    (w.root / "venv").unlink()
    (w.root / "real").rmdir()
    put_wrapper(w, "tools", "true")
    w.check(command, "hit", env=path_with(w, "tools/", "absent"))
    w.check(command, "hit", env={"PATH": f".::{w.env['PATH']}:/sbin"})


def test_a_program_is_printed_as_path_spells_it(w):
    put_wrapper(w, "tools", "true").rename(w.root / "tools/own")
    for end in "//", "/", "//":
        path = {"PATH": f"{w.root}/tools{end}:{w.env['PATH']}"}
        printed = w.must("kiln-cc clang -print-prog-name=own", env=path).stdout
        assert printed.decode() == f"{w.root}/tools{end}own\n"


@pytest.mark.parametrize(
    "tool, flag, command",
    [("as", "--defsym MARK=1", "gcc -c m.c"), ("ld", "--defsym=MARK=1", "gcc m.c -o m")],
)
@pytest.mark.parametrize("first", [["early"], []], ids=["on PATH already", "new on PATH"])
def test_path_leads_to_another_program(w, tool, flag, command, first):
    (w.root / "early").mkdir()
    plain = w.cached(command, env=path_with(w, *first))
    put_wrapper(w, "early", tool, flag)
    w.must(f"kiln-cc {command}", env=path_with(w, "early"))
    assert f"PATH leads to another {tool}" in w.kiln("cache why")
    w.must("rm -f m m.o")
    assert w.same_as_bare(command, env=path_with(w, "early")) != plain


def test_a_relative_directory_on_path(w):
    env = {"PATH": f"tools:{w.env['PATH']}"}
    w.check("gcc -c m.c", "miss")
    w.check("gcc -c m.c", "hit", env=env)
    put_wrapper(w, "work/tools", "as", "--defsym MARK=1")
    w.check("gcc -c m.c", "miss", env=env)


def test_a_directory_that_the_tool_searches_for_itself_too(w):
    command = f"gcc -B{w.root}/own -c m.c"
    (w.root / "own").mkdir()
    w.check(command, "miss", env=path_with(w, "own"))
    put_wrapper(w, "own", "as", "--defsym MARK=1")
    w.check(command, "miss")


@pytest.mark.parametrize("text, outcome", [('""', "hit"), ('env!("PATH")', "miss")])
def test_path_counts_for_a_crate_that_reads_it(w, text, outcome):
    w.env["PATH"] = f"{rust_bin()}:{w.env['PATH']}"
    w.write("m.rs", f'fn main() {{ print!("{{}}", {text}) }}')
    w.check("rustc -Cprefer-dynamic m.rs", "miss")
    w.check("rustc -Cprefer-dynamic m.rs", outcome, env=path_with(w, "venv"))


# --- The locale


@pytest.mark.parametrize(
    "command, outcome",
    [
        ("gcc -g m.c -o m", "hit"),
        ("gcc -dumpmachine", "hit"),
        ("clang -Wall -Dmain=f(void);static/**/int/**/g -c m.c", "hit"),
        ("gcc -Wall -Dmain=f(void);static/**/int/**/g -c m.c", "miss"),
        ("gcc m.c -o m -Wl,-Map=m.map", "miss"),
    ],
)
def test_the_character_set_counts_only_where_it_shows(w, command, outcome):
    w.must(f"kiln-cc {command}")
    w.zero()
    w.must(f"kiln-cc {command}", env={"LANG": "C"})
    assert w.counts() == {outcome: 1}


def test_lc_all_overrides_the_other_variables(w):
    w.write("m.c", "static int unused;")
    w.check("gcc -Wall -c m.c", "miss", env={"LC_ALL": "C"})
    w.check("gcc -Wall -c m.c", "hit", env={"LC_ALL": "C", "LANG": "de_DE", "LANGUAGE": "de"})


def test_text_that_nobody_sees_does_not_count(w):
    w.write("m.c", "static int unused;")
    for language in "C", "C.UTF-8":
        w.must(["sh", "-c", f"LANG={language} kiln-cc gcc -Wall -c m.c >/dev/null 2>&1"])
    assert w.counts() == {"miss": 1, "hit": 1}
    w.zero()
    w.check("gcc -Wall -c m.c", "miss")


def catalog(original, translation):
    header = struct.pack("<7I", 0x950412DE, 0, 1, 28, 36, 0, 0)
    tables = struct.pack("<4I", len(original), 44, len(translation), 45 + len(original))
    return header + tables + original + b"\0" + translation + b"\0"


@needs_root
def test_a_catalog_that_translates_a_word_of_the_object(w):
    require("mounts")
    w.write("m.c", "void f(int n, ...) { __builtin_va_list v; __builtin_va_start(v, n); }")
    (w / "catalogs/xx/LC_MESSAGES").mkdir(parents=True)
    (w / "catalogs/xx/LC_MESSAGES/gcc-12.mo").write_bytes(catalog(b"<built-in>", b"<translated>"))
    compile = "kiln-cc gcc -g -c m.c; grep -ac translated m.o"
    w.script(
        "steps",
        "mount --bind catalogs /usr/share/locale",
        *(f"LANGUAGE={language} {compile}" for language in ("", "yy", "yy:xx_XX", "zz")),
        "kiln down >&2",
    )
    assert w.must("unshare -m ./steps").stdout.split() == [b"0", b"0", b"1", b"0"]
    assert w.counts() == {"miss": 2, "hit": 2}


# --- fakeroot


def under_fakeroot(w, command):
    return w.must(["fakeroot", "sh", "-c", command]).stdout


@not_sanitized
@pytest.mark.parametrize("order", [1, -1])
def test_entries_pass_in_and_out_of_fakeroot(w, order):
    bare = w.effect("gcc m.c -o m").files
    for prefix in ["fakeroot", ""][::order]:
        assert w.effect(f"{prefix} kiln-cc gcc m.c -o m").files == bare
    assert w.counts() == {"miss": 1, "hit": 1}


@not_sanitized
def test_fakeroot_hears_that_an_old_output_is_gone(w):
    compile = "kiln-cc gcc -c m.c"
    assert (
        under_fakeroot(w, f"{compile}; ln m.o n; chown 7 m.o; rm n; {compile}; stat -c %u m.o")
        == b"0\n"
    )
    assert w.counts() == {"miss": 2}


@not_sanitized
def test_a_script_under_fakeroot_is_uncached(w):
    w.script("cc", 'exec gcc "$@"')
    under_fakeroot(w, "kiln-cc ./cc -c m.c")
    assert w.counts() == {"socket": 1}


# --- Time


def test_a_time_macro_that_is_never_expanded(w, cc):
    w.write("m.c", "#define STAMP __DATE__ __TIME__ /* or __TIMESTAMP__ */", MAIN)
    w.check(f"{cc} -DOTHER=__TIME__ -c m.c", "miss")
    w.check(f"{cc} -DOTHER=__TIME__ -c m.c", "hit", env={"SOURCE_DATE_EPOCH": "86400"})


@pytest.mark.parametrize("zone", [{}, {"TZ": "UTC0"}, {"TZ": ""}])
def test_a_time_macro_under_a_fixed_epoch(w, zone):
    w.write("m.c", "char date[] = __DATE__ __TIME__;")
    effects = [w.cached("gcc -c m.c", env={"SOURCE_DATE_EPOCH": s} | zone) for s in ("1", "99999")]
    assert effects[0] != effects[1]
    w.must("kiln-cc gcc -c m.c", env=zone)
    assert w.counts() == {"time_macros": 1}


@only_in_full
@pytest.mark.parametrize("zone", [":", "", "UTC0"])
def test_clang_turns_the_epoch_into_a_date_in_any_zone(w, zone):
    w.write("m.c", "__DATE__")
    for epoch, date in ("1", b"Jan  1 1970"), ("999999", b"Jan 12 1970"):
        env = {"SOURCE_DATE_EPOCH": epoch, "TZ": zone}
        assert date in w.must(f"kiln-cc {toolchain('newest')}/clang -E m.c", env=env).stdout


@only_in_full
@pytest.mark.parametrize("mode", ["-c -o m.o", "-S -o m.s", "-S -o -"])
def test_codeview_records_the_epoch(w, mode):
    flags = "--target=x86_64-windows-msvc -mno-incremental-linker-compatible"
    command = f"{toolchain('newest')}/clang {flags} -g {mode} m.c"
    effects = [w.cached(command, env={"SOURCE_DATE_EPOCH": s}) for s in ("1", "99999")]
    assert effects[0] != effects[1]


@pytest.mark.parametrize("compiler, macro", [("gcc", "__TIMESTAMP__"), ("clang-14", "__DATE__")])
def test_a_time_macro_that_ignores_the_epoch(w, compiler, macro):
    os.utime(w.write("m.c", f"char date[] = {macro};"), (1000, 1000))
    w.must(f"kiln-cc {compiler} -c m.c", env={"SOURCE_DATE_EPOCH": "1"})
    assert w.counts() == {"time_macros": 1}
