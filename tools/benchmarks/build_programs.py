"""What it costs to record every program of a build, and to report on very many."""

import json
import shutil
import struct
import sys
import time
from pathlib import Path
from statistics import median
from typing import Iterator

from debian_files import upstream_source
from harness import Verdicts, median_with_bounds, run
from trace_costs import measure_kiln, medians

OVERHEAD_TARGET = 0.03
PROCESS_COUNT = 500_000
REPORT_TARGET_SECONDS = 5
REPORT_TARGET_MEGABYTES = 300

JOB = "mkdir build && cd build && CC=gcc ../source/libiberty/configure && make -j$(nproc)"
LOOP_COUNT = 100
LOOP_PAIRS = 41
# As in a configure script, each program has a subshell.
LOOP = f"""start=$EPOCHREALTIME
for ((i = 0; i < {LOOP_COUNT}; i++)); do x=$(sed -n 's/^#define HAVE_//p' /dev/null); done
echo $start $EPOCHREALTIME"""
# The cache is off, so that the difference is the recording alone.
RECORDED = ["env", "KILN_DISABLE=1", "kiln", "build", "--quiet", "--"]


def time_job(prefix: list[str]) -> float:
    shutil.rmtree("build", ignore_errors=True)
    start = time.perf_counter()
    run([*prefix, "sh", "-c", JOB], {})
    return time.perf_counter() - start


def time_loop(prefix: list[str]) -> float:
    start, end = map(float, run([*prefix, "bash", "-c", LOOP], {"LC_ALL": "C"}).split())
    return (end - start) / LOOP_COUNT


def bench_recording(pair_count: int, verdicts: Verdicts) -> None:
    upstream_source("libiberty", Path.cwd())
    loops = [(time_loop([]), time_loop(RECORDED)) for _ in range(LOOP_PAIRS)]
    each = median(recorded - bare for bare, recorded in loops)
    pairs = []
    for index in range(pair_count):
        order: list[list[str]] = [[], RECORDED] if index % 2 else [RECORDED, []]
        times = {bool(prefix): time_job(prefix) for prefix in order}
        pairs.append((times[False], times[True]))
    count = json.loads(run(["kiln", "trace", "show", "--json"], {}))["run"]["build"][
        "program_count"
    ]
    bare = median(pair[0] for pair in pairs)
    print(f"\nlibiberty's job, with {count} programs, {pair_count} pairs")
    print(f"  {'bare':15}{bare:10.2f} s")
    print(f"  {'recorded':15}{median(pair[1] for pair in pairs):10.2f} s")
    print(f"  in a loop, recording adds {each * 1e6:.0f} us to each program,", end=" ")
    print(f"which for that many is {each * count / bare:.1%} of the bare job")
    middle, low, high = median_with_bounds([recorded / bare - 1 for bare, recorded in pairs])
    text = f"{middle:+.1%} over bare; with 95% confidence {low:+.1%} to {high:+.1%}"
    verdicts.add(middle < OVERHEAD_TARGET, f"{text} (target: {OVERHEAD_TARGET:.0%})")


def encode(value: int | str) -> bytes:
    if isinstance(value, str):
        return encode(len(value) + 1) + value.encode() + b"\0"
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode(value >> 7)


def record(kind: int, *values: int | str) -> bytes:
    body = b"".join(map(encode, values))
    return struct.pack("<BBI", 0xB7, kind, len(body)) + body + struct.pack("<i", ~len(body))


def make_log(each_ns: int) -> Iterator[bytes]:
    """Under make, scripts that each run nine programs. To run them would take ten minutes."""
    yield b"KILNBUILD\1" + record(0, 0, 10**18, "make", "/w", 2, 2**30, 0)
    yield record(7, 1, 0, 0, 0, 0, "/usr/bin/make")
    for first in range(0, PROCESS_COUNT, 10):
        for number in range(first, first + 10):
            pid, is_script = 2 + number, number == first
            program = "../libtool" if is_script else f"/usr/bin/tool{number % 10}"
            words = [program, *(f"--option-{i}=some/directory/file{number}" for i in range(6))]
            yield record(
                7, pid, 1 if is_script else 2 + first, number * each_ns, 0, 0, "\0".join(words)
            )
            if not is_script:
                yield from make_ends(pid, (number + 1) * each_ns - 1, each_ns // 2)
        yield from make_ends(2 + first, (first + 10) * each_ns - 1, each_ns * 5)
    yield record(6, PROCESS_COUNT * each_ns, 0, 0, PROCESS_COUNT * each_ns // 2, 0)


def make_ends(pid: int, time_ns: int, cpu_ns: int) -> Iterator[bytes]:
    return (record(8, pid, time_ns, ending, 0, cpu_ns, 2**21) for ending in (1, 2))


def bench_report(each_ms: int, verdicts: Verdicts) -> None:
    with open("log", "wb") as file:
        file.writelines(make_log(each_ms * 10**6))
    print(f"\nThe log of {PROCESS_COUNT} processes that take {each_ms} ms each")
    (cost,) = medians({"Kiln": lambda: measure_kiln("trace import log", "trace build --json")}, 3)
    totals = json.loads(Path("output").read_text())["run"]["build"]
    if totals["program_count"] != PROCESS_COUNT + 1:
        sys.exit(f"bench: the build has {totals['program_count']} programs")
    verdicts.add(
        cost.seconds < REPORT_TARGET_SECONDS and cost.megabytes < REPORT_TARGET_MEGABYTES,
        f"stored and reported in {cost.seconds:.1f} s and {cost.megabytes:.0f} MB"
        f" (target: {REPORT_TARGET_SECONDS} s and {REPORT_TARGET_MEGABYTES} MB)",
    )


def bench_programs(pair_count: int, verdicts: Verdicts) -> None:
    for each_ms in 3, 30:
        bench_report(each_ms, verdicts)
    bench_recording(pair_count, verdicts)
