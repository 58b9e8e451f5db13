"""Builds that get advice, timed without Kiln before and after it is followed."""

import itertools
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Callable

from harness import Verdicts
from trace_costs import shell

SOURCES = Path(__file__).parents[2] / "integration_tests/testdata/advice"
GOOGLETEST = "/usr/src/googletest"
ROUNDS = 5


@dataclass
class Case:
    what: str
    advised: str  # words that the advice must have
    before: str
    after: str
    prepare: Callable[[], object] = lambda: None


def incremental_reuse() -> Case:
    shell(f"gcc -shared -fPIC '{SOURCES}/slow_links.c' -o slow.so")
    Path("shop/src").mkdir(parents=True)
    Path("shop/Cargo.toml").write_text('[package]\nname = "shop"\nedition = "2021"\n')
    modules = "".join(
        f"pub mod m{i} {{ pub fn f(x: u32) -> u32 {{ x ^ {i} }} }}\n" for i in range(256)
    )
    edits = itertools.count()
    slow = 'sh -c \'LD_PRELOAD="$LD_PRELOAD $PWD/slow.so" LINK_WAIT_MS=20 exec env -C shop'
    cargo = slow + " cargo build --target-dir {0} --config profile.dev.codegen-units={0}'"

    def edit() -> None:
        edited = f"pub fn edited() -> u32 {{ {next(edits)} }}"
        Path("shop/src/lib.rs").write_text(modules + edited)

    what = "one edit to 256 modules, hard links slowed by 20 ms"
    return Case(what, "codegen-units = 16", cargo.format(256), cargo.format(16), edit)


def link_time() -> Case:
    Path("main.c").write_text("int main(void) { return 0; }")
    shell(f"gcc -c main.c '{SOURCES}/many_sections.s'")
    link = "gcc main.o many_sections.o"
    return Case("a link of 150,000 functions", "-fuse-ld=mold", link, f"{link} -fuse-ld=mold")


def debug_info() -> Case:
    for level in ("-g", "-g1"):
        flags = f"-DCMAKE_CXX_FLAGS='-O1 {level}'"
        shell(f"cmake -S {GOOGLETEST} -B debug{level} -G Ninja {flags}")
    before, after = (f"cmake --build debug{level} --clean-first" for level in ("-g", "-g1"))
    return Case("googletest with -O1 -g", "-g1", before, after)


def idle_cores() -> Case:
    shell(f"cmake -S {GOOGLETEST} -B serial -Dgtest_build_samples=ON -DBUILD_GMOCK=OFF")
    make = "make -C serial"
    return Case(
        "googletest's samples by make", "-j", make, f"{make} -j2", lambda: shell(f"{make} clean")
    )


def time_build(case: Case, command: str) -> float:
    case.prepare()
    start = time.perf_counter()
    shell(command)
    return time.perf_counter() - start


def bench_advice(verdicts: Verdicts) -> None:
    for make_case in (incremental_reuse, link_time, debug_info, idle_cores):
        rule, case = make_case.__name__, make_case()
        print(f"\n{rule}: {case.what}")
        for command in (case.after, case.before, f"kiln build --profile -- {case.before}"):
            time_build(case, command)
        rows = json.loads(shell("kiln trace build --json"))["advice"]
        advice = next((row for row in rows if row["rule"] == rule), None)
        if not advice or case.advised not in advice["change"]:
            sys.exit(f"bench: that advice is not given:\n{shell('kiln trace build')}")
        samples = [[time_build(case, c) for c in (case.before, case.after)] for _ in range(ROUNDS)]
        before, after = (median(column) for column in zip(*samples))
        verdicts.add(
            all(first > second for first, second in samples),
            f"from {before:.2f} s to {after:.2f} s, {before / after:.2f}x faster; it was to save at"
            f" most {advice['max_saving_ns'] / 1e9:.2f} s (target: faster in every round)",
        )
