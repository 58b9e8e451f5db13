"""The GPU runtime beside raw Vulkan, and resident blobs beside uploads. See docs/benchmarks.md."""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from harness import Verdicts, kiln_in, median_with_bounds, parse_options, run

SIZE = 256 << 20


def bench_commands(scratch: Path, rounds: int, verdicts: Verdicts) -> None:
    kiln = kiln_in(scratch)
    path = scratch / "blob"
    path.write_bytes(os.urandom(SIZE))

    def timed(*words: str | Path) -> float:
        start = time.perf_counter()
        run(["kiln", "gpu", *words], kiln.env)
        return time.perf_counter() - start

    try:
        digest = run(["kiln", "gpu", "put", path], kiln.env).strip()
        rows = []
        for _ in range(rounds):
            timed("rm", digest)
            rows.append((timed("put", path), timed("put", digest), timed("put", path)))
    finally:
        kiln.shut_down()
    upload, by_digest, by_file = (median(column) * 1000 for column in zip(*rows))
    print(f"\nkiln gpu put of 256 MiB, which takes {upload:.0f} ms with the upload")
    middle, low, high = median_with_bounds([row[0] / row[1] for row in rows])
    verdicts.add(
        middle >= 50,
        f"a hit by digest: {by_digest:.1f} ms, {middle:.0f}x as fast"
        f" ({low:.0f} to {high:.0f}; target: 50)",
    )
    print(f"         a hit by file, which is hashed: {by_file:.0f} ms, {upload / by_file:.1f}x")


def main() -> int:
    device = {name: value for name, value in os.environ.items() if name == "KILN_GPU_DEVICE"}
    options = parse_options("gpu", __doc__, pairs=41)
    os.environ.update(device)
    status = subprocess.run(["kiln-gpu-check", "bench", str(options.pairs)]).returncode
    if status not in (0, 1):
        return status
    verdicts = Verdicts()
    bench_commands(options.scratch, (options.pairs + 1) // 2, verdicts)
    return status or verdicts.status()


if __name__ == "__main__":
    sys.exit(main())
