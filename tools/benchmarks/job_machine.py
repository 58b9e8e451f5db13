"""Runs a project's whole job as one user of one machine, and says what it made and what hit."""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

from harness import Verdicts, program, run
from job_projects import Project, Sources

HIT_SHARE_TARGET = 0.95
CAUSES_SHOWN = 10


@dataclass
class Job:
    name: str
    seconds: float
    # The mode and the digest of each.
    outputs: dict[str, tuple[int, str]]

    def facts(self, with_modes: bool) -> set[tuple[str, int, str]]:
        rows = self.outputs.items()
        return {(path, mode if with_modes else 0, digest) for path, (mode, digest) in rows}


@dataclass
class Calls:
    """All that went through Kiln in one job."""

    hits: int
    remote_hits: int
    misses: int
    uncached: dict[str, int]
    causes: list[str]

    def share(self) -> float:
        return self.hits / (self.hits + self.misses + sum(self.uncached.values()))

    def judge(self, title: str, verdicts: Verdicts) -> None:
        remote = f", {self.remote_hits} of them remote" if self.remote_hits else ""
        is_met = self.share() >= HIT_SHARE_TARGET
        verdicts.add(
            is_met,
            f"{title}: {self.share():.1%} of the calls hit (target: {HIT_SHARE_TARGET:.0%});"
            f" {self.hits} hits{remote}, {self.misses} misses,"
            f" {sum(self.uncached.values())} uncached",
        )
        if is_met:
            return
        for reason, count in sorted(self.uncached.items(), key=lambda item: -item[1]):
            print(f"           uncached, {reason}: {count}")
        for cause in self.causes[:CAUSES_SHOWN]:
            print(f"           {cause}")


class Machine:
    """All of it is in `home`: the checkout, the caches, and each job's script and log. Nothing of
    the benchmark's own environment reaches a job. `enter` is a command that leads to the machine.
    """

    def __init__(
        self, project: Project, sources: Sources, home: Path, checkout: str = "checkout"
    ) -> None:
        self.project, self.sources, self.home = project, sources, home
        self.checkout = home / checkout
        self.enter: list[str] = []
        self.owner = ""
        # Linux's Makefile lists the directory above the checkout, so that is to stay as it is.
        (home / "logs").mkdir(parents=True)
        path = [Path(program("kiln")).parent, *sources.path, "/usr/bin", "/bin"]
        self.env = sources.env | {
            "HOME": str(home),
            "KILN_DIR": f"{home}/kiln",
            "LANG": "C.UTF-8",
            "LOGNAME": "builder",
            "PATH": ":".join(map(str, path)),
            "USER": "builder",
        }

    def install(self, place: str) -> None:
        """Gives the user a toolchain and dependencies of their own, if the project has such."""
        env = self.project.install(self.home / place)
        if "PATH" in env:
            env["PATH"] += f":{self.env['PATH']}"
        self.env |= env

    def command(self, words: Sequence[str], env: dict[str, str]) -> list[str]:
        variables = [f"{name}={value}" for name, value in (self.env | env).items()]
        return [*self.enter, "env", "-i", "-C", str(self.home), *variables, *words]

    def kiln(self, *arguments: str) -> str:
        return run(self.command(["kiln", *arguments], {}), {})

    def check_out(self) -> None:
        if self.project.keeps_sources and self.checkout.exists():
            shutil.rmtree(self.checkout / "build")
            return
        shutil.rmtree(self.checkout, ignore_errors=True)
        shutil.copytree(self.sources.directory, self.checkout, symlinks=True)
        if self.owner:
            run(["chown", "-R", self.owner, self.home], {})

    def run_job(self, name: str, script: str, env: dict[str, str], prepare: str = "") -> Job:
        self.check_out()
        if prepare:
            run(["env", "-C", self.checkout, "sh", "-c", prepare], {})
        command = self.command(
            ["sh", "-c", f"cd {shlex.quote(str(self.checkout))} && {script}"], env
        )
        (self.home / f"logs/{name}.sh").write_text(shlex.join(command) + "\n")
        log = self.home / f"logs/{name}.log"
        # No job is to pay for what another left to write.
        os.sync()
        with open(log, "w") as file:
            start = time.perf_counter()
            done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
            seconds = time.perf_counter() - start
        if done.returncode != 0:
            tail = log.read_text(errors="replace")[-4000:]
            sys.exit(f"bench: {self.project.name}'s job {name} failed:\n{tail}")
        return Job(name, seconds, self.outputs())

    def outputs(self) -> dict[str, tuple[int, str]]:
        build = self.checkout / "build"
        found = {}
        for pattern in self.project.outputs:
            paths = [path for path in build.glob(pattern) if path.is_file()]
            if not paths:
                sys.exit(f"bench: {self.project.name}'s job made no {pattern}")
            for path in paths:
                digest = hashlib.sha256(path.read_bytes()).hexdigest()
                found[str(path.relative_to(build))] = (path.stat().st_mode, digest)
        return found

    def run_kiln_job(self, name: str, env: dict[str, str]) -> Job:
        """The job starts the daemon. That ends before anything else is timed."""
        try:
            return self.run_job(name, self.project.kiln, env)
        finally:
            self.kiln("down")

    def calls(self) -> Calls:
        """Those since the counters were last reset."""
        try:
            stats = json.loads(self.kiln("cache", "stats", "--json"))
            causes = self.kiln("cache", "why").splitlines()
        finally:
            self.kiln("down")
        profile = stats["phase_profile"]
        uncached = {row["reason"]: row["count"] for row in stats["uncached"] if row["count"]}
        if not (profile["hit_count"] or profile["miss_count"] or uncached):
            sys.exit(f"bench: no call of {self.project.name}'s job went through Kiln")
        hits, misses = profile["hit_count"], profile["miss_count"]
        return Calls(hits, stats["remote_hit_count"], misses, uncached, causes)


def compare_outputs(reference: Job, jobs: Sequence[Job], verdicts: Verdicts) -> None:
    is_same = True
    for job in jobs:
        # sccache's server has a umask of its own, so a peer answers only for the bytes.
        with_modes = not job.name.startswith("peer-")
        paths = sorted({fact[0] for fact in reference.facts(with_modes) ^ job.facts(with_modes)})
        if paths:
            is_same = False
            text = f"{len(paths)} outputs of {job.name} DIFFER from those of {reference.name}"
            verdicts.add(False, f"{text}: {' '.join(paths[:5])}")
    if is_same:
        verdicts.add(True, f"all {len(reference.outputs)} outputs are those of {reference.name}")
