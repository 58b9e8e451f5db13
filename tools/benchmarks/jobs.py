"""Whole jobs on real projects, configure included: bare, and cold and warm under Kiln and its peer.
Then a second machine's first job through a store. See docs/benchmarks.md."""

import argparse
import os
import shutil
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Sequence

import job_steps
from harness import Contender, Verdicts, names_among, new_parser, program, run, sccache_in
from job_machine import Calls, Job, Machine, compare_outputs
from job_projects import CORES, PROJECTS, Project, Sources
from store_machines import NOBODY, enter_other_machine
from store_server import Store

TIMED_PARTS = ["bare", "kiln-cold", "kiln-warm", "peer-cold", "peer-warm", "steps"]
PARTS = [*TIMED_PARTS, "machines"]


def ccache_hits(env: dict[str, str]) -> int:
    counters = dict(line.split() for line in run(["ccache", "--print-stats"], env).splitlines())
    return int(counters["direct_cache_hit"]) + int(counters["preprocessed_cache_hit"])


class Turns:
    """One project's jobs, all at the same path. A warm job follows a cold one, which runs even if
    it is not among the parts."""

    def __init__(self, machine: Machine, parts: Sequence[str], verdicts: Verdicts) -> None:
        self.machine, self.parts, self.verdicts = machine, parts, verdicts
        self.jobs: list[Job] = []
        self.warm_calls: list[Calls] = []
        self.peer_hits = 0

    def run_bare(self) -> None:
        if "bare" in self.parts:
            self.jobs.append(self.machine.run_job("bare", self.machine.project.bare, {}))

    def run_kiln(self) -> None:
        if not {"kiln-cold", "kiln-warm"} & set(self.parts):
            return
        shutil.rmtree(self.machine.env["KILN_DIR"], ignore_errors=True)
        self.jobs.append(self.machine.run_kiln_job("kiln-cold", {}))
        if "kiln-warm" in self.parts:
            self.machine.kiln("cache", "zero")
            self.machine.kiln("down")
            self.jobs.append(self.machine.run_kiln_job("kiln-warm", {}))
            self.warm_calls.append(self.machine.calls())

    def run_steps(self) -> None:
        if "steps" in self.parts:
            is_first = all(job.name != "steps-cold" for job in self.jobs)
            self.jobs += job_steps.take_turn(self.machine, is_first, self.verdicts)

    def run_peer(self) -> None:
        if not {"peer-cold", "peer-warm"} & set(self.parts):
            return
        name, root = self.machine.project.peer_name, self.machine.home / "peer"
        shutil.rmtree(root, ignore_errors=True)
        # Only the peer's own jobs have it on PATH.
        (root / "bin").mkdir(parents=True)
        (root / "bin" / name).symlink_to(program(name))
        if name == "sccache":
            peer = sccache_in(root)
        else:
            peer = Contender(name, env={"CCACHE_DIR": f"{root}/ccache"}, hits=ccache_hits)
        self.run_peer_job("peer-cold", peer, root / "bin")
        if "peer-warm" in self.parts:
            if name == "ccache":
                run(["ccache", "--zero-stats"], peer.env)
            self.peer_hits = self.run_peer_job("peer-warm", peer, root / "bin")
            if self.peer_hits == 0:
                sys.exit(f"bench: {name} never hit")

    def run_peer_job(self, name: str, peer: Contender, directory: Path) -> int:
        """Returns the peer's count of hits."""
        env = peer.env | {"PATH": f"{directory}:{self.machine.env['PATH']}"}
        try:
            self.jobs.append(self.machine.run_job(name, self.machine.project.peer, env))
            return peer.hit_count()
        finally:
            peer.shut_down()


def print_times(seconds: dict[str, list[float]], peer_name: str, peer_hits: int) -> None:
    for part in filter(seconds.__contains__, [*TIMED_PARTS, "steps-cold", "steps-warm"]):
        title = part.replace("kiln", "Kiln").replace("peer", peer_name).replace("-", ", ")
        line = f"  {title:15}{median(seconds[part]):8.2f} s"
        line += f" ({min(seconds[part]):.2f} to {max(seconds[part]):.2f})"
        if part != "bare" and "bare" in seconds:
            line += f", {median(seconds[part]) / median(seconds['bare']):.2f} of bare"
        print(line + (f", {peer_hits} hits" if part == "peer-warm" else ""))


def judge_times(machine: Machine, seconds: dict[str, list[float]], verdicts: Verdicts) -> None:
    def ratio(part: str, other: str) -> float | None:
        """The median of the rounds' ratios, if both parts ran."""
        if part not in seconds or other not in seconds:
            return None
        return median(one / two for one, two in zip(seconds[part], seconds[other]))

    project = machine.project
    peer = project.peer_name
    if speedup := ratio("peer-warm", "kiln-warm"):
        target = project.warm_speedup_target
        text = f"warm: {speedup:.2f}x as fast as {peer} (target: over {target}x)"
        verdicts.add(speedup > target, text)
    if cost := ratio("kiln-cold", "peer-cold"):
        verdicts.add(cost <= 1, f"cold: {cost - 1:+.1%} over {peer} (target: no slower)")
    if cost := ratio("kiln-cold", "bare"):
        target = project.cold_overhead_target
        verdicts.add(cost - 1 <= target, f"cold: {cost - 1:+.1%} over bare (target: {target:.0%})")
    job_steps.judge(machine, ratio, verdicts)


def bench_turns(machine: Machine, parts: Sequence[str], rounds: int, verdicts: Verdicts) -> None:
    print(f"\n{machine.project.name}, {rounds} round{'s' * (rounds > 1)}", flush=True)
    turns = Turns(machine, parts, verdicts)
    order = [turns.run_bare, turns.run_kiln, turns.run_steps, turns.run_peer]
    for _ in range(rounds):
        for take_turn in order:
            take_turn()
        order.reverse()
    seconds = defaultdict(list)
    for job in turns.jobs:
        seconds[job.name].append(job.seconds)
    print_times(seconds, machine.project.peer_name, turns.peer_hits)
    judge_times(machine, seconds, verdicts)
    if turns.warm_calls:
        min(turns.warm_calls, key=Calls.share).judge("warm", verdicts)
    # The first job is a bare one, if any is.
    if len(turns.jobs) > 1:
        compare_outputs(turns.jobs[0], turns.jobs[1:], verdicts)


def bench_machines(
    project: Project, sources: Sources, root: Path, enter: list[str], verdicts: Verdicts
) -> None:
    print(f"\n{project.name} on a second machine", flush=True)
    first = Machine(project, sources, root / "first")
    second = Machine(project, sources, root / "second", "work/another-checkout")
    first.install("tools")
    second.install(".local/share")
    (second.home / "bin").mkdir()
    second.env |= {"PATH": f"{second.home}/bin:{second.env['PATH']}", "LANG": "en_US.UTF-8"}
    second.env |= {"USER": "nobody", "LOGNAME": "nobody"}
    if enter:
        second.enter, second.owner = enter, f"{NOBODY}:{NOBODY}"
    reference = second.run_kiln_job("bare-remapped", {"KILN_DISABLE": "1", "KILN_REMAP": "1"})
    shutil.rmtree(second.env["KILN_DIR"], ignore_errors=True)
    with Store(root / "store", ["--allow-users", NOBODY]) as store:
        env = {"KILN_REMAP": "1", "KILN_REMOTE": f"grpc://{store.address}"}
        # It ends with `kiln down`, which waits for the uploads.
        filling = first.run_kiln_job("first-machine", env)
        job = second.run_kiln_job("second-machine", env)
        calls = second.calls()
    for each in (reference, filling, job):
        print(f"  {each.name.replace('-', ' '):15}{each.seconds:8.2f} s")
    calls.judge("second machine", verdicts)
    compare_outputs(reference, [job], verdicts)


def parse_arguments() -> argparse.Namespace:
    parser = new_parser("jobs", __doc__)
    parser.add_argument("--tools", type=Path, required=True, help=argparse.SUPPRESS)
    for flag, names in (("--only", [project.name for project in PROJECTS]), ("--parts", PARTS)):
        parser.add_argument(
            flag,
            type=names_among(names),
            default=names,
            metavar="NAME[,NAME]",
            help=f"among {', '.join(names)}",
        )
    parser.add_argument("--rounds", type=int, default=2, metavar="N", help="2 by default")
    parser.add_argument("--prefix", type=Path, help="measure the Kiln that is installed there")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="work in this new directory, and leave it"
    )
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")
    if options.prefix and not (options.prefix / "bin/kiln").exists():
        parser.error(f"{options.prefix} has no bin/kiln")
    return options


def main() -> int:
    options = parse_arguments()
    if options.prefix:
        os.environ["PATH"] = f"{options.prefix.resolve()}/bin:{os.environ['PATH']}"
    tools, root = options.tools.resolve(), (options.keep or options.scratch / "jobs").resolve()
    root.mkdir(parents=True)
    # For the second machine's user.
    options.scratch.chmod(0o755)
    projects = [project for project in PROJECTS if project.name in options.only]
    sources = {project.name: project.fetch(tools / "jobs") for project in projects}
    versions = [run([name, "--version"], {}) for name in ("kiln", "gcc", "ccache", "sccache")]
    print(f"{CORES} cores; {'; '.join(text.splitlines()[0] for text in versions)}")
    verdicts = Verdicts()
    if set(options.parts) & set(TIMED_PARTS):
        for project in projects:
            machine = Machine(project, sources[project.name], root / project.name / "local")
            bench_turns(machine, options.parts, options.rounds, verdicts)
    if "machines" in options.parts:
        with ExitStack() as stack:
            enter = enter_other_machine(stack, root, tools)
            for project in projects:
                bench_machines(project, sources[project.name], root / project.name, enter, verdicts)
    return verdicts.status()


if __name__ == "__main__":
    sys.exit(main())
