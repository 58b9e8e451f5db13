"""Each rule of advice, on a real build that has the problem and on one that has not."""

import contextlib
import math
import os
import re
import shutil
import tempfile
from pathlib import Path

import pytest
from build_harness import (
    Report,
    build,
    busy_source,
    log_begin,
    log_command,
    log_finish,
    use_rust,
    write_crate,
)
from harness import PRELOAD, RUNFILES
from machine import require, requires, skip_for_lack_of
from profile_harness import TABLE
from trace_harness import Tracer

SOURCES = RUNFILES / "integration_tests/testdata/advice"
CORES = sorted(os.sched_getaffinity(0))[:2]
ON_TWO_CORES = f"taskset -c {','.join(map(str, CORES))}"

needs_two_cores = requires("two cores")


def advice_of(report, rule):
    assert rule in report.advice, {key: report[key] for key in ("commands", "compiles", "advice")}
    advice = report.advice[rule]
    assert advice["evidence"] and advice["explanation"] and advice["change"]
    assert advice["max_saving_ns"] <= report["wall_ns"]
    return advice


def longest_share(report, prefix):
    """A busy machine can hold up any command for so long that the advice is right."""
    rows = (row for name, row in report.work.items() if name.startswith(prefix))
    return max(row["duration_ns"] for row in rows) / report["wall_ns"]


def write_objects(w, sources, flags="-O2"):
    for name, source in sources.items():
        w.write(f"{name}.c", source)
    w.write("Makefile", f"CFLAGS = {flags}", "all: " + " ".join(f"{name}.o" for name in sources))


def rebuild_modules(w, units, **env):
    """Gives the reports of a fresh build, and of one after an edit to one module of 256."""
    use_rust(w)
    modules = [f"pub mod m{i} {{ pub fn f(x: u32) -> u32 {{ x ^ {i} }} }}" for i in range(256)]
    reports = []
    for value in (1, 2):
        w.write("shop.rs", *modules, f"pub fn edited() -> u32 {{ {value} }}")
        flags = f"-C incremental={env.get('CACHE', f'cache{units}')} -C codegen-units={units}"
        reports.append(build(w, f"rustc --crate-type lib {flags} shop.rs", "--profile", env=env))
    return reports


def rebuild_with_slow_links(w, units, **settings):
    w.must(["gcc", "-shared", "-fPIC", SOURCES / "slow_links.c", "-o", "slow.so"])
    return rebuild_modules(w, units, **PRELOAD | {"LD_PRELOAD": str(w / "slow.so")} | settings)


def test_slow_hard_links_are_waiting_summed_over_threads(w):
    # The wait is long enough to outweigh a busy machine.
    fresh, again = rebuild_with_slow_links(w, 256, LINK_WAIT_MS="100", ONLY_OUTPUTS="1")
    assert fresh["compiles"][0]["reuse"] == "fresh" and "incremental_reuse" not in fresh.advice
    (compile,) = again["compiles"]
    assert compile["reuse"] == "incremental" and compile["reused_unit_count"] >= 250

    top, advice = again["items"][0], advice_of(again, "incremental_reuse")
    assert top["label"] == "codegen_copy_artifacts_from_incr_cache" and top["share"] > 0.5
    assert top["wall_ns"] < compile["wall_ns"] < top["self_ns"]
    assert f"The {top['share']:.0%} is waiting, summed over threads" in advice["explanation"]
    assert "this file system is slow" in advice["explanation"]
    number, unit = re.search(r"in wall time it covers ([\d.]+) (m?s)", advice["evidence"]).groups()
    assert float(number) * {"s": 1e9, "ms": 1e6}[unit] == pytest.approx(top["wall_ns"], rel=0.05)
    session = {item["label"]: item for item in again["items"]}[
        "incr_comp_prepare_session_directory"
    ]
    assert advice["max_saving_ns"] == top["wall_ns"] + session["time_ns"]
    assert "fewer codegen units" in advice["change"]
    assert "Advice: incremental_reuse" in Tracer(w).text("summarize")


def test_slow_links_into_the_session_directory_count_too(w):
    _, again = rebuild_with_slow_links(w, 32, LINK_WAIT_MS="20")
    advice = advice_of(again, "incremental_reuse")
    assert "incr_comp_prepare_session_directory took" in advice["evidence"]
    assert advice["max_saving_ns"] > again["compiles"][0]["reused_unit_count"] * 20 * 10**6


def test_few_units_and_quick_links_need_no_advice(w):
    _, again = rebuild_modules(w, 4)
    assert again["compiles"][0]["reuse"] == "incremental"
    # On a busy machine the links may not be quick.
    items = {item["label"]: item["self_ns"] for item in again["items"]}
    is_quick = items.get("codegen_copy_artifacts_from_incr_cache", 0) < 50 * 10**6
    assert not (is_quick and "incremental_reuse" in again.advice)


def test_failing_hard_links(w):
    require("a /dev/shm apart from /tmp")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        _, again = rebuild_modules(w, 4, CACHE=directory)
    advice = advice_of(again, "incremental_reuse")
    assert "fail, so rustc copies" in advice["explanation"]
    assert "codegen units" not in advice["change"]


def test_a_pasted_table_gets_the_explanation_too(t):
    table = TABLE.replace("copy ........", "codegen_copy_artifacts_from_incr_cache")
    (advice,) = t.json(f"summarize {t.take_bytes(table.encode())['id']}")["advice"]
    assert "The 85% is waiting, summed over threads" in advice["explanation"]
    assert "A table does not show its wall time" in advice["evidence"]
    assert t.json(f"summarize {t.take_bytes(TABLE.encode())['id']}")["advice"] == []


def test_link_time(w):
    w.write("main.c", "int main(void) { return 0; }")
    w.must("gcc -flto -ffat-lto-objects -c main.c")
    # A link that is long on any machine, and costs no processor time.
    w.script("slowly", 'case $1 in */collect2) sleep 1; esac; exec "$@"')
    advice = advice_of(build(w, "gcc -fno-lto -wrapper ./slowly main.o"), "link_time")
    assert "link a.out" in advice["evidence"] and "with bfd" in advice["evidence"]
    assert "-fuse-ld=mold" in advice["change"]
    assert "LTO" in advice_of(build(w, "gcc -flto -wrapper ./slowly main.o"), "link_time")["change"]
    quick = build(w, "gcc -fno-lto main.o")
    assert "link_time" not in quick.advice or quick["link_ns"] >= 10**9


def test_debug_info(w):
    members = " ".join(f"int member_with_a_long_name_{i};" for i in range(100))
    w.write("types.c", *(f"struct s{i} {{ {members} }} *v{i};" for i in range(3000)))
    advice = advice_of(build(w, "gcc -g -c types.c"), "debug_info")
    assert "gcc types.c" in advice["evidence"] and "-g1" in advice["change"]
    assert "debug_info" not in build(w, "gcc -g1 -c types.c").advice


def profile_crate(w, name, *flags):
    use_rust(w)
    return build(w, ["rustc", "--crate-type", "lib", SOURCES / f"{name}.rs", *flags], "--profile")


def test_macro_expansion(w):
    heavy = profile_crate(w, "macros")
    assert "rustc macros spent" in advice_of(heavy, "macro_expansion")["evidence"]
    assert "monomorphization" not in heavy.advice


def test_monomorphization(w):
    heavy = profile_crate(w, "generics")
    assert "rustc generics made" in advice_of(heavy, "monomorphization")["evidence"]
    assert "macro_expansion" not in heavy.advice


def test_template_instantiation(w):
    command = ["clang++", "-std=c++17", "-c", SOURCES / "templates.cc"]
    advice = advice_of(build(w, command, "--profile"), "template_instantiation")
    assert "The costliest over all is " in advice["evidence"]
    w.write("busy.c", busy_source("f", 100))
    plain = build(w, "clang -O2 -c busy.c", "--profile")
    assert plain["profile_count"] == 1 and plain.advice == {}


def test_a_header_that_invalidates_everything(w):
    sources = {f"s{i}": f'#include "v.h"\nint v{i} = V;\n{busy_source("f", 15)}' for i in range(6)}
    write_objects(w, sources)
    w.write("v.h", "#define V 1")
    assert "invalidating_header" not in build(w, "make").advice
    w.write("v.h", "#define V 2")
    advice = advice_of(build(w, "make -B"), "invalidating_header")
    assert advice["evidence"].startswith("v.h changed, and 6 of the 6 compiles ran again")
    write_objects(w, {name: f"{source} int more;" for name, source in sources.items()})
    assert "invalidating_header" not in build(w, "make -B").advice


def test_misses_from_paths(w):
    write_objects(w, {"a": busy_source("f", 100)}, "-O2 -g")
    clone = shutil.copytree(w.dir, w.root / "clone")
    assert "path_misses" not in build(w, "make").advice
    assert "KILN_REMAP=1" in advice_of(build(w, "make", cwd=clone), "path_misses")["change"]
    build(w, "make -B", env={"KILN_REMAP": "1"})
    followed = build(w, "make -B", env={"KILN_REMAP": "1"}, cwd=clone)
    assert (followed.outcomes, followed.advice) == ({"cc a.c": "HIT"}, {})


def test_misses_from_time_macros(w):
    write_objects(w, {"a": f"char built[] = __TIME__;\n{busy_source('f', 100)}"})
    assert "cc a.c" in advice_of(build(w, "make"), "time_macros")["evidence"]
    write_objects(w, {"a": busy_source("f", 100)})
    assert "time_macros" not in build(w, "make -B").advice


@needs_two_cores
def test_one_file_that_serializes_the_build(w):
    write_objects(w, {"a": "int a;", "b": "int b;", "large": busy_source("f", 250)})
    advice = advice_of(build(w, "make -j2", prefix=ON_TWO_CORES), "serial_command")
    assert advice["evidence"].startswith("cc large.c took") and "Split it" in advice["change"]
    write_objects(w, {f"part{i}": busy_source("f", 25) for i in range(10)})
    report = build(w, "make -j2", prefix=ON_TWO_CORES)
    assert "serial_command" not in report.advice or longest_share(report, "cc") >= 0.35


@needs_two_cores
def test_one_crate_that_serializes_the_build(w):
    use_rust(w)
    write_crate(w, "large", (SOURCES / "macros.rs").read_text())
    write_crate(w, "small", "")
    needs = ["[dependencies]", 'large.path = "large"', 'small.path = "small"']
    write_crate(w, "app", "fn main() {}", *needs, kind="main")
    advice = advice_of(build(w, "cargo check", prefix=ON_TWO_CORES), "serial_command")
    assert advice["evidence"].startswith("rustc large took") and "crates" in advice["change"]


def cpu_quota_cores():
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with contextlib.suppress(OSError, ValueError):
            text = " ".join(Path("/sys/fs/cgroup", name).read_text() for name in names)
            quota, period = map(int, text.split())
            if quota > 0:
                return quota / period
    return math.inf


@needs_two_cores
def test_idle_cores(w):
    write_objects(w, {f"part{i}": busy_source("f", 30) for i in range(8)})
    w.env["KILN_RECOMPUTE"] = "1"
    report = build(w, "make", prefix=ON_TWO_CORES)
    if cpu_quota_cores() < 2:
        skip_for_lack_of("a quota of two cores")
    advice = advice_of(report, "idle_cores")
    assert advice["change"] == "Give the build -j2."
    assert advice["max_saving_ns"] <= report["wall_ns"] / 2
    assert "idle_cores" not in build(w, "make -B -j2", prefix=ON_TWO_CORES).advice
    assert "idle_cores" not in build(w, "make -B", prefix=f"taskset -c {CORES[0]}").advice


def test_memory_pressure(w):
    write_objects(w, {name: busy_source("f", 80) for name in "abcd"})
    w.env["KILN_RECOMPUTE"] = "1"
    roomy = build(w, "make -j4", "--memory 8G")
    assert "memory_pressure" not in roomy.advice
    memory = f"--memory {roomy['hungriest'][0]['peak_bytes'] * 3 // 2}"
    assert "(-j1)" in advice_of(build(w, "make -B -j4", memory), "memory_pressure")["change"]
    assert "memory_pressure" not in build(w, "make -B -j1", memory).advice


@pytest.mark.parametrize("kills", [0, 1])
def test_a_compiler_that_was_killed_for_memory(t, kills):
    log = log_begin() + log_command(1, 0, 50, ["a.c"], "a.o", status=1) + log_finish(60, 2, kills)
    advice = Report(t.json(f"build {t.take_bytes(log)['id']}")).advice
    assert ["gcc a.c failed at" in row["evidence"] for row in advice.values()] == [True] * kills
