"""Under KILN_REMAP, two users share Rust's results wherever each keeps the toolchain and crates."""

import shutil

import pytest
from machine import rust_bin

USERS = ("ann", "far/away/robert")
LIBRARY = "rustc --edition 2021 --crate-type lib -g --emit=dep-info,link"
TOOLCHAIN = ".rustup/toolchains/stable"
# All that Kiln relies on: it finds its homes so, and hands them on.
RUSTUP = r"""
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
const char *mark = "RUSTUP_UPDATE_ROOT";
static char *home(const char *variable, const char *name) {
    char *path = getenv(variable);
    if (!path)
        asprintf(&path, "%s/%s", getenv("HOME"), name);
    setenv(variable, path, 1);
    return path;
}
int main(int count, char **words) {
    char *libraries;
    home("CARGO_HOME", ".cargo");
    asprintf(&libraries, "%s/toolchains/stable/lib", home("RUSTUP_HOME", ".rustup"));
    setenv("LD_LIBRARY_PATH", libraries, 1);
    asprintf(words, "%s/toolchains/stable/bin/rustc", home("RUSTUP_HOME", ".rustup"));
    return execv(*words, words);
}
"""


@pytest.fixture(scope="module")
def toolchain(tmp_path_factory):
    """A copy, since a link would lead rustc to the original. It has a stand-in for rust-src."""
    installed, copy = rust_bin().resolve().parent, tmp_path_factory.mktemp("rust") / "toolchain"
    parts = ["bin/rustc", "lib/librustc_driver*", "lib/libLLVM*", "lib/rustlib/*/bin"]
    paths = [path for part in [*parts, "lib/rustlib/*/lib/*"] for path in installed.glob(part)]
    for path in paths:
        if not path.name.startswith("librustc-"):
            new = copy / path.relative_to(installed)
            new.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copy2)(path, new)
    (copy / "lib/rustlib/src/rust/library/std/src").mkdir(parents=True)
    (copy / "lib/rustlib/src/rust/library/std/src/lib.rs").touch()
    yield copy
    shutil.rmtree(copy)


@pytest.fixture
def homes(w, toolchain):
    """Runs a command as each user in turn, and compares each run with the bare one. A ~ in a text
    is that user's home. Returns the second's effect, or why it missed."""

    def run(command, files, outcome, *, directory="work", env=None, prepare=None, input=None):
        for user, expected in zip(USERS, ("miss", outcome)):
            home = w.root / user
            (home / "work/.git").mkdir(parents=True, exist_ok=True)
            (home / TOOLCHAIN).parent.mkdir(parents=True)
            w.dir = home / "work"
            for name, text in files.items():
                w.write(home / directory / name, text)
            variables = {"HOME": "~", "PATH": f"~/.cargo/bin:~/{TOOLCHAIN}/bin:{w.env['PATH']}"}
            variables |= {"KILN_REMAP": "1"} | (env or {})
            variables = {name: text.replace("~", str(home)) for name, text in variables.items()}
            toolchain.rename(home / TOOLCHAIN)
            try:
                if prepare:
                    prepare(home, variables)
                line = f"env -C ~/{directory} kiln-cc {command}".replace("~", str(home))
                effect = compare(line, variables, expected, input)
            finally:
                (home / TOOLCHAIN).rename(toolchain)
        return effect if outcome == "hit" else w.why()["causes"][0]["cause"]["text"]

    def compare(command, env, outcome, input):
        w.zero()
        through = w.effect(command, input=input, env=env)
        assert through.status == 0, through.stderr
        assert w.counts() == {outcome: 1}, w.why()["causes"]
        assert through == w.effect(command, input=input, env=env | {"KILN_DISABLE": "1"})
        return through

    return run


@pytest.fixture
def proxy(w):
    w.write("rustup.c", RUSTUP)
    w.must("gcc rustup.c -o rustup")
    rustup = w / "rustup"

    def install(home, env):
        (home / ".cargo/bin").mkdir(parents=True)
        shutil.copy(rustup, home / ".cargo/bin")
        (home / ".cargo/bin/rustc").symlink_to("rustup")

    return install


GENERIC = "pub fn f(n: usize) -> Vec<u8> { vec![1; n].into_iter().rev().collect() }"


def test_the_sources_of_std_have_a_fixed_name(homes):
    env = {"LD_LIBRARY_PATH": f"~/work/deps:~/{TOOLCHAIN}/lib"}
    effect = homes(f"{LIBRARY} l.rs", {"l.rs": GENERIC}, "hit", env=env)
    assert "/kiln-toolchain/lib/rustlib/src" in repr(effect.files)


def test_a_link_finds_std_in_another_place(homes):
    homes("rustc -g m.rs", {"m.rs": "fn main() {}"}, "hit")


def test_a_build_scripts_probe_on_standard_input(homes):
    command = "rustc --crate-name probe --crate-type lib --out-dir ~/work --emit=llvm-ir -"
    effect = homes(command, {}, "hit", input=GENERIC.encode())
    assert "probe.ll" in effect.files


def test_a_question_about_the_version(homes):
    homes("rustc -vV", {}, "hit")


def test_a_question_about_the_place(homes):
    homes("rustc --print=sysroot", {}, "miss")


@pytest.mark.parametrize(
    "directory, marker, alias",
    [
        (".cargo/registry/src/index/c-1.0.0", ".cargo-ok", "/kiln-cargo/registry/src/index"),
        (".cargo/git/checkouts/c-1f/2e/c", "Cargo.toml", "/kiln-cargo/git/checkouts"),
        ("vendor/c", ".cargo-checksum.json", "/kiln-crates/c"),
    ],
)
def test_a_dependency_in_another_place(homes, directory, marker, alias):
    files = {marker: "", "l.rs": "pub static F: &str = file!(); fn unused() {}"}
    command = f"{LIBRARY} ~/{directory}/l.rs --out-dir ~/work"
    assert alias in repr(homes(command, files, "hit", directory=directory).files)


@pytest.mark.parametrize("variable", ["CARGO_MANIFEST_DIR", "CARGO", "HOME"])
def test_a_dependency_measures_a_home(homes, variable):
    directory = ".cargo/registry/src/index/c-1.0.0"
    files = {".cargo-ok": "", "l.rs": f'pub static N: usize = env!("{variable}").len();'}
    env = {"CARGO_MANIFEST_DIR": f"~/{directory}", "CARGO": f"~/{TOOLCHAIN}/bin/cargo"}
    command = f"rustc --crate-type lib ~/{directory}/l.rs --out-dir ~/work"
    cause = homes(command, files, "miss", directory=directory, env=env)
    assert ("HOME" if variable == "HOME" else "env!") in cause


def test_through_a_proxy(homes, proxy):
    effect = homes(f"{LIBRARY} l.rs", {"l.rs": GENERIC}, "hit", prepare=proxy)
    assert "/kiln-rustup/toolchains/stable/" in repr(effect.files)


@pytest.mark.parametrize("variable", ["RUSTUP_HOME", "LD_LIBRARY_PATH"])
def test_a_crate_measures_what_a_proxy_has_set(homes, proxy, variable):
    files = {"l.rs": f'pub static N: usize = env!("{variable}").len();'}
    assert "env!" in homes("rustc --crate-type lib l.rs", files, "miss", prepare=proxy)


def test_a_macro_measures_what_a_proxy_has_set(w, homes, proxy):
    w.write(
        "p.rs",
        'extern "C" { fn getenv(name: *const u8) -> *const u8; fn strlen(s: *const u8) -> usize; }',
        "extern crate proc_macro; use proc_macro::*;",
        "#[proc_macro] pub fn g(_: TokenStream) -> TokenStream {",
        r'unsafe { strlen(getenv(b"LD_LIBRARY_PATH\0".as_ptr())) }.to_string().parse().unwrap() }',
    )
    w.must(f"{rust_bin()}/rustc --edition 2021 --crate-type proc-macro p.rs")
    command = f"rustc --edition 2021 --crate-type lib l.rs --extern p={w.dir}/libp.so"
    files = {"l.rs": "pub static N: usize = p::g!();"}
    assert "macro asked" in homes(command, files, "miss", prepare=proxy)


def test_a_library_in_a_toolchain_names_its_place(w, homes):
    """rustc would hide that path for the first user alone."""
    library = f"{TOOLCHAIN}/lib/libnear.rlib"
    source = w.root / USERS[0] / TOOLCHAIN / "near.rs"

    def prepare(home, env):
        if home.name == USERS[0]:
            source.write_text("pub fn f<T>() {}")
            w.must(f"rustc --crate-type lib {source} -o {home}/{library}", env=env)

    command = f"rustc --edition 2021 --crate-type lib l.rs --extern near=~/{library}"
    files = {"l.rs": "pub fn g() { near::f::<u8>() }"}
    assert "libnear.rlib names" in homes(command, files, "miss", prepare=prepare)


@pytest.mark.parametrize("second", ["shared/c", "elsewhere/c"])
def test_settings_above_a_crate_count_wherever_its_outputs_go(w, second):
    """The first user's build directory lies beside the crate, and the second's does not."""
    env = {"KILN_REMAP": "1", "PATH": f"{rust_bin()}:{w.env['PATH']}"}
    for crate, build in (("shared/c", "shared/build"), (second, "build")):
        w.dir = w.root / crate
        w.write(".cargo-ok")
        w.write("l.rs", "pub fn f(_a: u8, _b: u8) {}")
        (w.root / build).mkdir()
        command = f"clippy-driver --crate-type lib --emit=metadata l.rs --out-dir {w.root / build}"
        if build == "build":
            (w.dir.parent / "clippy.toml").write_text("too-many-arguments-threshold = 1\n")
        done = w.must(f"kiln-cc {command}", env=env | {"CARGO_HOME": str(w.dir)})
        assert (b"too many arguments" in done.stderr) == (build == "build")


# --- The probes that a kernel's build makes of its tools.


def probe(w, command, outcome):
    """It runs in two checkouts and two locales, with another temporary name each time."""
    for name, locale, expected in (("one", "C.UTF-8", "miss"), ("other", "C", outcome)):
        w.dir = w.root / name
        scratch = f".tmp_{len(name)}000"
        w.write(f"{scratch}/.keep")
        w.write("Makefile")
        w.write("s.specs", "*cc1:", "+ -O")
        line = f"{command.replace('TMP', scratch).replace('ROOT', str(w.dir))} >/dev/null 2>&1"
        w.zero()
        env = {"LANG": locale}
        through = w.effect(["sh", "-c", f"kiln-cc {line}"], env=env)
        assert w.counts() == {expected: 1}, w.why()["causes"]
        assert through == w.effect(["sh", "-c", line], env=env)


@pytest.mark.parametrize(
    "flags, outcome",
    [
        ("-mllvm -some-option", "hit"),
        ("-fsanitize=no-such-thing", "hit"),
        ("-fsanitize-coverage=trace-pc", "hit"),
        ("-fno-such=ROOT/x -funknown", "miss"),
        ("-specs=s.specs -funknown", "miss"),
        # The driver knows these: the compiler proper fails over one, and acts on the other.
        ("-fprofile-use -march=no-such-thing", "miss"),
        ("-fprofile-generate", "miss"),
    ],
)
def test_a_refused_flag_does_nothing_with_a_path(w, flags, outcome):
    probe(w, f"gcc -Werror {flags} -c -x c /dev/null -o TMP/tmp.o", outcome)


def test_the_version_of_objcopy(w):
    probe(w, "objcopy --version", "hit")


@pytest.mark.parametrize(
    "command, outcome",
    [
        ("ld -v", "hit"),
        ("ld --help", "hit"),
        ("gcc -E -dM -x c /dev/null", "hit"),
        ("gcc -Wall -c unused.c", "miss"),
        ("gcc -funknown -c unused.c", "miss"),
    ],
)
@pytest.mark.parametrize("locales", [("C", "C.UTF-8"), ("C.UTF-8", "C")], ids="-".join)
def test_only_a_diagnostic_quotes_by_the_locale(w, command, outcome, locales):
    w.write("unused.c", "static int unused;")
    for locale, expected in zip(locales, ("miss", outcome)):
        w.check(command, expected, env={"LANG": locale})
