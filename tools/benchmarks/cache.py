"""The compile cache against ccache, sccache and the bare compiler. See docs/benchmarks.md."""

import hashlib
import os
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
    program,
    run,
    sccache_in,
)

GOOGLETEST = Path("/usr/src/googletest")
HIT_SPEEDUP_TARGET = 5
COLD_OVERHEAD_TARGET = 0.03
DAEMON_MEGABYTES_TARGET = 50


def ccache_hits(env: dict[str, str]) -> int:
    """Only direct hits count: they are its fast ones."""
    stats = dict(line.split() for line in run(["ccache", "--print-stats"], env).splitlines())
    return int(stats["direct_cache_hit"])


def make_caches(root: Path) -> list[Contender]:
    ccache = [program("ccache")]
    tuned = {"CCACHE_DIR": f"{root}/tuned", "CCACHE_HARDLINK": "1", "CCACHE_DEPEND": "1"}
    return [
        kiln_in(root),
        Contender("ccache", ccache, {"CCACHE_DIR": f"{root}/ccache"}, ccache_hits),
        Contender("ccache, tuned", ccache, tuned, ccache_hits),
        sccache_in(root),
    ]


def write_c_file(path: Path, function_count: int) -> None:
    headers = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string"))
    functions = "".join(
        f"int f{i}(const char *s) {{ size_t n = strlen(s) * {i + 2}; char *p = malloc(n);"
        f' return printf("%zu %p {i}\\n", n, (void *)p); }}\n'
        for i in range(function_count)
    )
    path.write_text(headers + functions)


def time_runs(
    command: list[str], env: dict[str, str], work: Path, runs: int, in_place: bool = False
) -> list[float]:
    """Milliseconds of each run. The outputs are removed before it, unless they stay `in_place`."""
    removed = [] if in_place else ["out.o", "out.d"]
    lines = run(["stopwatch", str(runs), *removed, "--", *command], env, work)
    return [int(line) / 1e6 for line in lines.split()]


def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def measure_hit(
    command: list[str], caches: list[Contender], work: Path, in_place: bool
) -> dict[str, float]:
    times = {"bare compiler": time_runs(command, {}, work, 3)}
    expected = digest_of(work / "out.o")
    for cache in caches:
        time_runs(cache.launcher + command, cache.env, work, 3)
    before = [cache.hit_count() for cache in caches]
    rounds, runs = 60, 10
    for _ in range(rounds):
        times.setdefault("empty program", []).extend(time_runs([program("empty")], {}, work, runs))
        for cache in caches:
            # The old outputs are this cache's own, and never a link into another's store.
            time_runs(cache.launcher + command, cache.env, work, int(in_place))
            samples = time_runs(cache.launcher + command, cache.env, work, runs, in_place)
            times.setdefault(cache.name, []).extend(samples)
            if cache.name == "Kiln" and digest_of(work / "out.o") != expected:
                sys.exit("bench: Kiln's object differs from the bare compiler's")
    for cache, since in zip(caches, before):
        cache.expect_hits(since, rounds * (runs + in_place))
    return {name: median(samples) for name, samples in times.items()}


def report_hit(times: dict[str, float], verdicts: Verdicts) -> None:
    for name, ms in sorted(times.items(), key=lambda item: item[1]):
        print(f"  {name:15}{ms:10.3f} ms{ms / times['Kiln']:9.2f}x Kiln's time")
    ratio = times["ccache"] / times["Kiln"]
    text = f"{ratio:.1f}x faster than default ccache (target: {HIT_SPEEDUP_TARGET}x)"
    verdicts.add(ratio >= HIT_SPEEDUP_TARGET, text)


def bench_hits(caches: list[Contender], work: Path, verdicts: Verdicts) -> None:
    write_c_file(work / "tiny.c", 1)
    write_c_file(work / "small.c", 400)
    # ccache does not trust a source that is less than a second old.
    time.sleep(1.1)
    gtest = GOOGLETEST / "googletest"
    cxx = [program("g++"), f"-I{gtest}", f"-I{gtest}/include"]
    for compiler, source in (
        ([program("gcc")], work / "tiny.c"),
        ([program("gcc")], work / "small.c"),
        (cxx, gtest / "src/gtest-port.cc"),
        (cxx, gtest / "src/gtest.cc"),
    ):
        command = [*compiler, "-g", "-MD", "-c", str(source), "-o", "out.o"]
        for in_place in (False, True):
            times = measure_hit(command, caches, work, in_place)
            size = f"{(work / 'out.o').stat().st_size / 1e3:.0f} kB object"
            print(
                f"\nHit: {source.name}, {size}, old outputs {'in place' if in_place else 'removed'}"
            )
            report_hit(times, verdicts)


class Build:
    """googletest, configured for one contender."""

    def __init__(self, contender: Contender, directory: Path) -> None:
        self.contender = contender
        self.directory = directory
        launcher = ";".join(contender.launcher)
        options = ["-DCMAKE_BUILD_TYPE=Debug", f"-DCMAKE_CXX_COMPILER_LAUNCHER={launcher}"]
        run(["cmake", "-S", GOOGLETEST, "-B", directory, "-G", "Ninja", *options], {})

    def time_clean_build(self) -> float:
        run(["ninja", "clean"], {}, self.directory)
        start = time.perf_counter()
        run(["ninja"], self.contender.env, self.directory)
        return time.perf_counter() - start

    def compile_count(self) -> int:
        return run(["ninja", "-t", "commands"], {}, self.directory).count(" -c ")


def bench_warm(builds: list[Build], verdicts: Verdicts) -> None:
    rounds = 21
    run(["kiln", "cache", "clear"], builds[0].contender.env)
    for build in builds:
        build.time_clean_build()
    before = [build.contender.hit_count() for build in builds]
    samples = [[build.time_clean_build() for build in builds] for _ in range(rounds)]
    for build, since in zip(builds, before):
        build.contender.expect_hits(since, rounds * build.compile_count())
    kiln, *peers = times = [median(column) for column in zip(*samples)]
    print("\nWarm googletest build")
    for build, seconds in zip(builds, times):
        print(
            f"  {build.contender.name:15}{seconds * 1e3:10.1f} ms{seconds / kiln:9.2f}x Kiln's time"
        )
    verdicts.add(kiln < min(peers), "faster than every peer")


def main() -> int:
    options = parse_options(
        "cache", __doc__, cold_pairs=41, parts=("hits", "builds"), against="hits"
    )
    work = options.scratch / "work"
    work.mkdir()
    caches = make_caches(options.scratch)
    others = other_kilns_in(options.scratch, options.against)
    verdicts = Verdicts()
    versions = [
        run([name, "--version"], {}).splitlines()[0] for name in ("gcc", "ccache", "sccache")
    ]
    print(f"{os.cpu_count()} cores; {'; '.join(versions)}")
    with ExitStack() as stack:
        for cache in caches + others:
            stack.callback(cache.shut_down)
        if options.only != "builds":
            bench_hits(caches + others, work, verdicts)
        if options.only != "hits":
            builds = [Build(cache, work / f"build{index}") for index, cache in enumerate(caches)]
            bare = Build(Contender("bare"), work / "bare")
            pairs = options.cold_pairs
            bench_cold("googletest", bare, builds[0], pairs, COLD_OVERHEAD_TARGET, verdicts)
            bench_warm(builds, verdicts)
            print("\nThe daemon, after a cold build and the warm ones")
            verdicts.add_memory(caches[0], DAEMON_MEGABYTES_TARGET)
    return verdicts.status()


if __name__ == "__main__":
    sys.exit(main())
