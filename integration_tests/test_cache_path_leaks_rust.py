"""A checkout's path can decide the result of rustc without standing in it. Such a run serves no
other checkout."""

import pytest
from checkout_harness import FIRST, SECOND, changing_first, enter, in_two
from machine import require, rust_bin

LIBRARY = "rustc --edition 2021 --crate-type lib --remap-path-prefix=ROOT=/here"


@pytest.fixture
def rust(w):
    w.env["PATH"] = f"{rust_bin()}:{w.env['PATH']}"
    return w


def macro_library(w, expression, flags=""):
    """Its g!() is the expression, a number."""
    w.write(
        "p.rs",
        "extern crate proc_macro; use proc_macro::*;",
        "#[proc_macro] pub fn g(_: TokenStream) -> TokenStream {",
        f"    ({expression}).to_string().parse().unwrap()",
        "}",
    )
    if "Span::" in expression:
        require("Rust 1.88")
    w.must(f"rustc --edition 2021 --crate-type proc-macro -Cprefer-dynamic {flags} p.rs")
    return f"--extern p={w.dir}/libp.so"


@pytest.mark.parametrize(
    "source",
    [
        "pub const N: usize = h::home!().len();",
        'pub const N: usize = env!(concat!("OUT_", "DIR")).len();',
        "pub const N: usize = h::libraries!().len();",
    ],
)
def test_a_crate_measures_a_variable_that_it_does_not_name(rust, source):
    rust.write(
        "h.rs",
        '#[macro_export] macro_rules! home { () => { env!("OUT_DIR") } }',
        '#[macro_export] macro_rules! libraries { () => { env!("LD_LIBRARY_PATH") } }',
    )
    rust.must("rustc --crate-type lib h.rs")
    command = f"{LIBRARY} l.rs --extern h={rust.dir}/libh.rlib -O --emit=obj"
    source += "#[no_mangle] pub fn n() -> usize { N }"
    env = {"OUT_DIR": "ROOT/out", "LD_LIBRARY_PATH": "ROOT/deps"}
    assert "env!" in in_two(rust, command, {"l.rs": source}, "miss", env=env)


LOCAL_FILE = "Span::call_site().local_file().unwrap().as_os_str().len()"


@pytest.mark.parametrize(
    "expression, flags, source, outcome",
    [
        (LOCAL_FILE, "", "ROOT/l.rs", "miss"),
        (LOCAL_FILE, "-Cstrip=symbols", "ROOT/l.rs", "miss"),
        (LOCAL_FILE, "", "l.rs", "hit"),
        ("1", "", "ROOT/l.rs", "hit"),
        ("std::env::args().collect::<String>().len()", "", "l.rs", "miss"),
        ('std::fs::read_link("/proc/self/cwd").unwrap().as_os_str().len()', "", "l.rs", "miss"),
    ],
    ids=["span", "stripped", "relative", "plain", "arguments", "link"],
)
def test_what_a_macro_can_ask_for(rust, expression, flags, source, outcome):
    command = f"{LIBRARY} {source} {macro_library(rust, expression, flags)}"
    in_two(rust, command, {"l.rs": "pub static N: usize = p::g!();"}, outcome)


@pytest.mark.parametrize(
    "expression, outcome",
    [
        ("1", "hit"),
        ("Span::call_site().file().len()", "hit"),
        (f"if std::hint::black_box(true) {{ 1 }} else {{ {LOCAL_FILE} }}", "hit"),
        (LOCAL_FILE, "miss"),
        ("std::env::args_os().map(|word| word.len()).sum::<usize>()", "miss"),
        ('std::env::args().any(|word| word.contains("vendor")) as usize', "miss"),
        (
            '"env!(\\"OUT_DIR\\")".parse::<TokenStream>().unwrap().expand_expr().unwrap()'
            ".to_string().len()",
            "miss",
        ),
    ],
    ids=["plain", "mapped file", "not asked", "span", "arguments", "pattern", "expansion"],
)
def test_a_stripped_macro_is_watched(rust, expression, outcome):
    rust.env["RUSTC_BOOTSTRAP"] = "1"
    flags = "-Cstrip=symbols -Copt-level=3 -Zcrate-attr=feature(proc_macro_expand)"
    command = f"{LIBRARY} ROOT/l.rs {macro_library(rust, expression, flags)}"
    del rust.env["RUSTC_BOOTSTRAP"]
    files = {"l.rs": "pub static N: usize = p::g!();"}
    cause = in_two(rust, command, files, outcome, env={"OUT_DIR": "ROOT/out"})
    assert outcome == "hit" or "macro asked for its path" in cause


BORROWINGS = {
    "directory": 'extern "C" { fn get_current_dir_name() -> *const i8; }'
    " strlen(get_current_dir_name())",
    "libraries": "type Each ="
    ' unsafe extern "C" fn(*const [*const i8; 2], usize, *mut usize) -> i32;'
    'extern "C" { fn dl_iterate_phdr(each: Each, n: *mut usize) -> i32; }'
    'unsafe extern "C" fn each(it: *const [*const i8; 2], _: usize, n: *mut usize) -> i32'
    "{ *n += strlen((*it)[1]); 0 } let mut n = 0; dl_iterate_phdr(each, &mut n); n",
    "constructor": "static mut N: usize = 0;"
    'unsafe extern "C" fn start(n: i32, words: *const *const i8)'
    "{ for i in 1..n { N += strlen(*words.add(i as usize)) } }"
    '#[used] #[link_section = ".init_array"]'
    'static START: unsafe extern "C" fn(i32, *const *const i8) = start; N',
    "symbol": 'extern "C" { fn dlsym(h: usize, n: *const u8) -> extern "C" fn() -> *const i8; }'
    'strlen(dlsym(0, b"get_current_dir_name\\0".as_ptr())())',
    "name": 'extern "C" { static program_invocation_name: *const i8; }'
    "strlen(program_invocation_name)",
    "maps": 'std::fs::read("/proc/self/maps").unwrap().len().min(1)',
}


@pytest.mark.parametrize("flags", ["", "-Cstrip=symbols"])
@pytest.mark.parametrize("way", BORROWINGS)
def test_a_macro_borrows_a_path_from_the_c_library(rust, way, flags):
    code = f'unsafe {{ extern "C" {{ fn strlen(text: *const i8) -> usize; }} {BORROWINGS[way]} }}'
    command = f"{LIBRARY} ROOT/l.rs {macro_library(rust, f'({code})', flags)}"
    assert "macro" in in_two(rust, command, {"l.rs": "pub static N: usize = p::g!();"}, "miss")


def test_a_macro_reads_an_argument_that_an_expansion_lacks(rust):
    library = macro_library(rust, "std::env::args().collect::<String>().len()", "-Cstrip=symbols")
    command = f"rustc --edition 2021 -o ROOT/l l.rs {library}"
    files = {"l.rs": 'fn main() { print!("{}", p::g!()); }'}
    assert "macro asked for its path" in in_two(rust, command, files, "miss")


def test_a_stripped_cargo_build_with_a_derive_macro(rust):
    package = ["[package]", 'version = "0.1.0"', 'edition = "2021"']
    files = {
        "Cargo.toml": [*package, 'name = "app"', "[dependencies]", 'p = { path = "p" }']
        + ["[profile.release]", "strip = true"],
        "build.rs": [
            'fn main() { let path = std::env::var("OUT_DIR").unwrap() + "/made.rs";',
            '    std::fs::write(path, "#[derive(p::Seven)] struct S;").unwrap(); }',
        ],
        "src/main.rs": 'include!(concat!(env!("OUT_DIR"), "/made.rs"));'
        'fn main() { print!("{}", S::N); }',
        "p/Cargo.toml": [*package, 'name = "p"', "[lib]", "proc-macro = true"],
        "p/src/lib.rs": [
            "use proc_macro::TokenStream;",
            "#[proc_macro_derive(Seven)] pub fn seven(_: TokenStream) -> TokenStream {",
            '    "impl S { const N: u8 = 7; }".parse().unwrap() }',
        ],
    }
    for name in (FIRST, SECOND, "third"):
        enter(rust, name, files)
        rust.zero()
        env = {"RUSTC_WRAPPER": "kiln-cc", "KILN_REMAP": "1"}
        rust.must("cargo build --offline --release", env=env)
        assert rust.must("target/release/app").stdout == b"7"
        # The three crates, and cargo's two different questions about the compiler.
        assert name == FIRST or rust.stats()["other_checkout_count"] == 5, rust.why()["causes"]
        assert name == FIRST or list(rust.counts()) == ["hit"]


def test_a_macro_looks_into_the_first_checkout(rust):
    path = f'std::path::Path::new("{rust.root}").join("{FIRST}/v.h")'
    command = f"{LIBRARY} l.rs {macro_library(rust, f'{path}.exists() as u8')}"
    files = {"l.rs": "pub static N: u8 = p::g!();"}
    assert "names a checkout" in in_two(
        rust, command, files, "miss", prepare=changing_first(rust, "v.h")
    )


def test_a_macro_reads_a_link_into_its_checkout(rust):
    expression = 'std::fs::read_link("link").unwrap().as_os_str().len()'
    command = f"{LIBRARY} l.rs {macro_library(rust, expression)}"
    files = {"l.rs": "pub static N: usize = p::g!();"}
    in_two(rust, command, files, "miss", prepare=lambda: rust.link("link", rust / "l.rs"))


def test_clippy_on_a_crate_that_includes_a_generated_file(rust):
    files = {"l.rs": 'include!(concat!(env!("OUT_DIR"), "/x.rs"));', "out/x.rs": "pub fn f() {}"}
    files["Cargo.toml"] = ["[package]", 'name = "l"']
    command = f"clippy-driver {LIBRARY} --emit=metadata l.rs"
    in_two(rust, command, files, "hit", env={"OUT_DIR": "ROOT/out", "CARGO_MANIFEST_DIR": "ROOT"})


def test_a_crate_includes_a_file_of_the_first_checkout(rust):
    files = {"l.rs": f'pub static S: &str = include_str!(concat!("TOP/", "{FIRST}/v.h"));'}
    files["v.h"] = "one"
    in_two(rust, f"{LIBRARY} l.rs", files, "miss", prepare=changing_first(rust, "v.h"))
