"""100,000 addresses of a large C program and of a C++ one, with their inlined calls."""

import itertools
import os
import random
import re
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Iterator

from harness import Verdicts
from trace_costs import Cost, judge_speed, measure, measure_kiln, medians, shell

ADDRESS_COUNT = 100_000
GOOGLETEST = Path("/usr/src/googletest")


def build_cxx() -> str:
    sources = ["googletest/src/gtest-all.cc", "googlemock/src/gmock-all.cc"]
    sources += ["googlemock/src/gmock_main.cc", "googletest/test/googletest-printers-test.cc"]
    sources += [f"googlemock/test/gmock-matchers-{part}_test.cc" for part in ("containers", "misc")]
    roots = (GOOGLETEST / a / b for a in ("googletest", "googlemock") for b in ("", "include"))
    compile = "clang++ -std=c++17 -O2 -g -w -c " + " ".join(f"-I{root}" for root in roots)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(shell, (f"{compile} {GOOGLETEST / source}" for source in sources[::-1])))
    shell("clang++ -pthread -o matchers " + " ".join(map(str, Path().glob("*.o"))))
    return "matchers"


def write_addresses(binary: str) -> None:
    sections = shell(f"readelf -SW {binary}")
    start, size = (int(n, 16) for n in re.findall(r" \.text +\w+ +(\w+) \w+ (\w+)", sections)[0])
    rng = random.Random(0)
    for name in "addresses", "other-addresses":
        with open(name, "w") as file:
            file.writelines(f"{start + rng.randrange(size):#x}\n" for _ in range(ADDRESS_COUNT))


def places(path: str) -> Iterator[list[tuple[str, str]]]:
    with open(path) as file:
        lines = (line.rstrip("\n") for line in file)
        while place := list(itertools.takewhile(bool, lines)):
            yield list(zip(place[::2], place[1::2]))


def judge_agreement(binary: str, verdicts: Verdicts) -> None:
    """Mangled names are compared, since two demanglers differ in style. llvm-symbolizer leaves a
    separate debug file's symbols unread, so it calls the clone f.cold or f.isra.0 plainly f."""
    measure(f"llvm-symbolizer --no-demangle -e {binary}", "addresses", "theirs")
    measure_kiln(f"symbolize --mangled --binary {binary}", stdin="addresses")
    id = re.findall(r"Build ID: (\w+)", shell(f"readelf -n {binary}"))[0]
    debug = Path(f"/usr/lib/debug/.build-id/{id[:2]}/{id[2:]}.debug")
    symbols = shell(f"nm {debug if debug.exists() else binary}")
    addresses = defaultdict(set)
    for at, name in re.findall(r"^(\w+) . ([^.\n]*)", symbols, re.M):
        addresses[name].add(at)
    counts = dict.fromkeys(("equal", "clones", "aliases", "without a line", "other"), 0)
    for ours, theirs in zip(places("output"), places("theirs"), strict=True):
        for a, b in itertools.zip_longest(ours, theirs, fillvalue=("", "")):
            own, other = a[0].partition(".")[0], b[0].partition(".")[0]
            has_same_code = own == other or addresses[own] & addresses[other]
            if has_same_code and a[1] == b[1]:
                counts["equal" if a == b else "clones" if own == other else "aliases"] += 1
            elif has_same_code and a[1] == "??:0:0" and b[1].endswith(":0:0"):
                counts["without a line"] += 1
            else:
                counts["other"] += 1
    share = 1 - counts["other"] / sum(counts.values())
    details = ", ".join(f"{kind}: {count:,}" for kind, count in counts.items())
    verdicts.add(share >= 0.999, f"{share:.3%} of frames agree ({details}; target: 99.9%)")


def bench_binary(title: str, binary: str, verdicts: Verdicts) -> None:
    def symbolize(earlier: str = "") -> Cost:
        command = f"symbolize --binary {binary}"
        return measure_kiln(command, stdin="addresses", stdout=os.devnull, earlier_stdin=earlier)

    def symbolize_cold() -> Cost:
        shutil.rmtree("kiln", ignore_errors=True)
        return symbolize()

    write_addresses(binary)
    print(f"\nSymbolizing {ADDRESS_COUNT:,} addresses of {title}")
    peer, cold, stored, loaded = medians(
        {
            "llvm-symbolizer": lambda: measure(
                f"llvm-symbolizer -e {binary}", "addresses", os.devnull
            ),
            "Kiln, cold": symbolize_cold,
            "Kiln, index on disk": symbolize,
            "Kiln, index in memory": lambda: symbolize("other-addresses"),
        }
    )
    judge_speed(verdicts, peer, cold, 2, "cold: ")
    judge_speed(verdicts, peer, loaded, 20, "with the index, in a running service: ")
    print(f"  with the index, and the service's start: {peer.seconds / stored.seconds:.1f}x faster")
    judge_agreement(binary, verdicts)


def bench_symbols(verdicts: Verdicts) -> None:
    bench_binary("Debian's Python (gcc, C)", "/usr/bin/python3.11", verdicts)
    bench_binary("tests of googletest (clang, C++)", build_cxx(), verdicts)
