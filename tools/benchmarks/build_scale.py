"""The report of a very large build, and the summary of a very large self-profile."""

import json
import struct
import sys
import time
from pathlib import Path
from typing import BinaryIO

from harness import Verdicts
from trace_costs import measure_kiln, medians, shell

COMMAND_COUNT = 50_000
REPORT_TARGET_SECONDS = 2
PROFILE_BYTES = 2**30
PROFILE_TARGET_MEGABYTES = 300

FIRST_ADDRESS_ID = 100_000_003
LABEL_COUNT = 300
QUERIES_IN_PAGE = 8192


def bench_report(name: str, command: str, verdicts: Verdicts) -> None:
    """From the command's end to that of `kiln build`."""
    shell(f"kiln build -- sh -c '{command} >/dev/null && date +%s%N >ended'")
    seconds = (time.time_ns() - int(Path("ended").read_text())) / 1e9
    totals = json.loads(shell("kiln trace show --json"))["run"]["build"]
    if totals["command_count"] != COMMAND_COUNT:
        sys.exit(f"bench: the build has {totals['command_count']} commands")
    print(f"\n{COMMAND_COUNT} {name}: {totals['hit_count']} hits, {totals['miss_count']} misses")
    text = f"stored and reported in {seconds:.2f} s (target: {REPORT_TARGET_SECONDS} s)"
    verdicts.add(seconds < REPORT_TARGET_SECONDS, text)


def write_tree() -> str:
    lines = ["rule cc", "  command = stand-in-gcc -c $in -o $out x"]
    lines += [
        f"build {i % 100}/{i}.c: cc {i // 2 % 100}/{i // 2}.c" for i in range(2, COMMAND_COUNT + 2)
    ]
    Path("tree/1").mkdir(parents=True)
    Path("tree/1/1.c").write_text("")
    Path("tree/build.ninja").write_text("\n".join(lines) + "\n")
    return "ninja -C tree"


def write_sources() -> str:
    for i in range(20):
        Path(f"{i}.cc").write_text("#include <iostream>\n#include <map>\n#include <vector>\n")
    Path("sources").write_text("".join(f"{i % 20}.cc\n" for i in range(COMMAND_COUNT)))
    return "xargs -a sources -n 1 g++ -c"


def write_page(file: BinaryIO, tag: int, content: bytes) -> None:
    file.write(struct.pack("<BI", tag, len(content)) + content)


def write_profile(path: str) -> int:
    """As in rustc's, each query has an event and an entry in the index. They nest four deep."""
    names = [b"Query", *(b"query_%03d" % i for i in range(LABEL_COUNT))]
    addresses = [8 + sum(len(name) + 1 for name in names[:i]) for i in range(len(names))]
    event, entry, count = struct.Struct("<2Q3I2H"), struct.Struct("<2Q"), 0
    with open(path, "wb") as file:
        file.write(b"MMPD" + struct.pack("<I", 9))
        for tag, magic in enumerate((b"MMES", b"MMSD", b"MMSI")):
            write_page(file, tag, magic + struct.pack("<I", 9))
        write_page(file, 1, b"".join(name + b"\xff" for name in names))
        while file.tell() < PROFILE_BYTES:
            events, index = [], []
            for id in range(count, count := count + QUERIES_IN_PAGE):
                middle, reach = id // 4 * 600 + 300, (id % 4 + 1) * 50 + id * 7919 % 41
                start, end = middle - reach, middle + reach
                times = (start % 2**32, end % 2**32, end >> 32, start >> 32)
                events.append(event.pack(FIRST_ADDRESS_ID + addresses[0], id, 1, *times))
                index.append(entry.pack(id, addresses[1 + id * id // 7 % LABEL_COUNT]))
            write_page(file, 0, b"".join(events))
            write_page(file, 2, b"".join(index))
    return count


def bench_profile(verdicts: Verdicts) -> None:
    count = write_profile("large.mm_profdata")
    print(f"\nA self-profile of 1 GiB, with {count} queries")
    commands = "trace import large.mm_profdata", "trace summarize --json"
    (cost,) = medians({"Kiln": lambda: measure_kiln(*commands)}, 3)
    if sum(item["count"] for item in json.loads(Path("output").read_text())["items"]) != count:
        sys.exit("bench: the summary has another count of queries")
    text = f"{cost.megabytes:.0f} MB (target: {PROFILE_TARGET_MEGABYTES} MB)"
    verdicts.add(cost.megabytes < PROFILE_TARGET_MEGABYTES, text)


def bench_scale(verdicts: Verdicts) -> None:
    bench_profile(verdicts)
    bench_report("commands that each need another's output", write_tree(), verdicts)
    bench_report("C++ compiles with standard headers", write_sources(), verdicts)
