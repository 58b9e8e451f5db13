"""`kiln build --heap`, and the cache under `kiln heap run`."""

import re
import shutil

import pytest
from build_harness import build, use_rust, write_crate, write_project
from harness import not_sanitized
from heap_harness import LIBRARIES, MEBIBYTE

HUNGRY = ["#include <regex>", 'bool f(char *s) { return std::regex_match(s, std::regex("a+")); }']


def outputs(w):
    return {name: (w / name).read_bytes() for name in ("a.o", "b.o", "main.o", "libab.a", "app")}


def clean(w):
    for name in outputs(w):
        (w / name).unlink()


def test_profiled_and_plain_builds_share_their_entries(h, cc):
    w = h.w
    write_project(w, f"/usr/bin/{cc}")
    w.must("make")
    bare = outputs(w)
    clean(w)
    profiled = build(w, "make -j2", "--heap")
    assert set(profiled.outcomes.values()) == {"MISS"} and outputs(w) == bare
    profile = h.top(f"{profiled.labels['heap_profile']} --limit 1")
    assert profile["profile"]["run_id"] == profiled.id and profile["profile"]["unseen_count"] == 0
    ids = {command["id"]: name for name, command in profiled.work.items()}
    assert {process["command_id"] for process in profile.processes} == set(ids)
    for process in profile.processes:
        assert (
            not re.search(r"\b[ab]\.c\b", process["command"])
            or ids[process["command_id"]][-3:] in process["command"]
        )
    for flags in "", "--heap":
        clean(w)
        assert set(build(w, "make -j2", flags).outcomes.values()) == {"HIT"} and outputs(w) == bare
    assert h.ids() == [profile.id] and "No heap profile" in w.kiln("trace build")
    h.text("rm latest")
    clean(w)
    assert set(build(w, "make -j2").outcomes.values()) == {"HIT"}


@pytest.mark.parametrize(
    "compiler, program, function", [("g++", "cc1plus", "ggc_"), ("clang++", "clang", "clang::")]
)
def test_the_report_says_what_the_hungriest_compile_spent_its_memory_on(
    h, compiler, program, function
):
    h.w.write("big.cc", *HUNGRY)
    h.w.write("small.cc", "int x;")
    report = h.w.must(
        f"kiln build --heap -- sh -c '{compiler} -c small.cc && {compiler} -c big.cc'"
    ).stderr.decode()
    section = re.search(r"Hungriest\n.*big.cc\n(.*\n)((?:.*\n)+?) +more: kiln heap (.*)\n", report)
    assert (
        re.search(rf"{program}: .* of heap and .* of mappings", section[1])
        and function in section[2]
    )
    assert (
        "big.cc" in h.text(section[3]) and "small.cc" not in h.text(section[3]).partition("\n")[2]
    )
    assert section[1] in h.w.kiln("trace build")


def test_no_script_sees_the_profile(h):
    """What it saw would be stored under the plain command."""
    h.w.write("a.c", "int a;")
    h.w.script("bin/gcc", "env | sort >seen", 'exec /usr/bin/gcc "$@"')
    assert build(h.w, "bin/gcc -c a.c", "--heap").outcomes == {"gcc a.c": "MISS"}
    assert not re.search("KILN_HEAP|LD_PRELOAD", (h.w / "seen").read_text())
    assert "cc1" in h.top("--limit 1").programs


def test_no_macro_sees_the_profile_and_rustc_is_named(h):
    use_rust(h.w)
    write_crate(
        h.w,
        "app",
        'fn main() { print!("{:?}", (option_env!("LD_PRELOAD"), '
        'option_env!("KILN_HEAP_SESSION"), option_env!("KILN_HEAP_HIDDEN"))) }',
        kind="main",
    )
    env = {"CARGO_INCREMENTAL": "0"}
    report = build(h.w, "cargo build --offline", "--heap --profile", env=env)
    assert set(report.outcomes.values()) == {"MISS"} and report["profile_count"] == 1
    assert h.w.must("target/debug/app").stdout == b"(None, None, None)"
    compiler = h.top(f"--program rustc --command-id {report['hungriest'][0]['id']}").processes[0]
    assert compiler["allocated_bytes"] > MEBIBYTE or "own allocator" in compiler["warnings"][0]
    h.w.must("rm -r target")
    assert set(build(h.w, "cargo build --offline", env=env).outcomes.values()) == {"HIT"}


def test_a_tool_that_is_not_cached_is_profiled_too(h):
    h.w.write("a.c", "char *when = __TIME__;")
    for env in {}, {"KILN_DISABLE": "1"}:
        report = build(h.w, "gcc -c a.c", "--heap", env=env)
        assert report.outcomes == {"gcc a.c": "UNCACHED"}
        assert h.top("--limit 1").of("cc1")["command_id"] == report.work["gcc a.c"]["id"]


@not_sanitized  # a sanitized launcher takes no preloaded allocator
def test_a_library_that_the_build_preloads_stays(h):
    h.w.write("a.c", "#include <immintrin.h>")
    report = build(h.w, f"env LD_PRELOAD={LIBRARIES}/libjemalloc.so.2 kiln-cc gcc -c a.c", "--heap")
    assert report.outcomes == {"gcc a.c": "MISS"}
    compiler = h.top("--program cc1").only
    assert any(
        f["module"] == "libjemalloc.so.2" for s in compiler["mapped_stacks"] for f in s["frames"]
    )


def test_the_launcher_under_kiln_heap_run(h):
    write_project(h.w, "kiln-cc gcc")
    profile = h.profile("make", "", view="--limit 1")
    assert profile.programs.count("cc1") == 3 and "make" in profile.programs
    assert not profile["profile"]["is_live"] and h.w.counts() == {"miss": 4}
    assert profile["profile"]["unseen_count"] == 0
    clean(h.w)
    h.w.must("make")
    assert h.w.counts() == {"miss": 4, "hit": 4}


def test_a_run_whose_allocations_may_fail_is_not_cached(h):
    h.w.write("a.c", "int a;")
    profile = h.profile("kiln-cc gcc -c a.c", "--max-allocation 1G", view="--limit 1")
    assert "cc1" in profile.programs and h.w.counts() == {}
    for limit, outcome in ("1G", "UNCACHED"), ("0", "MISS"):
        report = build(h.w, "gcc -c a.c", "--heap", env={"KILN_HEAP_MAX_ALLOCATION": limit})
        assert report.outcomes == {"gcc a.c": outcome}


def test_the_profilers_libraries_are_no_inputs_but_the_tools_are(h):
    """clang loads liblzma too, for libxml2."""
    h.w.write("a.c", "int a;")
    (h.w / "lib").mkdir()
    for name in "libunwind.so.8", "liblzma.so.5":
        shutil.copy(f"{LIBRARIES}/{name}", h.w / "lib")
    h.w.env["LD_LIBRARY_PATH"] = str(h.w / "lib")

    def outcomes(flags):
        return list(build(h.w, "sh -c 'gcc -c a.c && clang -c a.c'", flags).outcomes.values())

    assert outcomes("--heap") == ["MISS", "MISS"]
    (h.w / "lib/libunwind.so.8").unlink()
    assert outcomes("") == ["HIT", "HIT"]
    (h.w / "lib/liblzma.so.5").unlink()
    assert outcomes("") == ["HIT", "MISS"]


def test_a_glibc_that_is_too_old_stops_no_build(h):
    """It is too old for a library that asks for a version of the future."""
    prefix = shutil.copytree(h.w.bin.parent, h.w.root / "prefix")
    library = prefix / "lib/libkiln_heap.so"
    library.chmod(0o644)
    library.write_bytes(library.read_bytes().replace(b"GLIBC_2.35", b"GLIBC_9.35"))
    h.w.write("a.c", "int a;")
    done = h.w.must(f"{prefix}/bin/kiln build --heap -- gcc -c a.c")
    assert b"without a heap profile: this system's glibc is too old" in done.stderr
    assert h.w.counts() == {"miss": 1}
    done = h.w.run(f"{prefix}/bin/kiln heap run -- true")
    assert done.returncode != 0 and b"glibc is too old" in done.stderr


def test_the_build_goes_on_without_the_library(h):
    h.w.write("a.c", "int a;")
    script = (
        "KILN_HEAP_LIBRARY=/absent.so gcc -c a.c && KILN_HEAP_SESSION=/absent gcc -c a.c -o b.o"
    )
    done = h.w.must(["kiln", "build", "--heap", "--quiet", "--", "sh", "-c", script])
    assert done.stderr == b"" and h.w.counts() == {"miss": 2}
