"""Builds under `kiln build`, beside the same builds with kiln-cc set up by hand."""

import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from harness import Contender, Verdicts, bench_cold, kiln_in, program
from rust import WORKSPACE
from trace_costs import shell

COLD_OVERHEAD_TARGET = 0.02
WARM_TARGET_SECONDS = 0.1
WARM_ROUNDS = 21


@dataclass(eq=False)
class Build:
    contender: Contender
    clean: str
    command: str

    def time_clean_build(self) -> float:
        for tree in ("by_hand", "plain"):
            shell(self.clean.format(tree))
        start = time.perf_counter()
        shell(self.command)
        return time.perf_counter() - start


def pair(clean: str, by_hand: str, plain: str) -> tuple[Build, Build]:
    kiln = kiln_in(Path.cwd())
    return (
        Build(replace(kiln, name="kiln-cc"), clean, by_hand),
        Build(replace(kiln, name="kiln build"), clean, f"kiln build -- {plain}"),
    )


def set_up_googletest() -> tuple[Build, Build]:
    configure = "cmake -S /usr/src/googletest -G Ninja -DCMAKE_BUILD_TYPE=Debug -B"
    launchers = "-DCMAKE_CXX_COMPILER_LAUNCHER=kiln-cc"
    for name in ("ar", "ranlib"):
        Path(name).symlink_to(program("kiln-cc"))
        launchers += f" -DCMAKE_{name.upper()}='{Path.cwd() / name}'"
    shell(f"{configure} cmake_by_hand {launchers}")
    shell(f"{configure} cmake_plain")
    return pair("ninja -C cmake_{} clean", "ninja -C cmake_by_hand", "ninja -C cmake_plain")


def set_up_cargo() -> tuple[Build, Build]:
    for name in ("by_hand", "plain"):
        shutil.copytree(WORKSPACE, f"cargo_{name}")
    return pair(
        "env -C cargo_{} cargo clean",
        "env -C cargo_by_hand CARGO_INCREMENTAL=0 RUSTC_WRAPPER=kiln-cc cargo build",
        "env -C cargo_plain CARGO_INCREMENTAL=0 cargo build",
    )


def bench_warm(name: str, builds: tuple[Build, Build], verdicts: Verdicts) -> None:
    kiln = builds[0].contender
    for build in builds:
        build.time_clean_build()
    before = kiln.hit_count()
    builds[0].time_clean_build()
    count = kiln.hit_count() - before
    samples = [[build.time_clean_build() for build in builds] for _ in range(WARM_ROUNDS)]
    kiln.expect_hits(before, (2 * WARM_ROUNDS + 1) * count)
    print(f"\nWarm {name} build, {count} hits")
    for build, column in zip(builds, zip(*samples)):
        print(f"  {build.contender.name:15}{median(column) * 1e3:10.1f} ms")
    added = median(under - by_hand for by_hand, under in samples)
    text = f"adds {added * 1e3:.0f} ms (target: {WARM_TARGET_SECONDS * 1e3:.0f} ms)"
    verdicts.add(added < WARM_TARGET_SECONDS, text)


def bench_overhead(cold_pairs: int, verdicts: Verdicts) -> None:
    googletest = set_up_googletest()
    bench_warm("googletest", googletest, verdicts)
    bench_warm("cargo", set_up_cargo(), verdicts)
    bench_cold("googletest", *googletest, cold_pairs, COLD_OVERHEAD_TARGET, verdicts)
