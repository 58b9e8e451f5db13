"""nvcc against ccache, and clang-tidy against its bare run. See docs/benchmarks.md."""

import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from cache import GOOGLETEST, ccache_hits, report_hit, time_runs
from harness import Contender, Verdicts, kiln_in, parse_options, program, run

TIDY_SPEEDUP_TARGET = 100
CHECKS = "-*,bugprone-*"
KERNEL_SOURCE = """#include <vector>
__global__ void scale(float *x, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= a;
}
void launch(std::vector<float> &x) { scale<<<8, 256>>>(x.data(), 2, x.size()); }
"""
THRUST_SOURCE = """#include <thrust/device_vector.h>
#include <thrust/reduce.h>
float sum(const thrust::device_vector<float> &x) { return thrust::reduce(x.begin(), x.end()); }
"""
HOST_PART = """#ifndef __CUDA_ARCH__
char greeting[] = "second thoughts";
#endif
"""


def cuda_object(work: Path) -> bytes:
    """Without the process id in the name of nvcc's temporary file."""
    return re.sub(rb"tmpxft_[0-9a-f]{8}", b"", (work / "out.o").read_bytes())


def nvcc_command(source: str) -> list[str]:
    return [program("nvcc"), "-O2", "-MD", "-c", source, "-o", "out.o"]


def bench_cuda_hit(source: str, caches: list[Contender], work: Path, verdicts: Verdicts) -> None:
    command = nvcc_command(source)
    times = {"bare nvcc": time_runs(command, {}, work, 1)}
    expected = cuda_object(work)
    for cache in caches:
        time_runs(cache.launcher + command, cache.env, work, 3)
    before = [cache.hit_count() for cache in caches]
    rounds, runs = 60, 10
    for _ in range(rounds):
        for cache in caches:
            samples = time_runs(cache.launcher + command, cache.env, work, runs)
            times.setdefault(cache.name, []).extend(samples)
            if cache.name == "Kiln" and cuda_object(work) != expected:
                sys.exit("bench: Kiln's object differs from the bare compiler's")
    for cache, since in zip(caches, before):
        cache.expect_hits(since, rounds * runs)
    print(f"\nHit: {source}")
    report_hit({name: median(samples) for name, samples in times.items()}, verdicts)


def bench_cuda(kiln: Contender, work: Path, verdicts: Verdicts) -> None:
    env = {"CCACHE_DIR": f"{work}/ccache"}
    caches = [kiln, Contender("ccache", [program("ccache")], env, ccache_hits)]
    (work / "kernel.cu").write_text(KERNEL_SOURCE)
    (work / "thrust.cu").write_text(THRUST_SOURCE)
    # ccache does not trust a source that is less than a second old.
    time.sleep(1.1)
    for source in ("thrust.cu", "kernel.cu"):
        bench_cuda_hit(source, caches, work, verdicts)

    (work / "kernel.cu").write_text(KERNEL_SOURCE + HOST_PART)
    hits = kiln.hit_count()
    run(kiln.launcher + nvcc_command("kernel.cu"), kiln.env, work)
    has_missed = kiln.hit_count() == hits and b"second thoughts" in cuda_object(work)
    verdicts.add(has_missed, "an edit for the host alone misses, and is in the object")


def lint_all(contender: Contender, sources: list[Path], work: Path) -> tuple[float, list[bytes]]:
    """Seconds for one clang-tidy after another, and all that each printed."""
    command = [*contender.launcher, program("clang-tidy"), f"--checks={CHECKS}", "-p", "build"]
    env = {"PATH": "/usr/bin:/bin"} | contender.env
    start = time.monotonic()
    runs = [
        subprocess.run([*command, source], env=env, cwd=work, capture_output=True, check=True)
        for source in sources
    ]
    return time.monotonic() - start, [done.stdout + done.stderr for done in runs]


def bench_tidy(kiln: Contender, work: Path, verdicts: Verdicts) -> None:
    run(["cmake", "-S", GOOGLETEST, "-B", "build", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"], {}, work)
    # gtest-all.cc only includes the others.
    sources = sorted(set(GOOGLETEST.glob("googletest/src/*.cc")) - {*GOOGLETEST.rglob("*-all.cc")})
    bare, expected = lint_all(Contender("bare"), sources, work)
    cold, printed = lint_all(kiln, sources, work)
    before = kiln.hit_count()
    passes = [lint_all(kiln, sources, work) for _ in range(21)]
    kiln.expect_hits(before, len(passes) * len(sources))
    if printed != expected or any(text != expected for _, text in passes):
        sys.exit("bench: clang-tidy prints something else through Kiln")

    warm = median(seconds for seconds, _ in passes)
    print(f"\nclang-tidy over {len(sources)} sources of googletest, with {CHECKS}")
    for name, seconds in (("bare", bare), ("Kiln, cold", cold), ("Kiln, warm", warm)):
        print(f"  {name:15}{seconds:10.3f} s")
    text = f"{bare / warm:.0f}x faster than bare (target: {TIDY_SPEEDUP_TARGET}x)"
    verdicts.add(bare / warm >= TIDY_SPEEDUP_TARGET, text)


def main() -> int:
    parts = {"cuda": bench_cuda, "tidy": bench_tidy}
    options = parse_options("other-tools", __doc__, parts=list(parts))
    kiln = kiln_in(options.scratch)
    verdicts = Verdicts()
    try:
        for name, bench in parts.items():
            if options.only in (None, name):
                (options.scratch / name).mkdir()
                bench(kiln, options.scratch / name, verdicts)
    finally:
        kiln.shut_down()
    return verdicts.status()


if __name__ == "__main__":
    sys.exit(main())
