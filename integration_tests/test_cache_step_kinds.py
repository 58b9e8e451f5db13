"""What people declare as steps, in the real tools that start them."""

import shutil

from build_harness import build
from harness import only_in_full
from machine import rust_bin


def declare(w, *patterns):
    w.write("kiln.yaml", "steps:", *(f'  - command: "{pattern}"' for pattern in patterns))


def step_outcomes(report):
    steps = [row for row in report["commands"] if row["action"] == "ACTION_STEP"]
    return sorted(row["outcome"].removeprefix("OUTCOME_") for row in steps)


def test_after_an_edit_only_the_tests_that_depend_on_it_run(w):
    w.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.20)",
        "project(p C)",
        "enable_testing()",
        "foreach(name a b)",
        "add_executable(test_${name} ${name}.c)",
        "add_test(${name} test_${name})",
        "endforeach()",
    )
    declare(w, "*/test_*")
    w.write("b.c", "int main(void) { return 0; }")
    w.must("touch a.c")
    w.must("cmake -GNinja -B out")

    def run_tests(source, status=0):
        w.write("a.c", source)
        w.must("ninja -C out")
        return step_outcomes(build(w, "ctest --test-dir out", status=status))

    assert run_tests("int main(void) { return 0; }") == ["MISS", "MISS"]
    assert run_tests("int n; int main(void) { return n; }") == ["HIT", "MISS"]
    for _ in range(2):
        assert run_tests("int main(void) { return 1; }", status=8) == ["HIT", "UNCACHED"]


def test_a_build_script_of_cargo(w):
    w.env["PATH"] = f"{rust_bin()}:{w.env['PATH']}"
    w.env |= {"CARGO_HOME": str(w.root / "home"), "CARGO_INCREMENTAL": "0"}
    w.write("Cargo.toml", "[package]", 'name = "p"', 'version = "0.1.0"', 'edition = "2021"')
    w.write(
        "build.rs",
        'fn main() { let out = std::env::var("OUT_DIR").unwrap();',
        'std::fs::copy("value", out + "/value").unwrap(); }',
    )
    w.write(
        "src/main.rs", 'fn main() { print!("{}", include!(concat!(env!("OUT_DIR"), "/value"))) }'
    )
    declare(w, "*/build-script-build")
    for value, outcome in (("1", "MISS"), ("1", "HIT"), ("2", "MISS")):
        shutil.rmtree(w / "target", ignore_errors=True)
        w.write("value", value)
        report = build(w, "cargo run -q")
        assert (report.stdout.decode(), step_outcomes(report)) == (value, [outcome])


@only_in_full
def test_configure_and_libtool(w):
    macros = ["AC_INIT([p], [1])", "AM_INIT_AUTOMAKE([foreign no-dependencies])", "LT_INIT"]
    w.write("configure.ac", *macros, "AC_CONFIG_FILES([Makefile])", "AC_OUTPUT")
    w.write("Makefile.am", "lib_LTLIBRARIES = libp.la", "libp_la_SOURCES = p.c")
    w.write("p.c", "int p;")
    w.must("autoreconf -i")
    declare(w, "*/configure", "/bin/*sh ./libtool *")
    libraries = set()
    for outcome in ("MISS", "HIT"):
        shutil.rmtree(w / "out", ignore_errors=True)
        (w / "out").mkdir()
        report = build(w, "sh -c 'cd out && ../configure && make'")
        assert step_outcomes(report) == [outcome] * 3
        libraries.add((w / "out/.libs/libp.so").read_bytes())
        w.must("make -C out -q libp.la")
    assert len(libraries) == 1
