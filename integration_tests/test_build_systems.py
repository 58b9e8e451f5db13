"""`kiln build` around real build systems, and around all the ways in which they start a tool."""

import os
import shutil

import pytest
from build_harness import build, use_rust, write_crate, write_project, write_sources
from harness import PRELOAD, wait_for


def write_cmake(w):
    w.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)",
        "project(app C)",
        "add_library(ab a.c b.c)",
        "add_executable(app main.c)",
        "target_link_libraries(app ab)",
    )
    return "cmake -B out -G Ninja -DCMAKE_C_COMPILER=/usr/bin/gcc", "ninja -C out"


def write_meson(w):
    library = "static_library('ab', 'a.c', 'b.c')"
    w.write(
        "meson.build", "project('app', 'c')", f"executable('app', 'main.c', link_with: {library})"
    )
    return "env CC=/usr/bin/gcc meson setup out", "ninja -C out"


def write_autotools(w):
    macros = "AC_INIT([app],[1]) AM_INIT_AUTOMAKE([foreign]) AC_PROG_CC AM_PROG_AR LT_INIT"
    w.write("configure.ac", *macros.split(), "AC_CONFIG_FILES([Makefile])", "AC_OUTPUT")
    w.write(
        "Makefile.am",
        "noinst_LTLIBRARIES = libab.la",
        "libab_la_SOURCES = a.c b.c",
        "bin_PROGRAMS = app",
        "app_SOURCES = main.c",
        "app_LDADD = libab.la",
    )
    w.must("autoreconf --install")
    return (
        "sh -c 'mkdir out && cd out && ../configure --disable-shared CC=/usr/bin/gcc'",
        "make -C out",
    )


def compiles(report):
    return [c["outcome"] for c in report["commands"] if c["action"] == "ACTION_COMPILE"]


def mentions_of_kiln(w):
    marks = (b"kiln-cc", b"KILN_", bytes(w.kiln_dir), b"redirect-", b"LD_PRELOAD=")
    files = [path for path in w.dir.rglob("*") if path.is_file()]
    return [(path, mark) for path in files for mark in marks if mark in path.read_bytes()]


@pytest.mark.parametrize("write", [write_cmake, write_meson, write_autotools])
def test_a_project_configured_before_or_during(w, write):
    write_sources(w)
    configure, make = write(w)
    w.must(configure)
    assert compiles(build(w, make)) == ["OUTCOME_MISS"] * 3
    program = (w / "out/app").read_bytes()

    shutil.rmtree(w / "out")
    assert compiles(build(w, configure))
    report = build(w, make)
    assert compiles(report) == ["OUTCOME_HIT"] * 3
    assert report.names("critical_path")[-1] == "link out/app"
    assert mentions_of_kiln(w) == []

    w.zero()
    w.must(f"{make} clean"), w.must(make)
    assert w.counts() == {}
    assert (w / "out/app").read_bytes() == program
    assert w.must("out/app").stdout == b"3"


def test_make_and_the_launcher_share_their_entries(w, cc):
    write_project(w, shutil.which(cc))
    names = [f"{cc} main.c", f"{cc} a.c", f"{cc} b.c", "ar libab.a", "link app"]
    assert build(w, "make").outcomes == dict.fromkeys(names, "MISS")
    assert build(w, "make -B").outcomes == dict.fromkeys(names, "HIT")
    launched = build(w, ["make", "-B", f"CC=kiln-cc {shutil.which(cc)}"])
    assert launched.outcomes == dict.fromkeys(names, "HIT")
    assert launched.totals["command_count"] == 5
    assert w.must("./app").stdout == b"3"


def test_cargo_with_its_build_scripts_and_their_compilers(w):
    use_rust(w)
    w.env["CARGO_INCREMENTAL"] = "0"
    write_crate(w, "part", "pub fn two() -> u8 { 2 }")
    w.write("part/c.c", "int c;")
    w.write(
        "part/build.rs",
        'fn main() { let out = std::env::var("OUT_DIR").unwrap() + "/c.o";',
        'std::process::Command::new("cc").args(["-c", "c.c", "-o", &out]).status().unwrap(); }',
    )
    main = 'fn main() { print!("{}", part::two()) }'
    write_crate(w, "app", main, "[dependencies]", 'part.path = "part"', kind="main")
    names = ["rustc part (build script)", "cc part/c.c", "rustc part", "rustc app (bin)"]
    report = build(w, "cargo build")
    assert report.outcomes == dict.fromkeys(names, "MISS")
    assert report.names("critical_path") == [names[0], *names[2:]]
    assert b"Compiling" not in w.must("cargo build").stderr
    assert mentions_of_kiln(w) == []

    w.must("cargo clean")
    report = build(w, "cargo run")
    assert (report.outcomes, report.stdout) == (dict.fromkeys(names, "HIT"), b"2")


CALLS = {
    "execl": 'execl(P, "gcc", A, NULL)',
    "execle": 'execle(P, "gcc", A, NULL, bare)',
    "execlp": 'execlp("gcc", "gcc", A, NULL)',
    "execv": "execv(P, words)",
    "execve": "execve(P, words, environ)",
    "execvp": 'execvp("gcc", words)',
    "execvpe": 'execvpe("gcc", words, environ)',
    "vfork": "vfork() ? wait(&s) < 0 || s : execv(P, words)",
    "posix_spawn": "posix_spawn(&s, P, 0, 0, words, environ) || wait(&s) < 0 || s",
    "posix_spawnp": 'posix_spawnp(&s, "gcc", 0, 0, words, environ) || wait(&s) < 0 || s',
    "system": 'system("gcc -c b.c")',
    "popen": 'pclose(popen("gcc -c b.c", "r"))',
}


def test_every_way_to_start_a_tool(w):
    write_sources(w)
    w.write(
        "start.c",
        *(f"#include <{name}.h>" for name in "spawn stdio stdlib string unistd sys/wait".split()),
        '#define P "/usr/bin/gcc"',
        '#define A "-c", "b.c"',
        'char *words[] = {"gcc", A, NULL}, *bare[] = {"PATH=/usr/bin", NULL};',
        "int main(int count, char **way) { int s;",
        *(f'if (!strcmp(way[1], "{name}")) return {call};' for name, call in CALLS.items()),
        "return 1; }",
    )
    w.must("gcc -D_GNU_SOURCE start.c -o start")
    for name in CALLS:
        assert list(build(w, f"./start {name}").work) == ["gcc b.c"], name
        (w / "b.o").unlink()


def test_the_command_may_be_the_compiler_itself(w):
    write_sources(w)
    outcomes = [build(w, "gcc -c a.c").outcomes for _ in range(2)]
    assert outcomes == [{"gcc a.c": "MISS"}, {"gcc a.c": "HIT"}]


def test_a_script_named_like_a_compiler_counts_once_and_sees_nothing_of_kiln(w):
    write_project(w, "bin/gcc")
    w.script("bin/gcc", "env >&2", 'exec /usr/bin/gcc "$@"')
    done = w.must("kiln build --quiet -- make a.o")
    assert b"PATH=" in done.stderr
    assert b"KILN_BUILD" not in done.stderr and b"LD_PRELOAD" not in done.stderr
    assert sum(w.counts().values()) == 1


def test_a_build_that_ran_no_tool_that_kiln_saw_gets_a_warning(w):
    write_sources(w)
    w.link("translate", "/usr/bin/gcc")
    done = w.must("kiln build -- sh -c 'gcc --version && ./translate -c a.c'")
    assert b"warning: it ran no compiler, linker or archiver that Kiln saw" in done.stderr
    assert b"warning" not in w.must("kiln build -- gcc -c a.c").stderr


def test_programs_that_would_refuse_the_library_run_without_it(w):
    w.write("m.c", "int main(void) { return 0; }")
    w.must("gcc -fsanitize=address m.c -o checked")
    w.must("gcc -static m.c -o static")
    for command in ("./checked", "sh -c './checked && ./static && exit'"):
        assert w.must(f"kiln build --quiet -- {command}").stderr == b""


def test_the_users_own_preloads_stay(w):
    write_project(w)
    report = build(w, "sh -c 'make -s a.o && echo $LD_PRELOAD'", env=PRELOAD)
    assert report.stdout == b"libm.so.6\n" and report.outcomes == {"gcc a.c": "MISS"}


def test_spaces_and_accents_in_kiln_dir_and_the_checkout(other):
    write_project(other)
    done = other.must("kiln build --quiet -- make")
    assert done.stderr == b""
    assert set(build(other, "make -B").outcomes.values()) == {"HIT"}


def test_a_process_that_outlives_the_build_compiles_as_if_bare(w):
    write_sources(w)
    os.mkfifo(w / "go")
    build(w, "sh -c '(read _ <go; gcc -c a.c; echo $? >status) >out 2>&1 &'")
    (w / "go").write_text("\n")
    wait_for(lambda: (w / "status").exists() and (w / "status").read_text())
    assert ((w / "status").read_text(), (w / "out").read_text()) == ("0\n", "")
    assert w.counts() == {}


def test_without_a_usable_kiln_dir_the_build_runs_bare(w):
    write_project(w)
    done = w.must("kiln build -- make", env={"KILN_DIR": "/dev/null/kiln"})
    assert b"building without Kiln" in done.stderr and b"/dev/null/kiln" in done.stderr
    assert w.must("./app").stdout == b"3"


def test_a_disabled_cache_still_gives_a_report(w):
    write_project(w)
    report = build(w, "make", env={"KILN_DISABLE": "1"})
    assert {c["cause"]["reason"] for c in report.work.values()} == {"disabled"}
    assert report.needs_of("ar libab.a") == {"gcc a.c", "gcc b.c"}
    assert report.needs_of("link app") == {"gcc main.c", "ar libab.a"}
    assert report.names("critical_path") == report.longest_chain("link app")
