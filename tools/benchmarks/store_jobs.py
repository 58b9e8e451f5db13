"""One project's whole job on a new machine, which reaches one bucket in various ways."""

import json
import re
import shlex
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from delay_proxy import DelayProxy
from harness import program, run, sccache_in
from job_machine import Job, Machine
from seaweed import Seaweed

BUCKET = "bench"
KILN_LOCATION = f"s3://{BUCKET}/kiln"
UPLOAD_TIMEOUT_SECONDS = 5
# The list of what to prefetch goes by the origin and the branch. Nothing is sent to that origin.
MAKE_REPOSITORY = """test -d .git || {{
    export GIT_CONFIG_GLOBAL=/dev/null GIT_COMMITTER_DATE=2026-01-01T00:00:00Z
    git init -q -b main && git remote add origin https://git.invalid/{name}.git &&
    git -c user.name=bench -c user.email=bench@localhost commit -q --allow-empty -m first \\
        --date $GIT_COMMITTER_DATE
}}"""
# A comment at the end of a file changes no output.
EDIT_SOURCES = "find . -name '*.c' -o -name '*.cc' | while read -r f; do echo {line} >>$f; done"


@dataclass
class Route:
    """A way to the bucket: through kiln-store, or straight to the S3 server."""

    name: str
    port: int
    s3_env: dict[str, str] | None = None

    def env(self, proxy: DelayProxy | None = None) -> dict[str, str]:
        address = proxy.address if proxy else f"127.0.0.1:{self.port}"
        if self.s3_env:
            endpoint = f"http://{address}"
            return self.s3_env | {"KILN_REMOTE": KILN_LOCATION, "AWS_ENDPOINT_URL": endpoint}
        # For a host other than loopback, compression is the default.
        compression = {"KILN_REMOTE_COMPRESSION": "1"} if proxy else {}
        return compression | {"KILN_REMOTE": f"grpc://{address}"}


def describe(build: dict[str, object]) -> str:
    """Takes the totals of a build's report."""
    text = f"{build['hit_count']} hits, {build['miss_count']} misses"
    if build["uncached_count"]:
        text += f", {build['uncached_count']} uncached"
    use = build.get("store_use")
    if not isinstance(use, dict):
        return text
    return (
        f"{text}; waited {use['wait_ns'] / 1e9:.2f} s; {use['download_bytes'] / 1e6:.1f} MB;"
        f" used {use['prefetch_used_count']} of {use['prefetched_count']} prefetched;"
        f" {use['skipped_count']} did not ask"
    )


def wait_for_sccache_uploads(env: dict[str, str]) -> None:
    """It writes to the bucket after it has answered the compile."""
    deadline = time.monotonic() + UPLOAD_TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        stats = json.loads(run(["sccache", "--show-stats", "--stats-format=json"], env))["stats"]
        miss_count = sum(stats["cache_misses"]["counts"].values())
        if stats["cache_writes"] + stats["cache_write_errors"] >= miss_count:
            return
        time.sleep(0.05)


class Jobs:
    """Runs each job at the same path, and prints its time."""

    def __init__(self, machine: Machine, s3: Seaweed, round_trip_seconds: float) -> None:
        self.machine, self.s3, self.round_trip_seconds = machine, s3, round_trip_seconds
        self.prepare = MAKE_REPOSITORY.format(name=machine.project.name)
        self.kiln_jobs: list[Job] = []
        self.first_dir, self.new_dir = machine.home / "kiln/first", machine.home / "kiln/new"
        self.first_dir.parent.mkdir()

    def show(self, job: Job, detail: str = "") -> None:
        print(f"  {job.name:24}{job.seconds:8.2f} s  {detail}".rstrip(), flush=True)

    def proxy_to(self, port: int) -> DelayProxy:
        return DelayProxy(port, self.round_trip_seconds)

    def run_bare(self) -> Job:
        job = self.machine.run_job("bare", self.machine.project.bare, {}, self.prepare)
        self.show(job)
        return job

    def run_kiln(self, name: str, kiln_dir: Path, env: dict[str, str], edits: bool) -> float:
        """The job starts Kiln's services. They end before anything else is timed."""
        machine = self.machine
        machine.env["KILN_DIR"] = str(kiln_dir)
        script = f"kiln build -- sh -c {shlex.quote(machine.project.bare)}"
        edit = EDIT_SOURCES.format(line=shlex.quote(f"/* {len(self.kiln_jobs)} */"))
        prepare = f"{self.prepare} && {edit}" if edits else self.prepare
        try:
            job = machine.run_job(name, script, env, prepare)
            report = json.loads(machine.kiln("trace", "build", "--json", "--limit", "1"))
        finally:
            machine.kiln("down")
        self.kiln_jobs.append(job)
        self.show(job, describe(report["run"]["build"]))
        return job.seconds

    def run_on_first_machine(self, name: str, env: dict[str, str]) -> float:
        return self.run_kiln(name, self.first_dir, env, edits=False)

    def run_on_new_machine(self, name: str, env: dict[str, str], edits: bool = False) -> float:
        """With `edits`, every source differs from what any earlier job has seen."""
        shutil.rmtree(self.new_dir, ignore_errors=True)
        return self.run_kiln(name, self.new_dir, env, edits)

    def run_sccache(self, name: str, port: int, is_warm: bool) -> float:
        project, root = self.machine.project, self.machine.home / "peer"
        shutil.rmtree(root, ignore_errors=True)
        # Only its own jobs have it on PATH, where Meson finds it.
        (root / "bin").mkdir(parents=True)
        (root / "bin/sccache").symlink_to(program("sccache"))
        peer = sccache_in(root)
        env = peer.env | self.s3.env
        env |= {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "PATH": f"{root}/bin:{self.machine.env['PATH']}",
            "SCCACHE_BUCKET": BUCKET,
            "SCCACHE_ENDPOINT": f"http://127.0.0.1:{port}",
            "SCCACHE_REGION": "us-east-1",
            "SCCACHE_S3_KEY_PREFIX": "peer",
        }
        # Two compiles that each start a server would leave one behind, with its counts.
        script = "sccache --start-server && " + re.sub(r"\bccache\b", "sccache", project.peer)
        try:
            job = self.machine.run_job(name, script, env, self.prepare)
            wait_for_sccache_uploads(peer.env)
            hits = peer.hit_count()
        finally:
            peer.shut_down()
        self.show(job, f"{hits} hits")
        if is_warm and hits == 0:
            sys.exit("bench: sccache never hit")
        return job.seconds
