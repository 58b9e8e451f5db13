"""What `kiln build` costs, and what its advice gains. See docs/benchmarks.md."""

import os
import shutil
import sys
from typing import Callable

from build_advice import bench_advice
from build_overhead import bench_overhead
from build_programs import bench_programs
from build_scale import bench_scale
from harness import Verdicts, kiln_in, parse_options


def main() -> int:
    options = parse_options("build", __doc__, 21, ("overhead", "programs", "scale", "advice"))
    verdicts = Verdicts()
    parts: dict[str, Callable[[], None]] = {
        "overhead": lambda: bench_overhead(options.cold_pairs, verdicts),
        "programs": lambda: bench_programs(options.cold_pairs, verdicts),
        "scale": lambda: bench_scale(verdicts),
        "advice": lambda: bench_advice(verdicts),
    }
    print(f"{os.cpu_count()} cores")
    for name in [options.only] if options.only else parts:
        directory = options.scratch / name
        directory.mkdir()
        os.chdir(directory)
        kiln = kiln_in(directory)
        os.environ |= kiln.env | {"CARGO_HOME": str(directory / "home")}
        try:
            parts[name]()
        finally:
            kiln.shut_down()
        shutil.rmtree(directory)
    return verdicts.status()


if __name__ == "__main__":
    sys.exit(main())
