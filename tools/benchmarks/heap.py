"""The allocation profiler beside heaptrack and jemalloc's. See docs/benchmarks.md."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from typing import Callable

from harness import Verdicts, median_with_bounds, parse_options, program, run

GOOGLETEST = "/usr/src/googletest/googletest"
COMPILE = f"clang++ -O2 -I{GOOGLETEST} -I{GOOGLETEST}/include -c {GOOGLETEST}/src/gtest.cc".split()
JEMALLOC = ["env", "LD_PRELOAD=/usr/lib/x86_64-linux-gnu/libjemalloc.so.2"]
WAYS: dict[str, list[str]] = {
    "bare": [],
    "Kiln": ["kiln", "heap", "run", "--"],
    "Kiln, every allocation": ["kiln", "heap", "run", "--sample-bytes=1", "--"],
    "Kiln, eBPF": ["kiln", "heap", "run", "--via=ebpf", "--"],
    "heaptrack": ["heaptrack", "-o", "peer"],
    "jemalloc": JEMALLOC,
    "jemalloc's profiler": [*JEMALLOC, "MALLOC_CONF=prof:true,prof_final:true"],
}
BASES = {"jemalloc's profiler": "jemalloc"}
SLOW_WAYS = "Kiln, every allocation", "heaptrack", "Kiln, eBPF"

Figures = dict[str, list[float]]


def usable_ways() -> list[str]:
    if subprocess.run([*WAYS["Kiln, eBPF"], "true"], capture_output=True).returncode == 0:
        return list(WAYS)
    print("eBPF is not permitted here, so its cost is left out")
    return [way for way in WAYS if way != "Kiln, eBPF"]


def in_turn(ways: list[str], round_index: int) -> list[str]:
    """Each is next to its base, and as often before it as after."""
    return ways if round_index % 2 else ways[::-1]


def ratios(figures: Figures, way: str) -> list[float]:
    return [own / base for own, base in zip(figures[way], figures[BASES.get(way, "bare")])]


def print_ratios(figures: Figures, unit: str) -> None:
    for way, values in figures.items():
        base = BASES.get(way, "bare")
        ratio = f"{median(ratios(figures, way)):8.2f}x {base}" if way != "bare" else ""
        print(f"  {way:24}{median(values):10.2f} {unit}{ratio}")


def latest_peak() -> int:
    return int(json.loads(run(["kiln", "heap", "list", "--json"], {}))["profiles"][0]["peak_bytes"])


def heaptrack_peak() -> float:
    report = run(["heaptrack_print", "-p0", "-a0", "-T0", *Path().glob("peer.*")], {})
    return float(re.findall(r"peak heap memory consumption: ([\d.]+)M", report)[0]) * 1e6


def bench_compile(options: argparse.Namespace, verdicts: Verdicts) -> None:
    ways = usable_ways()
    times: Figures = {way: [] for way in ways}
    peaks: Figures = {way: [] for way in ways}
    run([*WAYS["Kiln"], *COMPILE], {})
    for index in range(options.pairs):
        turn = [way for way in ways if way in ("bare", "Kiln")]
        if index < 5:
            turn += [way for way in ways if "jemalloc" in way]
        for way in in_turn(turn, index) + [way for way in ways if index == 0 and way in SLOW_WAYS]:
            start = time.perf_counter()
            run([*WAYS[way], *COMPILE], {})
            times[way].append(time.perf_counter() - start)
            if way.startswith("Kiln"):
                peaks[way].append(latest_peak())
    print(f"\nclang++ -O2 on gtest.cc, until the profile is stored; {options.pairs} pairs")
    print_ratios(times, "s")
    middle, low, high = (ratio - 1 for ratio in median_with_bounds(ratios(times, "Kiln")))
    verdicts.add(
        middle <= 0.03,
        f"{middle:+.1%} over bare; with 95% confidence {low:+.1%} to {high:+.1%} (target: 3%)",
    )

    peer = heaptrack_peak()
    print(f"\nIts peak, against heaptrack's {peer / 1e6:.1f} MB")
    print(f"  {'Kiln, every allocation':24}{peaks['Kiln, every allocation'][0] / peer - 1:+10.2%}")
    errors = sorted(peak / peer - 1 for peak in peaks["Kiln"])
    verdicts.add(
        abs(median(errors)) <= 0.15,
        f"{median(errors):+.1%}, from {errors[0]:+.1%} to {errors[-1]:+.1%};"
        f" {sum(abs(error) <= 0.15 for error in errors)} of {len(errors)} runs"
        " within the target of 15%",
    )


def churn(way: str, *arguments: object) -> list[float]:
    """The nanoseconds of a round, and the process's peak."""
    text = run([*WAYS[way], program("churn"), *map(str, arguments)], {})
    return [float(word) for word in re.findall(r"churn: (.*)", text)[0].split()]


def bench_churn(options: argparse.Namespace, verdicts: Verdicts) -> None:
    ways = usable_ways()
    ways = sorted(ways, key=lambda way: way in SLOW_WAYS)
    for threads in 1, 2:
        times: Figures = {way: [] for way in ways}
        for index in range(options.pairs):
            for way in in_turn([way for way in ways if index < 3 or way not in SLOW_WAYS], index):
                times[way].append(
                    churn(way, threads, 500_000 if way in SLOW_WAYS else 30_000_000)[0]
                )
        print(f"\nA free and a malloc, threads: {threads}; {options.pairs} rounds")
        print_ratios(times, "ns")
        middle, low, high = median_with_bounds(ratios(times, "Kiln"))
        verdicts.add(
            middle <= 1.15,
            f"{middle:.2f}x; with 95% confidence {low:.2f}x to {high:.2f}x (target: 1.15x)",
        )


def bench_start(options: argparse.Namespace, verdicts: Verdicts) -> None:
    script = ["sh", "-c", "for i in $(seq 1000); do /bin/true; done"]
    times: Figures = {"bare": [], "Kiln": []}
    for index in range(5):
        for way in in_turn(list(times), index):
            start = time.perf_counter()
            run([*WAYS[way], *script], {})
            times[way].append(time.perf_counter() - start)
    print("\nA process that does nothing, its share of storing the profile included")
    print_ratios(times, "ms")


def compile_peak(way: str) -> float:
    """The compiler is GNU time's child, so the peak is its own."""
    run([*WAYS[way], program("time"), "-o", "peak", "-f", "%M", *COMPILE], {})
    return int(Path("peak").read_text()) * 1024


def bench_memory(options: argparse.Namespace, verdicts: Verdicts) -> None:
    print("\nResident memory that is added to a process at its peak")
    measures: dict[str, Callable[[str], float]] = {
        "churn": lambda way: churn(way, 2, 30_000_000)[1],
        "clang++": compile_peak,
        "64 threads, 32 GiB and a full ledger": lambda way: churn(way, 64, 2000, "sprawl")[1],
    }
    for name, measure in measures.items():
        bare, kiln, plain, peer = (
            median(measure(way) for _ in range(3)) / 1e6
            for way in ("bare", "Kiln", "jemalloc", "jemalloc's profiler")
        )
        text = f"{name}: {kiln - bare:.1f} MB; jemalloc's profiler adds {peer - plain:.1f} MB"
        verdicts.add(kiln - bare <= 16, f"{text} (target: 16 MB)")


PARTS = {
    "compile": bench_compile,
    "churn": bench_churn,
    "start": bench_start,
    "memory": bench_memory,
}


def main() -> int:
    options = parse_options("heap", __doc__, parts=list(PARTS), pairs=21)
    os.environ["KILN_DIR"] = str(options.scratch / "kiln")
    verdicts = Verdicts()
    try:
        for name, bench in PARTS.items():
            if options.only in (None, name):
                (options.scratch / name).mkdir()
                os.chdir(options.scratch / name)
                bench(options, verdicts)
                shutil.rmtree(options.scratch / name)
    finally:
        os.chdir(options.scratch)
        run(["kiln", "down"], {})
    return verdicts.status()


if __name__ == "__main__":
    sys.exit(main())
