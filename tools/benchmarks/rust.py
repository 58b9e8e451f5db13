"""A cargo workspace through Kiln, against sccache and bare rustc. See docs/benchmarks.md."""

import os
import shutil
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from harness import (
    Contender,
    Verdicts,
    bench_cold,
    kiln_in,
    other_kilns_in,
    parse_options,
    phase_profile,
    run,
    sccache_in,
)

WORKSPACE = Path(__file__).parents[2] / "integration_tests/testdata/workspace"
WARM_SPEEDUP_TARGET = 10
COLD_OVERHEAD_TARGET = 0.05


class Build:
    """A copy of the workspace for one contender."""

    def __init__(self, contender: Contender, directory: Path) -> None:
        self.contender = contender
        self.directory = shutil.copytree(WORKSPACE, directory)
        self.env = contender.env | {
            "CARGO_HOME": str(directory / "home"),
            "CARGO_INCREMENTAL": "0",
            "RUSTC_WRAPPER": "".join(contender.launcher),
        }

    def time_clean_build(self) -> float:
        run(["cargo", "clean"], self.env, self.directory)
        start = time.perf_counter()
        run(["cargo", "build"], self.env, self.directory)
        seconds = time.perf_counter() - start
        if run(["target/debug/app", "a+", "banana"], {}, self.directory) != '{"matches":3}\n':
            sys.exit(f"bench: the program that {self.contender.name} built is wrong")
        return seconds


def bench_warm(kiln: Build, sccache: Build, verdicts: Verdicts) -> None:
    rounds = 7
    run(["kiln", "cache", "clear"], kiln.env)
    for build in (kiln, sccache):
        build.time_clean_build()
    # Cargo's first build asks the compiler more questions than later ones.
    run(["kiln", "cache", "zero"], kiln.env)
    kiln.time_clean_build()
    compile_count = kiln.contender.hit_count()
    samples = [(kiln.time_clean_build(), sccache.time_clean_build()) for _ in range(rounds)]
    kiln.contender.expect_hits(compile_count, rounds * compile_count)
    if misses := phase_profile(kiln.env)["miss_count"]:
        sys.exit(f"bench: Kiln missed {misses} times in warm builds")
    sccache_hits = sccache.contender.hit_count() // rounds
    if sccache_hits == 0:
        sys.exit("bench: sccache never hit")
    ours, theirs = (median(column) for column in zip(*samples))
    print(f"\nWarm build, {compile_count} calls of rustc")
    print(f"  {'Kiln':15}{ours:10.2f} s, {compile_count} hits")
    print(f"  {'sccache':15}{theirs:10.2f} s, {sccache_hits} hits")
    text = f"{theirs / ours:.1f}x faster than sccache (target: {WARM_SPEEDUP_TARGET}x)"
    verdicts.add(theirs / ours >= WARM_SPEEDUP_TARGET, text)


def main() -> int:
    options = parse_options("rust", __doc__, cold_pairs=21, against="the cold build")
    versions = [run([name, "--version"], {}).strip() for name in ("rustc", "sccache")]
    print(f"{os.cpu_count()} cores; {'; '.join(versions)}")
    contenders = [Contender("bare"), kiln_in(options.scratch), sccache_in(options.scratch)]
    verdicts = Verdicts()
    with ExitStack() as stack:
        for contender in contenders:
            stack.callback(contender.shut_down)
        bare, kiln, sccache = (
            Build(contender, options.scratch / f"workspace{index}")
            for index, contender in enumerate(contenders)
        )
        bench_warm(kiln, sccache, verdicts)
        others = []
        for index, contender in enumerate(other_kilns_in(options.scratch, options.against)):
            stack.callback(contender.shut_down)
            others.append(Build(contender, options.scratch / f"other{index}"))
        for peer in others or [bare]:
            bench_cold("cargo", peer, kiln, options.cold_pairs, COLD_OVERHEAD_TARGET, verdicts)
    return verdicts.status()


if __name__ == "__main__":
    sys.exit(main())
