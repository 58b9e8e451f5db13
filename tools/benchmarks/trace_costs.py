"""What a job costs: a peer's process, or Kiln's commands and their service together.

Everything works in the current directory."""

import os
import re
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Callable

from harness import Verdicts, run

ROUNDS = 5


@dataclass
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0
    megabytes: float = 0

    def show(self, name: str) -> None:
        figures = f"{self.seconds:9.3f} s {self.cpu_seconds:9.3f} s of CPU {self.megabytes:7.0f} MB"
        print(f"  {name:22}{figures}", flush=True)


def finish(process: subprocess.Popen[bytes], start: float) -> Cost:
    """The kernel counts this script's own size, about 15 MB, as the least peak of any child."""
    _, status, usage = os.wait4(process.pid, 0)
    seconds, process.returncode = time.monotonic() - start, status
    if status != 0:
        sys.exit(f"bench: failed: {process.args!r}\n{Path('errors').read_text()}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def measure(command: str, stdin: str = os.devnull, stdout: str = "output") -> Cost:
    with open(stdin) as source, open(stdout, "w") as sink, open("errors", "w") as errors:
        start = time.monotonic()
        env = os.environ | {"KILN_DIR": os.path.abspath("kiln")}
        streams = (source, sink, errors)
        return finish(subprocess.Popen(shlex.split(command), -1, None, *streams, env=env), start)


def cpu_seconds_of(pid: int) -> float:
    """The clock's number is what clock_getcpuclockid gives."""
    return time.clock_gettime(~pid << 3 | 2)


def measure_kiln(
    *commands: str, stdin: str = os.devnull, stdout: str = "output", earlier_stdin: str = ""
) -> Cost:
    """The service is started for these commands alone, so it holds nothing in memory yet, and its
    start counts. Its peak is added to that of the largest command, and to its indexer's.

    With `earlier_stdin` the commands first run on that, and only what follows counts."""
    start = time.monotonic()
    service = subprocess.Popen(["kiln-trace", "--dir", "kiln"], stderr=subprocess.PIPE)
    assert service.stderr and b" serves " in service.stderr.readline()
    try:
        if earlier_stdin:
            for command in commands:
                measure(f"kiln {command}", earlier_stdin, stdout)
            start, earlier_cpu_seconds = time.monotonic(), cpu_seconds_of(service.pid)
        costs = [measure(f"kiln {command}", stdin, stdout) for command in commands]
        seconds, cpu_seconds = time.monotonic() - start, cpu_seconds_of(service.pid)
        status = Path(f"/proc/{service.pid}/status").read_text()
    finally:
        service.terminate()
    own = finish(service, start)
    own_megabytes = int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6
    indexer_megabytes = own.megabytes if own.megabytes > own_megabytes + 1 else 0
    return Cost(
        seconds,
        (cpu_seconds - earlier_cpu_seconds if earlier_stdin else own.cpu_seconds)
        + sum(cost.cpu_seconds for cost in costs),
        own_megabytes + indexer_megabytes + max(cost.megabytes for cost in costs),
    )


def medians(jobs: dict[str, Callable[[], Cost]], rounds: int = ROUNDS) -> list[Cost]:
    """The jobs take turns."""
    table = [[job() for job in jobs.values()] for _ in range(rounds)]
    found = []
    for name, costs in zip(jobs, zip(*table)):
        columns = zip(*(vars(cost).values() for cost in costs))
        found.append(Cost(*(median(column) for column in columns)))
        found[-1].show(name)
    return found


def judge_speed(verdicts: Verdicts, peer: Cost, kiln: Cost, target: float, what: str = "") -> None:
    ratios = peer.seconds / kiln.seconds, peer.cpu_seconds / kiln.cpu_seconds
    text = f"{what}{ratios[0]:.1f}x faster, {ratios[1]:.1f}x in CPU time (target: {target}x)"
    verdicts.add(min(ratios) >= target, text)


def shell(command: str, **env: str) -> str:
    return run(shlex.split(command), env)
