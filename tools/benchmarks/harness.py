"""What the benchmarks share: the contenders, the verdicts, and the cold build."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Callable, Protocol, Sequence


def program(name: str) -> str:
    return shutil.which(name) or sys.exit(f"bench: {name} is not on PATH")


def run(
    command: Sequence[str | Path], env: dict[str, str], cwd: Path | None = None, stdin: str = ""
) -> str:
    done = subprocess.run(
        command, env=os.environ | env, cwd=cwd, input=stdin, capture_output=True, text=True
    )
    if done.returncode != 0:
        sys.exit(f"bench: failed: {' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


@dataclass
class Contender:
    name: str
    launcher: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    hits: Callable[[dict[str, str]], int] | None = None
    stop: list[str] = field(default_factory=list)

    def hit_count(self) -> int:
        return self.hits(self.env) if self.hits else 0

    def shut_down(self) -> None:
        if self.stop:
            subprocess.run(self.stop, env=os.environ | self.env, capture_output=True)

    def expect_hits(self, since: int, count: int) -> None:
        """A peer that does not hit is no yardstick."""
        if self.hits and (hits := self.hit_count() - since) != count:
            sys.exit(f"bench: {self.name} hit {hits} times, not {count}")


def phase_profile(env: dict[str, str], kiln: str = "kiln") -> dict[str, int]:
    return dict(json.loads(run([kiln, "cache", "stats", "--json"], env))["phase_profile"])


def kiln_hits(env: dict[str, str]) -> int:
    return phase_profile(env)["hit_count"]


def sccache_hits(env: dict[str, str]) -> int:
    stats = json.loads(run(["sccache", "--show-stats", "--stats-format=json"], env))
    return int(sum(stats["stats"]["cache_hits"]["counts"].values()))


def kiln_in(root: Path) -> Contender:
    env = {"KILN_DIR": f"{root}/kiln"}
    return Contender("Kiln", [program("kiln-cc")], env, kiln_hits, ["kiln", "down"])


def other_kilns_in(root: Path, prefixes: Sequence[Path]) -> list[Contender]:
    """Those that tools/install has put there, for --against."""

    def contender(index: int, prefix: Path) -> Contender:
        kiln = f"{prefix}/bin/kiln"
        return Contender(
            str(prefix),
            [program(f"{kiln}-cc")],
            {"KILN_DIR": f"{root}/kiln{index}"},
            lambda env: phase_profile(env, kiln)["hit_count"],
            [kiln, "down"],
        )

    return [contender(index, prefix.resolve()) for index, prefix in enumerate(prefixes)]


def sccache_in(root: Path) -> Contender:
    env = {"SCCACHE_DIR": f"{root}/sccache", "SCCACHE_SERVER_UDS": f"{root}/sccache.sock"}
    stop = ["sccache", "--stop-server"]
    return Contender("sccache", [program("sccache")], env, sccache_hits, stop)


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


class Verdicts:
    def __init__(self) -> None:
        self.missed = 0

    def add(self, met: bool, text: str) -> None:
        self.missed += not met
        print(f"  {'met   ' if met else 'MISSED'} {text}", flush=True)

    def add_memory(self, kiln: Contender, target_megabytes: int) -> None:
        log = Path(kiln.env["KILN_DIR"], "run/cache.log").read_text()
        peak = peak_megabytes(int(re.findall(r"as process (\d+)", log)[-1]))
        text = f"{peak:.1f} MB resident at its peak (target: {target_megabytes} MB)"
        self.add(peak < target_megabytes, text)

    def status(self) -> int:
        return 1 if self.missed else 0


def median_with_bounds(values: Sequence[float]) -> tuple[float, float, float]:
    """By the ranks that hold the true median with 95% confidence, whatever the distribution."""
    ranked = sorted(values)
    margin = max(0, round(len(ranked) / 2 - 0.98 * len(ranked) ** 0.5) - 1)
    return median(ranked), ranked[margin], ranked[-1 - margin]


class CleanBuild(Protocol):
    contender: Contender

    def time_clean_build(self) -> float:
        ...


def bench_cold(
    name: str, bare: CleanBuild, kiln: CleanBuild, rounds: int, target: float, verdicts: Verdicts
) -> None:
    pairs = []
    for index in range(rounds):
        order = (bare, kiln) if index % 2 else (kiln, bare)
        times = {}
        for build in order:
            # No entries, no digests, and the daemon's start is part of the build.
            for contender in (bare.contender, kiln.contender):
                contender.shut_down()
                if "KILN_DIR" in contender.env:
                    shutil.rmtree(contender.env["KILN_DIR"], ignore_errors=True)
            # Neither build is to pay for what the other left to do.
            os.sync()
            times[build] = build.time_clean_build()
        pairs.append((times[bare], times[kiln]))
    middle, low, high = median_with_bounds([through / without - 1 for without, through in pairs])
    print(f"\nCold {name} build, {rounds} pairs")
    print(f"  {bare.contender.name:15}{median(pair[0] for pair in pairs):10.2f} s")
    print(f"  {kiln.contender.name:15}{median(pair[1] for pair in pairs):10.2f} s")
    verdicts.add(
        middle <= target,
        f"{middle:+.1%} over {bare.contender.name}; with 95% confidence"
        f" {low:+.1%} to {high:+.1%} (target: {target:.0%})",
    )


def names_among(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = text.split(",")
        if not set(names) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose among {', '.join(choices)}")
        return names

    return parse


def new_parser(name: str, description: str) -> argparse.ArgumentParser:
    """Also rids the environment of the contenders' settings."""
    parser = argparse.ArgumentParser(prog=f"tools/bench {name}", description=description)
    parser.add_argument("--scratch", type=Path, required=True, help=argparse.SUPPRESS)
    for variable in list(os.environ):
        if variable.startswith(("CCACHE_", "SCCACHE_", "KILN_", "CARGO_", "RUSTC_", "RUSTFLAGS")):
            del os.environ[variable]
    return parser


def parse_options(
    name: str,
    description: str,
    cold_pairs: int = 0,
    parts: Sequence[str] = (),
    pairs: int = 0,
    against: str = "",
) -> argparse.Namespace:
    parser = new_parser(name, description)
    if parts:
        parser.add_argument("--only", choices=parts)
    if cold_pairs:
        parser.add_argument("--cold-pairs", type=int, default=cold_pairs, metavar="N")
    if pairs:
        parser.add_argument("--pairs", type=int, default=pairs, metavar="N")
    if against:
        parser.add_argument(
            "--against",
            type=Path,
            action="append",
            default=[],
            metavar="PREFIX",
            help=f"compare {against} with the Kiln that is installed there",
        )
    return parser.parse_args()
