"""Large blobs, small reads and many connections, from the client store-load."""

import shutil
from pathlib import Path
from statistics import median

from harness import Verdicts, peak_megabytes, run
from store_server import Store

LARGE_MEBIBYTES = 128
SHARE_TARGET = 0.5
READS_TARGET = 10_000
MEGABYTES_TARGET = 150


def load(store: Store, *arguments: object) -> list[float]:
    return [*map(float, run(["store-load", store.address, *map(str, arguments)], {}).split())]


def bench_large(scratch: Path, verdicts: Verdicts) -> None:
    # A store that has run for a while is at its limit, and evicts as it takes bytes in.
    with Store(scratch / "large", ["--max-size", f"{LARGE_MEBIBYTES + 12}M"]) as store:
        samples = [load(store, "large", LARGE_MEBIBYTES) for _ in range(22)][1:]
    hashing = median(sample[0] for sample in samples)
    print(
        f"\nBlobs of {LARGE_MEBIBYTES} MiB; SHA-256: {LARGE_MEBIBYTES / hashing:.0f} MiB a second"
    )
    for column, name in ((1, "written"), (2, "read")):
        shares = sorted(sample[0] / sample[column] for sample in samples)
        text = f"{name} at {median(shares):.0%} of that, from {shares[0]:.0%} to {shares[-1]:.0%}"
        verdicts.add(median(shares) >= SHARE_TARGET, f"{text} (target: {SHARE_TARGET:.0%})")


def bench_huge(scratch: Path, verdicts: Verdicts) -> None:
    with Store(scratch / "huge") as store:
        _, writing, reading = load(store, "large", 4096)
        peak = peak_megabytes(store.process.pid)
    shutil.rmtree(scratch / "huge")
    print(f"\nA blob of 4 GiB, written in {writing:.1f} s and read in {reading:.1f} s")
    text = f"{peak:.0f} MB resident at the peak (target: {MEGABYTES_TARGET} MB)"
    verdicts.add(peak < MEGABYTES_TARGET, text)


def bench_small(scratch: Path, verdicts: Verdicts) -> None:
    print("\nReads of 1 KiB, a call for each")
    with Store(scratch / "small") as store:
        rate = median(load(store, "small", 4, 256, 2)[0] for _ in range(7))
        verdicts.add(rate >= READS_TARGET, f"{rate:,.0f} a second (target: {READS_TARGET:,})")
        # It fails if any call does.
        (rate,) = load(store, "small", 500, 500, 5)
        peak = peak_megabytes(store.process.pid)
        print(f"  met    500 connections at once: no error, {rate:,.0f} a second, {peak:.0f} MB")


def bench_load(scratch: Path, verdicts: Verdicts) -> None:
    for bench in (bench_small, bench_large, bench_huge):
        bench(scratch, verdicts)
