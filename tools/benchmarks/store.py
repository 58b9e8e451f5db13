"""kiln-store under Bazel, under Kiln over S3, and under load. See docs/benchmarks.md."""

import os
import sys

from harness import Verdicts, parse_options
from store_bazel import bench_bazel
from store_load import bench_load
from store_machines import bench_machines

PARTS = {"load": bench_load, "machines": bench_machines, "bazel": bench_bazel}


def main() -> int:
    options = parse_options("store", __doc__, parts=list(PARTS))
    print(f"{os.cpu_count()} cores")
    verdicts = Verdicts()
    for name, bench in PARTS.items():
        if options.only in (None, name):
            (options.scratch / name).mkdir()
            bench(options.scratch / name, verdicts)
    return verdicts.status()


if __name__ == "__main__":
    sys.exit(main())
