"""The part of `tools/bench jobs` in which each project declares its steps in a kiln.yaml."""

import json
import shlex
import shutil
import sys
from typing import Any, Callable

from harness import Verdicts, run
from job_machine import Job, Machine

WARM_SPEEDUP_TARGET = 20
COLD_OVERHEAD_TARGET = 0.25
MAX_RULE_LINES = 10


def run_job(machine: Machine, name: str, prepare: str = "true") -> Job:
    """`prepare` is a shell command for the new checkout, which is not timed."""
    project = machine.project
    rules = ["steps:", *(f"  - command: {json.dumps(pattern)}" for pattern in project.steps)]
    if len(rules) > MAX_RULE_LINES:
        sys.exit(f"bench: {project.name} has too many steps")
    write_rules = f"printf '%s\\n' {shlex.join(rules)} >kiln.yaml"
    script = f"kiln build --quiet -- sh -c {shlex.quote(project.bare)}"
    try:
        return machine.run_job(name, script, {}, f"{write_rules} && {prepare}")
    finally:
        machine.kiln("down")


def commands_that_ran(machine: Machine) -> list[dict[str, Any]]:
    """Those of the latest build that did not hit."""
    try:
        report = json.loads(machine.kiln("trace", "build", "--json"))
    finally:
        machine.kiln("down")
    outcomes = ("OUTCOME_MISS", "OUTCOME_UNCACHED")
    return [command for command in report["commands"] if command["outcome"] in outcomes]


def check_nothing_to_do(machine: Machine, verdicts: Verdicts) -> None:
    """Right after a warm job. The build tool runs bare, and must leave every output alone."""

    def times() -> dict[str, int]:
        build = machine.checkout / "build"
        return {path: (build / path).stat().st_mtime_ns for path in machine.outputs()}

    before = times()
    script = f"cd {shlex.quote(str(machine.checkout))} && {machine.project.again}"
    run(machine.command(["sh", "-c", script], {}), {})
    remade = [path for path, _ in times().items() - before.items()]
    verdicts.add(not remade, f"steps: a bare build afterwards remakes {len(remade)} outputs")


def check_edit(machine: Machine, verdicts: Verdicts) -> None:
    source = machine.project.edited
    path = machine.checkout / source
    text = (machine.sources.directory / source).read_bytes()
    try:
        job = run_job(machine, "steps-edit", f"printf '\\n/* edited */\\n' >>{source}")
    finally:
        path.write_bytes(text)
    ran = commands_that_ran(machine)
    compiles = [row for row in ran if row["action"] in ("ACTION_COMPILE", "ACTION_CRATE")]
    others = [row["source"] for row in compiles if not str(path).endswith(row["source"])]
    steps = [row["tool"] for row in ran if row["action"] == "ACTION_STEP"]
    verdicts.add(
        bool(compiles) and not others,
        f"steps: after an edit of {source}, {job.seconds:.2f} s;"
        f" compiles that ran: {len(compiles)},"
        f" of other sources: {len(others)}; steps that ran: {' '.join(steps)}",
    )


def take_turn(machine: Machine, is_first: bool, verdicts: Verdicts) -> list[Job]:
    shutil.rmtree(machine.env["KILN_DIR"], ignore_errors=True)
    jobs = [run_job(machine, "steps-cold"), run_job(machine, "steps-warm")]
    if is_first:
        for row in commands_that_ran(machine)[:5]:
            print(f"  ran in the warm job: {row['tool']}, {json.dumps(row['cause']['text'])}")
        check_nothing_to_do(machine, verdicts)
        check_edit(machine, verdicts)
    return jobs


def judge(machine: Machine, ratio: Callable[[str, str], float | None], verdicts: Verdicts) -> None:
    if speedup := ratio("bare", "steps-warm"):
        text = f"steps, warm: {speedup:.1f}x as fast as bare (target: {WARM_SPEEDUP_TARGET}x)"
        verdicts.add(speedup >= WARM_SPEEDUP_TARGET, text)
    target = machine.project.steps_over_peer_target
    if target and (speedup := ratio("peer-warm", "steps-warm")):
        peer = machine.project.peer_name
        verdicts.add(
            speedup >= target, f"steps, warm: {speedup:.1f}x as fast as {peer} (target: {target}x)"
        )
    if cost := ratio("steps-cold", "bare"):
        text = f"steps, cold: {cost - 1:+.1%} over bare (target: {COLD_OVERHEAD_TARGET:.0%})"
        verdicts.add(cost - 1 <= COLD_OVERHEAD_TARGET, text)
