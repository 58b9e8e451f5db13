"""kiln-store under Bazel, under Kiln over S3, and under load; and whole jobs on a new machine that
is far from the store. See docs/benchmarks.md."""

import argparse
import os
import sys
from functools import partial
from pathlib import Path
from typing import Callable

import store_distance
from harness import Verdicts, new_parser
from store_bazel import bench_bazel
from store_load import bench_load
from store_machines import bench_machines


def parse_arguments() -> argparse.Namespace:
    parser = new_parser("store", __doc__)
    parser.add_argument("--tools", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=["load", "machines", "bazel", "distance"])
    parser.add_argument("--prefix", type=Path, help="measure the Kiln that is installed there")
    store_distance.add_arguments(parser)
    options = parser.parse_args()
    if options.prefix and not (options.prefix / "bin/kiln").exists():
        parser.error(f"{options.prefix} has no bin/kiln")
    if options.prefix and options.only in (None, "load"):
        parser.error("--prefix needs --only with a part other than load, whose client is not there")
    if min(options.rounds, options.files) < 1:
        parser.error("--rounds and --files must be at least 1")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    return options


def main() -> int:
    options = parse_arguments()
    if options.prefix:
        os.environ["PATH"] = f"{options.prefix.resolve()}/bin:{os.environ['PATH']}"
    parts: dict[str, Callable[[Path, Verdicts], None]] = {
        "load": bench_load,
        "machines": bench_machines,
        "bazel": bench_bazel,
        "distance": partial(store_distance.bench_distance, options),
    }
    print(f"{os.cpu_count()} cores")
    verdicts = Verdicts()
    for name, bench in parts.items():
        if options.only in (None, name):
            (options.scratch / name).mkdir()
            bench(options.scratch / name, verdicts)
    return verdicts.status()


if __name__ == "__main__":
    sys.exit(main())
