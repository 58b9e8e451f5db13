"""rustc and clippy, by hand and under cargo."""

import json
import os
import shutil
import subprocess

import pytest
from harness import PRELOAD, RUNFILES, TIMEOUT, not_sanitized, only_in_full
from machine import require, rust_bin

LIBRARY = "rustc --edition 2021 --crate-type lib --emit=dep-info,metadata,link l.rs"
NEW_SHELL = {"CI": "1", "TERM": "vt100", "NO_COLOR": "1", "RUST_BACKTRACE": "1", "JOB": "42"}


@pytest.fixture(autouse=True)
def rust(w):
    w.env["PATH"] = f"{rust_bin()}:{w.env['PATH']}"
    w.env |= {"CARGO_HOME": str(w.root / "home"), "CARGO_INCREMENTAL": "0"}


def macro(w, expression):
    """Builds libp.so, whose g!() is the expression's debug text, and an l.rs that uses it."""
    w.write(
        "p.rs",
        "extern crate proc_macro; use proc_macro::*;",
        "#[proc_macro] pub fn g(_: TokenStream) -> TokenStream {",
        f'    TokenTree::from(Literal::string(&format!("{{:?}}", {expression}))).into()',
        "}",
    )
    w.write("l.rs", "pub static V: &str = p::g!();")
    w.must("rustc --edition 2021 --crate-type proc-macro p.rs")
    return f"{LIBRARY} --extern p=libp.so"


@pytest.mark.parametrize(
    "flags",
    [
        "--crate-type lib --emit=dep-info,metadata,link",
        "--crate-type lib --emit=metadata --out-dir made/here",
        "--crate-type lib --emit=asm,llvm-ir,obj",
        "--crate-type cdylib -g",
        "--crate-type bin -O",
        "--test",
        "@flags",
    ],
)
def test_kinds_of_crate(w, flags):
    w.write("flags", "--crate-type", "lib")
    w.write("m.rs", "mod part; pub fn main() { let unused = part::V; }")
    for value in (1, 2):
        w.write("part.rs", f"pub const V: u8 = {value};")
        effect = w.cached(f"rustc {flags} m.rs")
        assert effect.status == 0 and b"unused variable" in effect.stderr


def test_what_the_source_includes(w):
    w.write(
        "l.rs", 'pub static V: (&str, Option<&str>) = (include_str!("t"), option_env!("TERM"));'
    )
    for text, env in (("1", {}), ("2", {}), ("2", {"TERM": ""}), ("2", {"TERM": "dumb"})):
        w.write("t", text)
        w.cached(LIBRARY, env=env)


def test_a_macro_reads_a_file(w):
    command = macro(w, 'std::fs::read_to_string("k").ok()')
    w.cached(command)
    for value in (1, 2):
        w.write("k", value)
        w.cached(command)
    w.write("k", 2)
    w.check(command, "hit")


def test_a_macro_lists_a_directory_that_rustc_searches_too(w):
    command = macro(w, 'std::fs::read_dir("d").unwrap().count()') + " -L d"
    for name in "ab":
        w.write(f"d/{name}")
        w.cached(command)


@pytest.mark.parametrize("name", ["KNOB", "SHLVL", "TMPDIR"])
def test_a_macro_reads_a_variable(w, name):
    command = macro(w, f'std::env::var("{name}").ok()')
    for env in ({}, {name: "/tmp"}, {name: "/var/tmp"}):
        w.cached(command, env=env)
    w.check(command, "hit", env=NEW_SHELL)


def test_rustdoc_is_cached_only_for_the_first_crate_in_a_directory(w):
    macro(w, 'std::env::var("KNOB")')
    w.write("l.rs", "#[doc = p::g!()] pub fn f() {}")
    w.write("second.rs")
    command = "rustdoc --edition 2021 --extern p=libp.so l.rs"
    for knob in ("one", "two"):
        assert knob.encode() in w.cached(command, env={"KNOB": knob}).files["doc/l/fn.f.html"][2]
    w.must(f"kiln-cc {command}", env={"KNOB": "one"})
    w.must("kiln-cc rustdoc second.rs")
    assert w.counts() == {"hit": 1, "side_effect": 1}
    assert '["l","second"]' in (w / "doc/crates.js").read_text()


def test_rustdoc_runs_if_another_takes_the_lock_during_a_hit(w):
    w.write("l.rs")
    bare = w.cached("rustdoc l.rs")
    too_late = "strace -o /dev/null -e inject=?link,linkat:error=EEXIST:when=1"
    assert w.effect(f"{too_late} kiln-cc rustdoc l.rs") == bare
    assert w.counts() == {"miss": 1} and w.why()["misses"][0]["cause"]["kind"] == "output_blocked"


def test_a_wrapper_in_rust(w):
    run = 'std::process::Command::new("gcc").args(std::env::args().skip(1)).status().unwrap()'
    w.write("cc.rs", f"fn main() {{ {run}; }}")
    w.write("m.c", "int x;")
    w.must("rustc cc.rs")
    w.cached("./cc -c m.c")


def test_a_macro_walks_the_environment(w):
    command = macro(w, 'std::env::vars().filter(|v| v.0.starts_with("APP_")).count()')
    for env in ({}, {"APP_A": "1"}, {"APP_A": "1", "APP_B": "1"}):
        w.cached(command, env=env)


def test_a_macro_sees_nothing_of_the_agent(w):
    command = macro(w, '(std::env::var("LD_PRELOAD"), std::env::vars().count())')
    w.cached(command)


@pytest.mark.parametrize("preload", ["", PRELOAD["LD_PRELOAD"]])
def test_a_macro_is_observed_beside_a_preloaded_library(w, preload):
    command = macro(w, '(std::env::var("KNOB"), std::env::var("LD_PRELOAD"))')
    for value in "12":
        w.cached(command, env=PRELOAD | {"LD_PRELOAD": preload, "KNOB": value})


def c_call(declaration, call):
    return f'{{ extern "C" {{ fn {declaration}; }} unsafe {{ {call} }} }}'


@pytest.mark.parametrize(
    "expression",
    [
        "std::time::SystemTime::now() > std::time::UNIX_EPOCH",
        c_call("time(t: usize) -> i64", "time(0) > 0"),
        c_call("getrandom(p: *mut u8, n: usize, f: u32) -> isize", "getrandom(&mut 0, 1, 0)"),
    ],
    ids=["now", "time", "getrandom"],
)
def test_a_macro_reads_the_clock_or_takes_a_chance(w, expression):
    w.uncached(macro(w, expression), "time_macros")


@pytest.mark.parametrize(
    "metadata", ['std::fs::metadata("k")', 'std::fs::File::open("k").unwrap().metadata()']
)
def test_a_macro_reads_the_mtime_of_a_file_that_it_reads(w, metadata):
    command = macro(w, f'(std::fs::read("k"), {metadata}.unwrap().modified())')
    w.write("k", "1")
    for mtime in (1000, 2000):
        os.utime(w / "k", (mtime, mtime))
        w.cached(command)


def test_a_macro_asks_whether_the_output_exists(w):
    command = macro(w, 'std::path::Path::new("libl.rlib").exists()')
    fresh = w.cached(command)
    again = w.check(command, "miss", prepare=lambda: w.write("libl.rlib", "old"))
    assert fresh.files != again.files


@pytest.mark.parametrize("path", ["/proc/sys/kernel/hostname", "/proc/cpuinfo", "/proc/stat"])
def test_a_macro_reads_of_the_machine(w, path):
    w.uncached(macro(w, f'std::fs::read("{path}").is_ok()'), "special_file")


def test_a_macro_runs_a_program(w):
    command = macro(w, 'std::process::Command::new("./helper").output().unwrap().stdout')
    w.script("helper", "echo $KNOB; cat k")
    for text, value in ("11", "21", "22"):
        w.write("k", text)
        w.cached(command, env={"KNOB": value})


def test_only_the_crates_that_it_looks_for_count_in_a_searched_directory(w):
    w.write("dep.rs", "pub const V: u8 = 1;")
    w.write("l.rs", "extern crate dep; pub static V: u8 = dep::V;")
    build_dep = "rustc --crate-type lib --out-dir deps dep.rs"
    w.must(f"{build_dep} -C metadata=1 -C extra-filename=-1")
    w.cached(f"{LIBRARY} -L deps")
    w.must(f"{build_dep} --crate-name unrelated")
    w.write("deps/notes.txt")
    w.check(f"{LIBRARY} -L deps", "hit")
    w.must(f"{build_dep} -C metadata=2 -C extra-filename=-2")
    assert b"multiple candidates" in w.cached(f"{LIBRARY} -L deps").stderr


def test_an_rlib_that_pipelining_has_not_written_yet(w):
    w.write("low.rs", "pub const V: u8 = 1;")
    w.write("mid.rs", "pub const V: u8 = low::V;")
    w.write("l.rs", "pub static V: u8 = mid::V;")
    build = "rustc --edition 2021 --crate-type lib --emit=metadata,link --out-dir deps"
    w.must(f"{build} low.rs")
    w.must(f"{build} mid.rs --extern low=deps/liblow.rmeta")
    command = f"{LIBRARY} -L dependency=deps --extern mid=deps/libmid.rmeta"
    (w / "deps/liblow.rlib").rename(w.root / "aside")
    w.check(command, "miss")
    (w.root / "aside").rename(w / "deps/liblow.rlib")
    w.check(command, "hit")


def test_metadata_is_announced_while_a_miss_is_still_running(w):
    """Its linker waits for a pipe, which this test opens only once it has the notice."""
    w.write("l.rs", "pub fn f() {}")
    os.mkfifo(w / "gate")
    w.script("linker", "cat gate", 'exec cc "$@"')
    process = w.start(
        "kiln-cc rustc --crate-type lib,cdylib --emit=metadata,link -C linker=./linker l.rs"
        " --error-format=json --json=artifacts"
    )
    assert json.loads(process.stderr.readline())["emit"] == "metadata"
    assert (w / "libl.rmeta").exists() and process.poll() is None
    (w / "gate").write_text("")
    assert process.wait(TIMEOUT) == 0


def test_a_hit_announces_metadata_too(w):
    w.write("l.rs", "pub fn f() {}")
    effect = w.cached(f"{LIBRARY} --error-format=json --json=artifacts")
    assert b'"emit":"metadata"' in effect.stderr


@pytest.mark.parametrize("style", ["pipe", "fifo"])
def test_the_jobserver_lends_its_tokens_and_gets_them_back(w, style):
    w.write(
        "l.rs",
        *(f"pub mod m{i} {{ pub fn f() -> String {{ {i}.to_string() }} }}" for i in range(8)),
    )
    os.mkfifo(w.root / "tokens")
    reader = os.open(w.root / "tokens", os.O_RDWR)
    writer = os.open(w.root / "tokens", os.O_WRONLY)
    os.write(writer, b"+++")
    address = f"{reader},{writer}" if style == "pipe" else f"fifo:{w.root}/tokens"
    effect = w.cached(
        f"{LIBRARY} -C codegen-units=8",
        env={"CARGO_MAKEFLAGS": f"-j --jobserver-auth={address}"},
        pass_fds=[reader, writer] if style == "pipe" else [],
    )
    assert effect.stderr == b"" and len(os.read(reader, 10)) == 3
    os.close(reader)
    os.close(writer)


def small_workspace(w):
    """A binary with a warning and a test, a build script, a macro and a library."""
    w.write("Cargo.toml", "[workspace]", 'members = ["app"]', 'resolver = "2"')
    for name, more in (
        ("app", '[dependencies]\nlow = { path = "../low" }\nmac = { path = "../mac" }'),
        ("low", ""),
        ("mac", "[lib]\nproc-macro = true"),
    ):
        w.write(
            f"{name}/Cargo.toml",
            f'[package]\nname = "{name}"\nedition = "2021"',
            'version = "0.1.0"',
            more,
        )
    w.write("low/build.rs", 'fn main() { println!("cargo:rustc-env=BUILT=1") }')
    w.write("low/src/lib.rs", 'pub fn f() -> &\'static str { return env!("BUILT"); }')
    w.write(
        "mac/src/lib.rs",
        "use proc_macro::TokenStream;",
        '#[proc_macro] pub fn two(_: TokenStream) -> TokenStream { "2".parse().unwrap() }',
    )
    w.write(
        "app/src/main.rs",
        'fn main() { let unused = 0; println!("{}{}", low::f(), mac::two!()) }',
        "#[test] fn it_runs() {}",
    )


# Before a clean build, cargo asks for the compiler's version twice, and once about the target.
QUESTION_COUNT = 3
REPEATED_QUESTION_COUNT = 1


def cargo(w, arguments, env=None, **options):
    """Returns the run and its counts."""
    w.zero()
    done = w.must(f"cargo {arguments}", env={"RUSTC_WRAPPER": "kiln-cc"} | (env or {}), **options)
    return done, w.counts()


@pytest.mark.parametrize(
    "arguments, evidence",
    [
        ("run", b"12\n"),
        ("run --release", b"12\n"),
        ("test", b"1 passed"),
        ("clippy", b"needless_return"),
    ],
)
def test_cargo(w, arguments, evidence):
    small_workspace(w)
    cold, counts = cargo(w, arguments)
    assert evidence in cold.stdout + cold.stderr
    assert counts == {"miss": counts["miss"], "hit": REPEATED_QUESTION_COUNT}
    assert cargo(w, arguments)[1] == {}, "cargo takes the outputs for fresh"
    cargo(w, "clean")
    warm, again = cargo(w, arguments, NEW_SHELL)
    assert evidence in warm.stdout + warm.stderr
    # An answer is plain text, which another terminal could get in colour.
    asked = QUESTION_COUNT - REPEATED_QUESTION_COUNT
    assert again == {"hit": sum(counts.values()) - asked, "miss": asked}
    assert [miss["source"] for miss in w.why()["misses"]] == [""] * asked
    assert cargo(w, arguments)[1] == {}


def test_cargo_rebuilds_what_an_edit_touches(w):
    small_workspace(w)
    cargo(w, "build")
    source = w / "mac/src/lib.rs"
    original = source.read_text()
    for text, printed, outcome in (
        (original.replace('"2"', '"3"'), b"13\n", "miss"),
        (original, b"12\n", "hit"),
    ):
        source.write_text(text)
        done, counts = cargo(w, "run")
        assert (done.stdout, counts) == (printed, {outcome: 2})


def test_incremental_compiles_pass_through(w):
    small_workspace(w)
    done, counts = cargo(w, "run", {"CARGO_INCREMENTAL": "1"})
    questions = {"miss": QUESTION_COUNT - REPEATED_QUESTION_COUNT, "hit": REPEATED_QUESTION_COUNT}
    assert (done.stdout, counts) == (b"12\n", {"incremental": 4} | questions)
    assert "incremental" in w.must("kiln cache why app/src/main.rs").stdout.decode()


@pytest.mark.parametrize("name", ["second", "sec ond é"])
def test_a_second_checkout(w, name):
    small_workspace(w)
    first = w.dir
    second = shutil.copytree(first, w.root / "deeper" / name)
    cargo(w, "build")
    w.dir = second
    cargo(w, "build")
    assert sum(miss["source"].endswith(".rs") for miss in w.why()["misses"]) >= 3
    assert "KILN_REMAP=1" in w.must("kiln cache why").stdout.decode()

    def build(directory, env):
        w.dir = directory
        cargo(w, "clean")
        done, counts = cargo(w, "build", {"KILN_REMAP": "1"} | env)
        files = {path: path.read_bytes() for path in directory.glob("target/debug/deps/*")}
        return counts, files, [line for line in done.stderr.splitlines() if b"-->" in line]

    build(first, {})
    counts, *adopted = build(second, {})
    assert counts == {"hit": 4 + QUESTION_COUNT}
    assert adopted == list(build(second, {"KILN_RECOMPUTE": "1"})[1:])


def test_a_binary_without_paths_serves_another_checkout_as_it_is(w):
    for name, outcome in (("one", "miss"), ("another", "hit")):
        w.dir = w.root / name
        w.write("m.rs", 'fn main() { println!("{}", file!()) }')
        w.check("rustc m.rs", outcome)


def in_two(w, prepare, outcome, env=lambda: {}):
    """`prepare` gives the command. The second checkout is deeper, and remaps like the first."""
    for name, expected in (("one", "miss"), ("deep er/another", outcome)):
        w.dir = w.root / name
        (w / ".git").mkdir(parents=True)
        command = [*prepare().split(), f"--remap-path-prefix={w.dir}=/here"]
        assert w.check(command, expected, env=env()).status == 0


@pytest.mark.parametrize(
    "source, outcome",
    [
        ('pub const N: usize = env!("OUT_DIR").len();', "miss"),
        ('include!(concat!(\n    env!("OUT_DIR"), "/made.rs"));', "hit"),
    ],
)
def test_a_variable_that_holds_the_checkouts_path(w, source, outcome):
    def prepare():
        w.write("out/made.rs", "pub fn f() { panic!() }")
        w.write("l.rs", source)
        return LIBRARY

    in_two(w, prepare, outcome, lambda: {"OUT_DIR": f"{w.dir}/out"})


@pytest.mark.parametrize(
    "expression, outcome",
    [
        ("1", "hit"),
        ("std::env::current_dir().unwrap().file_name()", "miss"),
        ('std::fs::canonicalize(".").unwrap().file_name()', "miss"),
        pytest.param(
            'unsafe { extern "C" { fn syscall(n: i64, ...) -> i64; }'
            " syscall(79, [0u8; 4096].as_mut_ptr(), 4096usize) }",
            "miss",
            id="raw getcwd",
        ),
        ('std::env::var("OUT_DIR").unwrap().len()', "miss"),
    ],
)
def test_a_macro_that_asks_for_the_checkouts_path(w, expression, outcome):
    command = macro(w, expression).replace("p=", f"p={w.dir}/")

    def prepare():
        w.write("l.rs", "pub static V: &str = p::g!();")
        return command

    in_two(w, prepare, outcome, lambda: {"OUT_DIR": f"{w.dir}/out"})


def test_an_rpath_is_relative_to_the_checkout(w):
    def prepare():
        w.write("m.rs", "fn main() {}")
        return "rustc -Crpath -Cprefer-dynamic m.rs"

    in_two(w, prepare, "miss")


def test_rustups_overrides_above_a_checkout(w):
    """A stand-in: all that Kiln knows of rustup is its name, and that it reads this file."""
    (w.root / "settings.toml").write_text(f'[overrides]\n"{w.root}/deep er" = "nightly"\n')
    w.write(
        "rustup.c",
        "#include <stdio.h>\n#include <unistd.h>",
        f'int main(int n, char **v) {{ fopen("{w.root}/settings.toml", "r");',
        '    return execvp(v[0] = "rustc", v); }',
    )
    w.must("gcc rustup.c -o rustup")
    w.link("rustc", "rustup")
    proxy = w / "rustc"

    def prepare():
        w.write("m.rs", "fn main() {}")
        return f"{proxy} m.rs"

    in_two(w, prepare, "miss")


def test_settings_above_another_checkout_are_noticed(w):
    for name in ("one", "two"):
        w.dir = w.root / name / "checkout"
        w.write("l.rs", "pub fn f(_a: u8, _b: u8) {}")
    (w.root / "two/clippy.toml").write_text("too-many-arguments-threshold = 1\n")
    for name in ("one", "two"):
        w.dir = w.root / name / "checkout"
        w.zero()
        done = w.must(
            "kiln-cc clippy-driver --crate-type lib --emit=metadata l.rs", env={"KILN_REMAP": "1"}
        )
        assert (b"too many arguments" in done.stderr) == (name == "two")


@only_in_full  # test_cache_machines.py checks the same on the first of its two machines
@not_sanitized  # the small workspace covers the same code, in a tenth of the time
def test_a_workspace_of_debians_crates(w):
    shutil.copytree(RUNFILES / "integration_tests/testdata/workspace", w.dir, dirs_exist_ok=True)
    # test_cache_machines.py builds it with debug info, which takes much longer.
    w.env["CARGO_PROFILE_DEV_DEBUG"] = "0"
    w.must("cargo generate-lockfile")  # which asks the compiler one more question
    _, cold = cargo(w, "build", timeout=600)
    assert cold.keys() == {"miss", "hit"} and cold["miss"] > 30 + QUESTION_COUNT
    cargo(w, "clean")
    assert cargo(w, "build")[1] == {"hit": sum(cold.values())}
    assert subprocess.check_output([w / "target/debug/app", "a+", "banana"]) == b'{"matches":3}\n'


def test_a_linked_output_that_is_edited_is_not_delivered(w):
    w.env["KILN_HARD_LINK"] = "1"
    w.write("l.rs", "pub static TABLE: [u8; 100000] = [7; 100000];")
    w.must(f"kiln-cc {LIBRARY}")
    assert (w / "libl.rmeta").stat().st_nlink == 1
    require("a /tmp without reflinks")
    with open(w / "libl.rlib", "r+b") as output:
        output.seek(50000)
        output.write(b"edited")
    for name in ("libl.rlib", "libl.rmeta", "l.d"):
        (w / name).unlink()
    w.zero()
    w.cached(LIBRARY)
