"""The compile cache against ccache, sccache and the bare compiler. See docs/benchmarks.md."""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Callable, Sequence

GOOGLETEST = Path("/usr/src/googletest")
HIT_SPEEDUP_TARGET = 6
COLD_OVERHEAD_TARGET = 0.03
DAEMON_MEGABYTES_TARGET = 50


def program(name: str) -> str:
    return shutil.which(name) or sys.exit(f"bench: {name} is not on PATH")


def run(command: Sequence[str | Path], env: dict[str, str], cwd: Path | None = None) -> str:
    done = subprocess.run(command, env=os.environ | env, cwd=cwd, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"bench: failed: {' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


@dataclass
class Contender:
    name: str
    launcher: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    hits: Callable[[dict[str, str]], int] | None = None
    stop: list[str] = field(default_factory=list)

    def hit_count(self) -> int:
        return self.hits(self.env) if self.hits else 0

    def shut_down(self) -> None:
        if self.stop:
            subprocess.run(self.stop, env=os.environ | self.env, capture_output=True)

    def expect_hits(self, since: int, count: int) -> None:
        """A peer that does not hit is no yardstick."""
        if self.hits and (hits := self.hit_count() - since) != count:
            sys.exit(f"bench: {self.name} hit {hits} times, not {count}")


def kiln_hits(env: dict[str, str]) -> int:
    stats = json.loads(run(["kiln", "cache", "stats", "--json"], env))
    return int(stats["phase_profile"]["hit_count"])


def ccache_hits(env: dict[str, str]) -> int:
    """Only direct hits count: they are its fast ones."""
    stats = dict(line.split() for line in run(["ccache", "--print-stats"], env).splitlines())
    return int(stats["direct_cache_hit"])


def sccache_hits(env: dict[str, str]) -> int:
    stats = json.loads(run(["sccache", "--show-stats", "--stats-format=json"], env))
    return int(sum(stats["stats"]["cache_hits"]["counts"].values()))


def make_caches(root: Path) -> list[Contender]:
    ccache = [program("ccache")]
    tuned = {"CCACHE_DIR": f"{root}/tuned", "CCACHE_HARDLINK": "1", "CCACHE_DEPEND": "1"}
    sccache = {"SCCACHE_DIR": f"{root}/sccache", "SCCACHE_SERVER_UDS": f"{root}/sccache.sock"}
    kiln = {"KILN_DIR": f"{root}/kiln"}
    return [
        Contender("Kiln", [program("kiln-cc")], kiln, kiln_hits, ["kiln", "down"]),
        Contender("ccache", ccache, {"CCACHE_DIR": f"{root}/ccache"}, ccache_hits),
        Contender("ccache, tuned", ccache, tuned, ccache_hits),
        Contender(
            "sccache", [program("sccache")], sccache, sccache_hits, ["sccache", "--stop-server"]
        ),
    ]


class Verdicts:
    def __init__(self) -> None:
        self.missed = 0

    def add(self, met: bool, text: str) -> None:
        self.missed += not met
        print(f"  {'met   ' if met else 'MISSED'} {text}", flush=True)


def write_c_file(path: Path, function_count: int) -> None:
    headers = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string"))
    functions = "".join(
        f"int f{i}(const char *s) {{ size_t n = strlen(s) * {i + 2}; char *p = malloc(n);"
        f' return printf("%zu %p {i}\\n", n, (void *)p); }}\n'
        for i in range(function_count)
    )
    path.write_text(headers + functions)


def time_runs(command: list[str], env: dict[str, str], work: Path, runs: int) -> list[float]:
    """Milliseconds of each run, with the outputs removed before it."""
    lines = run(["stopwatch", str(runs), "out.o", "out.d", "--", *command], env, work)
    return [int(line) / 1e6 for line in lines.split()]


def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def measure_hit(command: list[str], caches: list[Contender], work: Path) -> dict[str, float]:
    times = {"bare compiler": time_runs(command, {}, work, 3)}
    expected = digest_of(work / "out.o")
    for cache in caches:
        time_runs(cache.launcher + command, cache.env, work, 3)
    before = [cache.hit_count() for cache in caches]
    rounds, runs = 60, 10
    for _ in range(rounds):
        times.setdefault("empty program", []).extend(time_runs([program("empty")], {}, work, runs))
        for cache in caches:
            samples = time_runs(cache.launcher + command, cache.env, work, runs)
            times.setdefault(cache.name, []).extend(samples)
            if cache.name == "Kiln" and digest_of(work / "out.o") != expected:
                sys.exit("bench: Kiln's object differs from the bare compiler's")
    for cache, since in zip(caches, before):
        cache.expect_hits(since, rounds * runs)
    return {name: median(samples) for name, samples in times.items()}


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
        times = measure_hit(command, caches, work)
        print(f"\nHit: {source.name}, {(work / 'out.o').stat().st_size / 1e3:.0f} kB object")
        for name, ms in sorted(times.items(), key=lambda item: item[1]):
            print(f"  {name:15}{ms:10.2f} ms{ms / times['Kiln']:9.1f}x Kiln's time")
        ratio = times["ccache"] / times["Kiln"]
        text = f"{ratio:.1f}x faster than default ccache (target: {HIT_SPEEDUP_TARGET}x)"
        verdicts.add(ratio >= HIT_SPEEDUP_TARGET, text)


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


def bench_cold(bare: Build, kiln: Build, rounds: int, verdicts: Verdicts) -> None:
    pairs = []
    for index in range(rounds):
        # No entries, no digests in memory, and the daemon's start is part of the build.
        run(["kiln", "cache", "clear"], kiln.contender.env)
        kiln.contender.shut_down()
        order = (bare, kiln) if index % 2 else (kiln, bare)
        times = {build: build.time_clean_build() for build in order}
        pairs.append((times[bare], times[kiln]))
    overheads = sorted(through / without - 1 for without, through in pairs)
    # The ranks that hold the true median with 95% confidence, whatever the distribution.
    margin = max(0, round(rounds / 2 - 0.98 * rounds**0.5) - 1)
    print(f"\nCold googletest build, {rounds} pairs")
    print(f"  {'bare compiler':15}{median(pair[0] for pair in pairs):10.2f} s")
    print(f"  {'Kiln':15}{median(pair[1] for pair in pairs):10.2f} s")
    verdicts.add(
        median(overheads) <= COLD_OVERHEAD_TARGET,
        f"{median(overheads):+.1%} over bare; with 95% confidence {overheads[margin]:+.1%} to"
        f" {overheads[-1 - margin]:+.1%} (target: {COLD_OVERHEAD_TARGET:.0%})",
    )


def bench_warm(builds: list[Build], verdicts: Verdicts) -> None:
    rounds = 21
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


def bench_memory(kiln: Contender, verdicts: Verdicts) -> None:
    log = Path(kiln.env["KILN_DIR"], "run/cache.log").read_text()
    status = Path("/proc", re.findall(r"as process (\d+)", log)[-1], "status").read_text()
    peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
    print("\nThe daemon, after a cold build and the warm ones")
    text = f"{peak:.1f} MB resident at its peak (target: {DAEMON_MEGABYTES_TARGET} MB)"
    verdicts.add(peak < DAEMON_MEGABYTES_TARGET, text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench cache", description=__doc__)
    parser.add_argument("--scratch", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=("hits", "builds"))
    parser.add_argument("--cold-pairs", type=int, default=41, metavar="N")
    options = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("CCACHE_", "SCCACHE_", "KILN_"))]:
        del os.environ[name]

    work = options.scratch / "work"
    work.mkdir()
    caches = make_caches(options.scratch)
    verdicts = Verdicts()
    versions = [
        run([name, "--version"], {}).splitlines()[0] for name in ("gcc", "ccache", "sccache")
    ]
    print(f"{os.cpu_count()} cores; {'; '.join(versions)}")
    with ExitStack() as stack:
        for cache in caches:
            stack.callback(cache.shut_down)
        if options.only != "builds":
            bench_hits(caches, work, verdicts)
        if options.only != "hits":
            builds = [Build(cache, work / f"build{index}") for index, cache in enumerate(caches)]
            bare = Build(Contender("bare"), work / "bare")
            bench_cold(bare, builds[0], options.cold_pairs, verdicts)
            bench_warm(builds, verdicts)
            bench_memory(caches[0], verdicts)
    return 1 if verdicts.missed else 0


if __name__ == "__main__":
    sys.exit(main())
