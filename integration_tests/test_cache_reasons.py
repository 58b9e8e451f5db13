"""A miss names its true cause, and advice that is followed gives a hit."""

import shutil

import pytest
from build_harness import build, use_rust
from checkout_harness import FIRST, SECOND, enter
from harness import PATIENT_REMOTE

REMAP = {"KILN_REMAP": "1"}
ORIGIN = "CMAKE_BUILD_RPATH_USE_ORIGIN"
MAIN = {"m.c": "int main(void) { return 0; }"}


def last_cause(w):
    return w.why()["misses"][0]["cause"]["text"]


@pytest.fixture
def pair(w, other, store):
    """Two machines with one store."""
    for machine in (w, other):
        machine.env |= PATIENT_REMOTE | {"KILN_REMOTE": store.url}
    return w, other


@pytest.fixture(params=["checkouts", "machines"])
def twice(request, w):
    """Runs a command in two places. Returns why the second missed, or None after a hit."""
    machines = request.getfixturevalue("pair") if request.param == "machines" else (w, w)

    def run(command, files, env=None):
        for machine, name in zip(machines, (FIRST, SECOND)):
            places = {"ROOT": str(machine.root / name), "FIRST": str(w.root / FIRST)}

            def fill(text):
                return text.replace("ROOT", places["ROOT"]).replace("FIRST", places["FIRST"])

            shutil.rmtree(machine.root / name, ignore_errors=True)
            enter(machine, name, {path: fill(text) for path, text in files.items()})
            machine.env["PATH"] = w.env["PATH"]
            machine.zero()
            words = ["kiln-cc", *map(fill, command.split())]
            machine.must(words, env=env, input=None if files else b"int x;")
            machine.kiln("cache flush")
        return None if machine.counts() == {"hit": 1} else last_cause(machine)

    return run


@pytest.fixture
def other(root, bin_dir):
    """Its path is plain, since one that tools escape is a cause of its own."""
    from harness import Workspace

    (root / "elsewhere").mkdir()
    workspace = Workspace(root / "elsewhere", bin_dir)
    yield workspace
    workspace.discard()


# --- Advice.

FILE = {"m.c": "const char *f = __FILE__;"}
PRAGMA = '#pragma GCC optimize("O2")\nint f(void) { return sizeof(__FILE__); }'


@pytest.mark.parametrize(
    "command, files",
    [
        ("gcc -g -c m.c", MAIN),
        ("clang -g -c m.c", MAIN),
        ("gcc -g m.c -o m", MAIN),
        ("gcc -g -fdebug-prefix-map=ROOT=. -c ROOT/m.c", FILE),
        ("gcc -g -xc -c - -o m.o", {}),
        ("gcc -S ROOT/m.c", MAIN),
        ("gcc -c ROOT/m.c", {"m.c": "int size = sizeof(__FILE__);"}),
        ("gcc -O2 -c ROOT/m.c", {"m.c": "int f(void) { return __builtin_FILE()[1]; }"}),
        ("gcc -c ROOT/m.c", {"m.c": PRAGMA}),
        ("rustc --crate-type=lib -g ROOT/m.rs", {"m.rs": "pub fn f() {}"}),
    ],
)
def test_following_the_advice_to_remap_gives_a_hit(w, twice, command, files):
    use_rust(w)
    assert twice(command, files).endswith("; KILN_REMAP=1 hides it")
    assert twice(command, files, REMAP) is None


INCLUDER = {"m.c": '#include "p.h"\nconst char *p = P;'}


@pytest.mark.parametrize(
    "command, files, words",
    [
        ("gcc -g m.c -o m -Wl,-rpath,ROOT/lib", MAIN, "as an rpath"),
        ('gcc -g -c m.c -DP="ROOT"', {"m.c": "const char *p = P;"}, "a flag can put"),
        ("gcc -g -c m.c", INCLUDER | {"p.h": '#define P "ROOT"'}, "p.h changed"),
        ("gcc -g -c m.c", INCLUDER | {"p.h": '#define P "FIRST"'}, "p.h names a checkout"),
        ("gcc -g -flto -c m.c", MAIN, "format hides it"),
        ("clang -g -flto -c m.c", MAIN, "format hides it"),
    ],
)
def test_no_advice_to_remap_where_it_would_not_help(twice, command, files, words):
    plain, remapped = twice(command, files), twice(command, files, REMAP)
    assert words in plain and remapped
    assert "KILN_REMAP" not in plain + remapped and ORIGIN not in plain + remapped


def test_no_advice_to_remap_behind_another_cache(w):
    for name in (FIRST, SECOND):
        enter(w, name, MAIN)
        w.script("distcc", '"$@"', "exit")
        w.must("./distcc kiln-cc gcc -g -c m.c")
    assert last_cause(w).endswith("its path would end up in the output")


def test_no_advice_to_remap_a_temporary_name(w):
    enter(w, FIRST, MAIN)
    for name in ("cmTC_4f2a1", "cmTC_9b3c7"):
        w.must(f"kiln-cc gcc -g -gsplit-dwarf -c m.c -o {name}.o")
    assert w.counts() == {"miss": 2} and "KILN_REMAP" not in last_cause(w)


LIBRARY = MAIN | {
    "l.c": "int l;",
    "CMakeLists.txt": [
        "cmake_minimum_required(VERSION 3.14)",
        "project(p C)",
        "add_library(l SHARED l.c)",
        "add_executable(m m.c)",
        "target_link_libraries(m l)",
    ],
}


def cmake_in_two(w, flags):
    for name in (FIRST, SECOND):
        enter(w, name, LIBRARY)
        w.must(f"cmake -GNinja -B out {flags.replace('ROOT', str(w.dir))}")
        report = build(w, "ninja -C out")
    return report


def test_following_the_advice_on_cmakes_rpath_gives_a_hit(w):
    advice = cmake_in_two(w, "").advice
    assert f"-D{ORIGIN}=ON" in advice["rpath_misses"]["change"] and "path_misses" not in advice
    assert last_cause(w).endswith(f"as an rpath; {ORIGIN}=ON makes it relative")
    followed = cmake_in_two(w, f"-D{ORIGIN}=ON")
    assert set(followed.outcomes.values()) == {"HIT"} and "rpath_misses" not in followed.advice


def test_no_advice_on_an_rpath_from_the_users_flags(w):
    report = cmake_in_two(w, "-DCMAKE_EXE_LINKER_FLAGS=-Wl,-rpath,ROOT/out/plugins")
    assert last_cause(w).endswith("as an rpath") and "rpath_misses" not in report.advice
