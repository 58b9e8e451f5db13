"""Importing recordings of a program with 480 functions in six layers, on four threads."""

import json
import os
import random
import shutil
import time
from pathlib import Path
from statistics import median
from typing import Any

from harness import Verdicts
from trace_costs import Cost, judge_speed, measure, measure_kiln, medians, shell

LAYERS, WIDTH = 6, 80
MAIN = """
static void *work(void *calls) {
    while (call_count < (long)calls)
        outermost[roll() % (sizeof(outermost) / sizeof(*outermost))]();
    return 0;
}
int main(int argc, char **argv) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], 0, work, (void *)(atol(argv[1]) / 4));
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], 0);
}
"""


def build_program(flags: str) -> None:
    """It makes as many calls as its argument says. Each function calls some of three others."""
    rng = random.Random(0)
    lines = [
        "#include <pthread.h>",
        "#include <stdlib.h>",
        "static __thread volatile unsigned long state = 1, call_count;",
        "#define roll() ((state = state * 6364136223846793005 + 1) >> 40)",
    ]
    for layer, index in ((a, b) for a in range(LAYERS) for b in range(WIDTH)):
        callees = rng.sample(range(WIDTH), 3 if layer else 0)
        body = "".join(f"if (roll() % 4) step_{layer - 1}_{callee}();" for callee in callees)
        body += f"for (int i = roll() % {rng.randrange(1, 99)}; i--;) state++; call_count++;"
        lines.append(f"__attribute__((noinline)) void step_{layer}_{index}(void) {{ {body} }}")
    names = ", ".join(f"step_{LAYERS - 1}_{index}" for index in range(WIDTH))
    lines.append(f"static void (*const outermost[])(void) = {{{names}}};")
    Path("program.c").write_text("\n".join(lines) + MAIN)
    shell(f"clang -O2 -g -pthread {flags} program.c -o program")


def import_and_top(arguments: str, stdin: str = os.devnull) -> Cost:
    """With no binary uploaded or indexed yet. Standard input is sent as it would be to a farm."""
    shutil.rmtree("kiln", ignore_errors=True)
    return measure_kiln(f"trace import {arguments}", "trace top --json", stdin=stdin)


def last_top() -> Any:
    return json.loads(Path("output").read_text())


def record_xray(records: int) -> None:
    options = "patch_premain=true xray_mode=xray-basic xray_logfile_base=log."
    basic = "func_duration_threshold_us=0"
    shell(f"./program {records // 2}", XRAY_OPTIONS=options, XRAY_BASIC_OPTIONS=basic)
    next(Path().glob("log.*")).rename("log")
    os.sync()


def timeline_request(start_ns: int, end_ns: int) -> bytes:
    """A GetTimelineRequest of the latest run, for 2,000 pixels."""

    def field(number: int, value: int) -> bytes:
        digits = [value >> shift & 127 | 128 for shift in range(0, 63, 7)]
        return bytes([number << 3, *digits, 0])

    return b"\x0a\x06latest" + field(2, start_ns) + field(3, end_ns) + field(4, 2000)


def bench_timeline(duration_ns: int, verdicts: Verdicts) -> None:
    """A viewer zooms in by steps of four, from the whole run to single calls."""
    import grpc

    shell("kiln trace list --dir kiln")
    times: dict[int, list[float]] = {}
    with grpc.insecure_channel(f"unix:{Path('kiln/run/trace.sock').absolute()}") as channel:
        grpc.channel_ready_future(channel).result()
        call = channel.unary_stream("/kiln.trace.v1.TraceService/GetTimeline")
        rng = random.Random(0)
        for length in (duration_ns // 4**zoom for zoom in range(11)):
            spans = []
            for _ in range(9):
                start = rng.randrange(duration_ns - length + 1)
                request = timeline_request(start, start + length)
                began = time.monotonic()
                size = sum(map(len, call(request)))
                spans.append((time.monotonic() - began) * 1000)
                assert size > 0
            times[length] = spans
    shell("kiln down --dir kiln")
    worst = max(median(spans) for spans in times.values())
    text = f"a timeline takes {worst:.1f} ms at its slowest zoom, and the first after a start"
    first = times[duration_ns][0]
    verdicts.add(max(worst, first) < 50, f"{text} {first:.1f} ms (target: 50 ms)")


def bench_xray(verdicts: Verdicts) -> None:
    build_program("-fxray-instrument -fxray-instruction-threshold=1")
    record_xray(10_000_000)
    # llvm-xray wants the records in time order, and is not charged for sorting them.
    shell("llvm-xray convert log -f raw -o sorted")
    print("\nXRay, 10 M records: import and top")
    peer, small, _ = medians(
        {
            "llvm-xray account": lambda: measure("llvm-xray account sorted --instr_map=program -d"),
            "Kiln": lambda: import_and_top("log --binary program"),
            "Kiln, sent": lambda: import_and_top("- --binary program", "log"),
        }
    )
    judge_speed(verdicts, peer, small, 4)
    share = small.megabytes / peer.megabytes
    verdicts.add(share <= 0.1, f"{share:.1%} of its memory (target: 10%)")

    record_xray(100_000_000)
    print("\nXRay, 100 M records: import and top")
    (large,) = medians({"Kiln": lambda: import_and_top("log --binary program")}, 3)
    top = last_top()
    assert top["total_events"] >= 100_000_000
    growth = large.seconds / small.seconds
    verdicts.add(growth <= 12, f"{growth:.1f} times as long (target: about 10)")
    verdicts.add(large.megabytes < 500, f"{large.megabytes:.0f} MB (target: 500 MB)")
    stored = sum(path.stat().st_size for path in Path("kiln/trace/v1/runs").glob("objects/*/*"))
    share = stored / Path("log").stat().st_size
    verdicts.add(share <= 0.2, f"the stored run is {share:.1%} of its log (target: 20%)")
    bench_timeline(top["duration_ns"], verdicts)


def bench_perf(verdicts: Verdicts) -> None:
    build_program("-fno-omit-frame-pointer")
    for graph, name, seconds, rate in (
        ("fp", "frame pointers", 10, 20000),
        ("dwarf", "DWARF stacks", 5, 20000),
    ):
        cpu_seconds = measure("./program 10000000").cpu_seconds
        calls = round(10_000_000 * seconds / cpu_seconds)
        flags = f"-q -N -m 8M -e cpu-clock -F {rate} --call-graph {graph}"
        shell(f"perf record {flags} -o perf.data ./program {calls}")
        os.sync()
        import_and_top("perf.data")
        print(f"\nperf.data, {last_top()['total_samples']:,} samples with {name}: import and top")
        peer, cold, *_ = medians(
            {
                "perf report": lambda: measure("perf report --stdio --no-inline -i perf.data"),
                "Kiln": lambda: import_and_top("perf.data"),
                "Kiln, sent": lambda: import_and_top("-", "perf.data"),
                "Kiln, binaries known": lambda: measure_kiln("trace import perf.data", "trace top"),
            }
        )
        judge_speed(verdicts, peer, cold, 3)
