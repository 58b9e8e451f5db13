"""kiln-trace beside llvm-xray, perf report and llvm-symbolizer. See docs/benchmarks.md."""

import os
import shutil
import sys

from harness import Verdicts, parse_options
from trace_recordings import bench_perf, bench_xray
from trace_symbols import bench_symbols

PARTS = {"xray": bench_xray, "perf": bench_perf, "symbols": bench_symbols}


def main() -> int:
    options = parse_options("trace", __doc__, parts=list(PARTS))
    print(f"{os.cpu_count()} cores")
    verdicts = Verdicts()
    for name, bench in PARTS.items():
        if options.only in (None, name):
            (options.scratch / name).mkdir()
            os.chdir(options.scratch / name)
            bench(verdicts)
            shutil.rmtree(options.scratch / name)
    return verdicts.status()


if __name__ == "__main__":
    sys.exit(main())
