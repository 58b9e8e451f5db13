"""100,000 addresses of a large C program and of a C++ one, with their inlined calls."""

import itertools
import random
import re
import shutil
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
    with open("addresses", "w") as file:
        file.writelines(f"{start + rng.randrange(size):#x}\n" for _ in range(ADDRESS_COUNT))


def places(path: str) -> Iterator[list[tuple[str, str]]]:
    with open(path) as file:
        lines = (line.rstrip("\n") for line in file)
        while place := list(itertools.takewhile(bool, lines)):
            yield list(zip(place[::2], place[1::2]))


def judge_agreement(binary: str, verdicts: Verdicts) -> None:
    """Mangled names are compared, since two demanglers differ in style."""
    measure(f"llvm-symbolizer --no-demangle -e {binary}", "addresses", "theirs")
    measure_kiln(f"symbolize --mangled --binary {binary}", stdin="addresses")
    id = re.findall(r"Build ID: (\w+)", shell(f"readelf -n {binary}"))[0]
    debug = Path(f"/usr/lib/debug/.build-id/{id[:2]}/{id[2:]}.debug")
    symbols = shell(f"nm {debug if debug.exists() else binary}")
    address_of = {name: at for at, name in re.findall(r"^(\w+) . (.*)", symbols, re.M)}
    counts = dict.fromkeys(("equal", "aliases", "without a line", "other"), 0)
    for ours, theirs in zip(places("output"), places("theirs"), strict=True):
        for a, b in itertools.zip_longest(ours, theirs, fillvalue=("", "")):
            has_same_code = address_of.get(a[0], a[0]) == address_of.get(b[0], b[0])
            if has_same_code and a[1] == b[1]:
                counts["equal" if a[0] == b[0] else "aliases"] += 1
            elif has_same_code and a[1] == "??:0:0" and b[1].endswith(":0:0"):
                counts["without a line"] += 1
            else:
                counts["other"] += 1
    share = 1 - counts["other"] / sum(counts.values())
    details = ", ".join(f"{kind}: {count:,}" for kind, count in counts.items())
    verdicts.add(share >= 0.999, f"{share:.3%} of frames agree ({details}; target: 99.9%)")


def bench_binary(title: str, binary: str, verdicts: Verdicts) -> None:
    def symbolize() -> Cost:
        return measure_kiln(f"symbolize --binary {binary}", stdin="addresses")

    def symbolize_cold() -> Cost:
        shutil.rmtree("kiln", ignore_errors=True)
        return symbolize()

    write_addresses(binary)
    print(f"\nSymbolizing {ADDRESS_COUNT:,} addresses of {title}")
    peer, cold, warm = medians(
        {
            "llvm-symbolizer": lambda: measure(f"llvm-symbolizer -e {binary}", "addresses"),
            "Kiln, cold": symbolize_cold,
            "Kiln, with the index": symbolize,
        }
    )
    judge_speed(verdicts, peer, cold, 2, "cold: ")
    judge_speed(verdicts, peer, warm, 20, "with the index: ")
    judge_agreement(binary, verdicts)


def bench_symbols(verdicts: Verdicts) -> None:
    bench_binary("Debian's Python (gcc, C)", "/usr/bin/python3.11", verdicts)
    bench_binary("tests of googletest (clang, C++)", build_cxx(), verdicts)
