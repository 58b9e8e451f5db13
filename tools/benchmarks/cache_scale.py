"""The compile cache with 100,000 entries, against itself with 1,000. See docs/benchmarks.md."""

import json
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Sequence

from harness import Verdicts, kiln_in, parse_options, phase_profile, program, run

SMALL, LARGE = 1000, 100_000
REAL = 100
FILLERS = 2
SLOWDOWN_TARGET = 0.2
DAEMON_MEGABYTES_TARGET = 200
RESTART_MS_TARGET = 100
CROWD = 256


class Store:
    """A cache in which the first entries are gcc's, and the rest those of a stand-in."""

    def __init__(self, root: Path, size: int) -> None:
        self.size = size
        self.root = root / str(size)
        self.kiln = kiln_in(self.root)
        for filler in range(FILLERS):
            (self.root / str(filler)).mkdir(parents=True)
            source = '#include <stdio.h>\nint main(void) { return printf("%d", N); }\n'
            (self.root / str(filler) / "m.c").write_text(source)

    def time(self, compiler: str, filler: int, numbers: Sequence[int]) -> list[float]:
        """Milliseconds of one compile for each number."""
        command = ["stopwatch", "-", "m.o", "--", *self.kiln.launcher, program(compiler)]
        command += ["-c", "m.c", "-o", "m.o", "{}"]
        words = "".join(f"-DN={number}\n" for number in numbers)
        lines = run(command, self.kiln.env, self.root / str(filler), words)
        return [int(line) / 1e6 for line in lines.split()]

    def numbers_of(self, filler: int) -> range:
        return range(REAL + filler, self.size, FILLERS)

    def fill(self) -> None:
        self.time("gcc", 0, range(REAL))
        with ThreadPoolExecutor(FILLERS) as pool:
            jobs = [
                pool.submit(self.time, "stand-in-gcc", filler, self.numbers_of(filler))
                for filler in range(FILLERS)
            ]
            for job in jobs:
                job.result()
        stats = json.loads(run(["kiln", "cache", "stats", "--json"], self.kiln.env))
        if stats["command_count"] != self.size:
            sys.exit(f"bench: the cache has {stats['command_count']} entries, not {self.size}")
        os.sync()

    def load(self) -> None:
        """A machine may page out the older files during the fill. The disk is not on trial."""
        for area in ("commands", "artifacts"):
            for path in self.root.glob(f"kiln/cache/v1/{area}/*/*"):
                file = os.open(path, os.O_RDONLY | os.O_NOATIME)
                os.read(file, 1 << 20)
                os.close(file)


def bench_hits(stores: list[Store], verdicts: Verdicts) -> None:
    chance = random.Random(1)
    rounds, runs = 200, 20
    for compiler, title in (("gcc", "gcc's entries"), ("stand-in-gcc", "any entry, at random")):
        for store in stores:
            store.load()
        samples: list[list[float]] = [[] for _ in stores]
        before = [store.kiln.hit_count() for store in stores]
        for index in range(rounds):
            for store, times in zip(stores, samples):
                filler = 0 if compiler == "gcc" else index % FILLERS
                numbers = range(REAL) if compiler == "gcc" else store.numbers_of(filler)
                times += store.time(compiler, filler, chance.sample(numbers, runs))
        print(f"\nHit: {title}")
        for store, times, since in zip(stores, samples, before):
            store.kiln.expect_hits(since, rounds * runs)
            print(f"  {store.size:7,} entries{median(times):10.3f} ms")
        slowdown = median(samples[1]) / median(samples[0]) - 1
        verdicts.add(
            slowdown <= SLOWDOWN_TARGET, f"{slowdown:+.1%} (target: {SLOWDOWN_TARGET:.0%})"
        )


def bench_crowd(store: Store, verdicts: Verdicts) -> None:
    """Misses, and then hits."""
    work = store.root / "0"
    commands = [f"gcc -c m.c -DN={index} -o crowd{index}.o".split() for index in range(CROWD)]
    for command in commands:
        run(command, {}, work)
    outputs = [work / command[-1] for command in commands]
    expected = [output.read_bytes() for output in outputs]
    print(f"\n{CROWD} launchers at once")
    for counter in ("miss_count", "hit_count"):
        for output in outputs:
            output.unlink()
        before = phase_profile(store.kiln.env)[counter]
        gate, opener = os.pipe()
        # Each waits at the gate until all have been started.
        crowd = [
            subprocess.Popen(
                ["sh", "-c", 'read -r _; exec "$@" </dev/null', "sh", "kiln-cc", *command],
                env=os.environ | store.kiln.env,
                cwd=work,
                stdin=gate,
            )
            for command in commands
        ]
        os.close(gate)
        os.close(opener)
        statuses = [process.wait() for process in crowd]
        right = sum(
            status == 0 and output.read_bytes() == content
            for status, output, content in zip(statuses, outputs, expected)
        )
        counted = phase_profile(store.kiln.env)[counter] - before
        verdicts.add(right == counted == CROWD, f"{right} right outputs; {counter} {counted}")


def bench_restart(store: Store, verdicts: Verdicts) -> None:
    times = []
    before = store.kiln.hit_count()
    for number in range(21):
        store.kiln.shut_down()
        times += store.time("gcc", 0, [number])
    store.kiln.expect_hits(before, len(times))
    print("\nThe first hit, which starts the daemon")
    text = f"{median(times):.0f} ms, {max(times):.0f} at most (target: {RESTART_MS_TARGET} ms)"
    verdicts.add(median(times) < RESTART_MS_TARGET, text)


def main() -> int:
    options = parse_options("cache-scale", __doc__)
    stores = [Store(options.scratch, size) for size in (SMALL, LARGE)]
    verdicts = Verdicts()
    print(f"{os.cpu_count()} cores", flush=True)
    with ExitStack() as stack:
        for store in stores:
            stack.callback(store.kiln.shut_down)
            store.fill()
        bench_hits(stores, verdicts)
        bench_crowd(stores[1], verdicts)
        print("\nThe daemon, after all of that")
        verdicts.add_memory(stores[1].kiln, DAEMON_MEGABYTES_TARGET)
        bench_restart(stores[1], verdicts)
    return verdicts.status()


if __name__ == "__main__":
    sys.exit(main())
