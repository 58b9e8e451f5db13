"""A new machine's job, far from the store: against one beside it, against sccache at the same
distance, and when the prefetch or the store fails."""

import argparse
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Sequence

import store_small_files
from delay_proxy import Fault
from harness import Verdicts, names_among, program
from job_machine import Machine, compare_outputs
from job_projects import PROJECTS
from seaweed import Seaweed
from store_jobs import BUCKET, KILN_LOCATION, Jobs, Route
from store_server import Store

DISTANCE_TARGET_SECONDS = 1.5
SPEEDUP_TARGET = 5
NEAR_TARGET_FACTOR, NEAR_TARGET_SECONDS = 2, 0.5
FAULT_OVERHEAD_TARGET = 0.10

PROJECT_NAMES = [*(project.name for project in PROJECTS), store_small_files.NAME]
# An edit to every source must leave the outputs as they are, and be undone by the next checkout.
FAULT_PROJECT_NAMES = ["libiberty", "googletest", "pkgconf", store_small_files.NAME]
FAULTS: list[Fault] = ["cut", "silent"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for the part distance")
    parts, routes = ["warm", "peer", "faults"], ["store", "s3"]
    for flag, names, default in (
        ("--projects", PROJECT_NAMES, PROJECT_NAMES),
        ("--parts", parts, parts),
        ("--routes", routes, routes),
        ("--fault-projects", FAULT_PROJECT_NAMES, [store_small_files.NAME]),
        ("--fault-routes", routes, ["store"]),
    ):
        text = "all" if default == names else ",".join(default)
        group.add_argument(
            flag,
            type=names_among(names),
            default=default,
            metavar="NAME[,NAME]",
            help=f"among {', '.join(names)}; {text} by default",
        )
    group.add_argument("--rounds", type=int, default=1, metavar="N", help="1 by default")
    group.add_argument("--files", type=int, default=2000, metavar="N", help="2000 by default")
    group.add_argument("--round-trip-ms", type=float, default=50, metavar="N", help="50 by default")
    group.add_argument(
        "--keep", type=Path, metavar="DIR", help="work in this new directory, and leave it"
    )


def time_warm_jobs(jobs: Jobs, routes: Sequence[Route], rounds: int) -> dict[str, float]:
    """Gives the median for each name."""
    seconds = defaultdict(list)
    for _ in range(rounds):
        seconds["local"].append(jobs.run_on_first_machine("local", {}))
        for route in routes:
            near, far = f"{route.name}-near", f"{route.name}-far"
            seconds[near].append(jobs.run_on_new_machine(near, route.env()))
            with jobs.proxy_to(route.port) as proxy:
                seconds[far].append(jobs.run_on_new_machine(far, route.env(proxy)))
    return {name: median(values) for name, values in seconds.items()}


def time_peer(jobs: Jobs) -> float:
    port = jobs.s3.ports[0]
    jobs.run_sccache("sccache-filling", port, is_warm=False)
    with jobs.proxy_to(port) as proxy:
        return jobs.run_sccache("sccache-far", proxy.port, is_warm=True)


def judge_route(name: str, seconds: dict[str, float], verdicts: Verdicts) -> None:
    near, far = seconds[f"{name}-near"], seconds[f"{name}-far"]
    verdicts.add(
        far - near <= DISTANCE_TARGET_SECONDS,
        f"{name}: far, {far:.2f} s, is {far - near:+.2f} s over near"
        f" (target: {DISTANCE_TARGET_SECONDS} s)",
    )
    limit = NEAR_TARGET_FACTOR * seconds["local"] + NEAR_TARGET_SECONDS
    verdicts.add(
        near <= limit,
        f"{name}: near, {near:.2f} s, is {near / seconds['local']:.2f}x local"
        f" (target: {NEAR_TARGET_FACTOR}x plus {NEAR_TARGET_SECONDS} s, which is {limit:.2f} s)",
    )
    if "peer" in seconds:
        speedup = seconds["peer"] / far
        text = f"{name}: far is {speedup:.1f}x as fast as sccache (target: {SPEEDUP_TARGET}x)"
        verdicts.add(speedup >= SPEEDUP_TARGET, text)


def time_dying_store(jobs: Jobs, route: Route, rounds: int) -> dict[str, list[float]]:
    """The store fails when it has sent half of what a whole job takes from it."""
    with jobs.proxy_to(route.port) as proxy:
        jobs.run_on_new_machine(f"{route.name}-far", route.env(proxy))
    half_bytes = proxy.bytes_to_client // 2
    seconds = defaultdict(list)
    for fault in FAULTS * rounds:
        name = f"{route.name}-{fault}"
        with jobs.proxy_to(route.port) as proxy:
            proxy.fail_after(half_bytes, fault)
            job_seconds = jobs.run_on_new_machine(name, route.env(proxy))
            # A job that took less from the store has not met the fault, and so misses the target.
            seconds[name].append(job_seconds if proxy.fault else float("inf"))
    return seconds


def bench_faults(jobs: Jobs, routes: Sequence[Route], rounds: int, verdicts: Verdicts) -> None:
    seconds: dict[str, list[float]] = defaultdict(list)
    for route in routes:
        seconds |= time_dying_store(jobs, route, rounds)
    # These come last, because they may publish another list.
    for _ in range(rounds):
        seconds["no-store"].append(jobs.run_on_new_machine("no-store", {}))
        for route in routes:
            with jobs.proxy_to(route.port) as proxy:
                env, name = route.env(proxy), f"{route.name}-stale-list"
                seconds[name].append(jobs.run_on_new_machine(name, env, edits=True))
                env, name = env | {"KILN_PREFETCH_SIZE": "0"}, f"{route.name}-no-list"
                seconds[name].append(jobs.run_on_new_machine(name, env))
    without = median(seconds.pop("no-store"))
    for name, values in seconds.items():
        cost = median(values) / without - 1
        text = f"{name}: {cost:+.1%} over no store (target: {FAULT_OVERHEAD_TARGET:.0%})"
        verdicts.add(cost <= FAULT_OVERHEAD_TARGET, text)


def bench_project(
    jobs: Jobs, routes: dict[str, Route], options: argparse.Namespace, verdicts: Verdicts
) -> None:
    name = jobs.machine.project.name
    has_warm_jobs = "warm" in options.parts or "peer" in options.parts
    has_faults = "faults" in options.parts and name in options.fault_projects
    if not has_warm_jobs and not has_faults:
        return
    print(f"\n{name} on a new machine; far is {options.round_trip_ms:g} ms away", flush=True)
    reference = jobs.run_bare()
    jobs.run_on_first_machine("filling", routes["store"].env())
    if has_warm_jobs:
        seconds = time_warm_jobs(jobs, [routes[each] for each in options.routes], options.rounds)
        if "peer" in options.parts:
            seconds["peer"] = time_peer(jobs)
        for each in options.routes:
            judge_route(each, seconds, verdicts)
    if has_faults:
        fault_routes = [routes[each] for each in options.fault_routes]
        bench_faults(jobs, fault_routes, options.rounds, verdicts)
    compare_outputs(reference, jobs.kiln_jobs, verdicts)


def bench_distance(options: argparse.Namespace, scratch: Path, verdicts: Verdicts) -> None:
    root = (options.keep or scratch).resolve()
    (root / "s3").mkdir(parents=True)
    small = store_small_files.small_files(root / "small-sources", options.files)
    projects = [project for project in (*PROJECTS, small) if project.name in options.projects]
    sources = [project.fetch(options.tools.resolve() / "jobs") for project in projects]
    with ExitStack() as stack:
        s3 = Seaweed(program("weed"), root / "s3")
        stack.callback(s3.kill)
        s3.start(BUCKET)
        store = stack.enter_context(Store(root / "store", ["--s3", KILN_LOCATION], s3.env))
        routes = {
            "store": Route("store", int(store.address.rpartition(":")[2])),
            "s3": Route("s3", s3.ports[0], s3.env),
        }
        for project, its_sources in zip(projects, sources):
            machine = Machine(project, its_sources, root / project.name)
            jobs = Jobs(machine, s3, options.round_trip_ms / 1000)
            bench_project(jobs, routes, options, verdicts)
