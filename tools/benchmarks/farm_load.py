"""The farm's users: builders, CI jobs, uploaders and viewers. They check what they are given."""

import functools
import http.client
import json
import os
import random
import re
import socket
import ssl
import threading
import time
from collections import Counter
from pathlib import Path
from typing import Any, Callable

from cluster import Cluster, render
from pod import Manifest, Pod, call

NAMES = "abcdef"
MAKEFILE = f"""\
app: main.o {" ".join(f"{name}.o" for name in NAMES)}
\tgcc -o $@ $^
%.o: %.c
\tgcc -O1 -c $<
check: app
\t./app
"""
MAIN = f"""\
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
long {", ".join(f"{name}(void)" for name in NAMES)};
void *volatile kept;
__attribute__((noinline)) void hoard(void) {{ kept = malloc(3 << 20); kept = kept; }}
int main(int argc, char **argv) {{
    hoard();
    printf("%ld\\n", {" + ".join(f"{name}()" for name in NAMES)});
    return argc > 1 ? pause() : 0;
}}
"""
EVENT_COUNT = 2000


def source_of(name: str, version: int) -> str:
    return f"long {name}(void) {{ return {version}; }}\n"


def write_project(directory: Path, versions: list[int]) -> None:
    directory.mkdir(exist_ok=True)
    directory.chmod(0o777)
    files = {f"{name}.c": source_of(name, version) for name, version in zip(NAMES, versions)}
    for name, text in (files | {"main.c": MAIN, "Makefile": MAKEFILE}).items():
        (directory / name).write_text(text)


class Load:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.shared = cluster.root / "shared"
        self.shared.mkdir()
        write_project(self.shared / "origin", list(range(len(NAMES))))
        git = ["git", "-C", f"{self.shared}/origin", "-c", "user.name=drill", "-c", "user.email="]
        for command in (
            "init -q",
            "add .",
            "commit -qm Start",
            "bundle create ../project.bundle --all",
        ):
            call(*git, *command.split())
        events = [
            {"ph": "X", "name": "f", "ts": 2 * i, "dur": 1, "pid": 1, "tid": 1}
            for i in range(EVENT_COUNT // 2)
        ]
        (self.shared / "trace.json").write_text(json.dumps(events))
        cluster.stand_in(self.job()["spec"]["containers"][0]["image"], self.shared)
        self.counts: Counter[str] = Counter()
        # A build that failed or gave a wrong output; and any request that failed, with its time.
        self.faults: list[str] = []
        self.drops: list[tuple[float, str]] = []
        self.builds: list[str] = []
        self.runs: list[str] = []
        self.profiles: list[str] = []
        self.threads: list[threading.Thread] = []
        self.is_stopping = threading.Event()

    def job(self, example: str = "build", script: str = "") -> Manifest:
        (job,) = rendered(f"examples/{example}")
        template: Manifest = json.loads(json.dumps(job["spec"]["template"]))
        (container,) = template["spec"]["containers"]
        container["env"].append({"name": "REPOSITORY", "value": "/shared/project.bundle"})
        if timeout := os.environ.get("KILN_REMOTE_TIMEOUT_MS"):
            container["env"].append({"name": "KILN_REMOTE_TIMEOUT_MS", "value": timeout})
        container["command"][-1] = script or container["command"][-1]
        return template

    def start_builder(self) -> Pod:
        """The example's pod, but it stays."""
        pod = self.cluster.start("builder", self.job(script="sleep infinity & wait"))
        while pod.execute("true").returncode != 0 and pod.process.poll() is None:
            time.sleep(0.1)
        return pod

    def drop(self, what: str) -> None:
        self.drops.append((time.monotonic(), what.strip()))

    @functools.cache
    def bare_object(self, name: str, version: int) -> bytes:
        (directory := self.shared / f"bare-{threading.get_ident()}").mkdir(exist_ok=True)
        (directory / f"{name}.c").write_text(source_of(name, version))
        call("env", "-C", directory, "/usr/bin/gcc", "-O1", "-c", f"{name}.c")
        return (directory / f"{name}.o").read_bytes()

    def check_build(self, directory: Path, versions: list[int], status: int, log: str) -> None:
        self.counts["builds"] += 1
        if status != 0:
            self.faults.append(f"a build failed: {log}")
        elif int(call(directory / "app")) != sum(versions) or any(
            (directory / f"{name}.o").read_bytes() != self.bare_object(name, version)
            for name, version in zip(NAMES, versions)
        ):
            self.faults.append(f"a wrong output, for {versions}")
        remarks = re.findall(r"^kiln\b.*", log, re.M)
        troubles = [line for line in remarks if not re.match(r"kiln: (see|the build took) ", line)]
        link = re.search(r"#/builds/(\w+)", log)
        if troubles or not link:
            self.drop(log)
        else:
            self.builds.append(link[1])

    def build(self, pod: Pod) -> None:
        """Of each file one of the latest versions, which other builders may have compiled."""
        newest = self.counts["builds"] // 4
        versions = [random.randint(max(0, newest - 3), newest) for _ in NAMES]
        write_project(pod.volumes["work"] / "project", versions)
        done = pod.execute("cd project && rm -f *.o app && kiln build -- make -j2")
        self.check_build(pod.volumes["work"] / "project", versions, done.returncode, done.stderr)

    def run_job(self) -> str:
        """Returns its log."""
        pod = self.cluster.start("build", self.job())
        status, log = pod.process.wait(), pod.log.read_text()
        self.check_build(pod.volumes["work"] / "project", list(range(len(NAMES))), status, log)
        self.cluster.remove(pod)
        call("rm", "-r", pod.dir)
        return log

    def ask(self, pod: Pod, script: str) -> str | None:
        """Gives what it printed, unless it failed."""
        self.counts["requests"] += 1
        done = pod.execute(script)
        if done.returncode == 0 and "KILN_GATEWAY failed" not in done.stderr:
            return done.stdout + done.stderr
        self.drop(f"{script}: {done.stderr}")
        return None

    def upload(self, pod: Pod) -> None:
        if printed := self.ask(pod, "kiln trace import /shared/trace.json"):
            self.runs.append(printed.split()[0])
        if printed := self.ask(pod, "kiln heap run --sample-bytes 1 -- project/app"):
            self.profiles += re.findall(r"heap profile (\w+) has", printed)
        self.ask(pod, "kiln store stats")

    def get(self, path: str) -> bytes:
        """From any gateway that is ready, as through the service kiln-ui."""
        authority = self.cluster.root / "authority"
        context = ssl.create_default_context(cafile=authority / "ca.crt")
        address = random.choice(self.cluster.replicas("kiln-gateway")).address
        connection = http.client.HTTPConnection("kiln-ui.kiln.svc:8990")
        plain = socket.create_connection((address, 8990), 120)
        with context.wrap_socket(plain, server_hostname="kiln-ui.kiln.svc") as connection.sock:
            token = (authority / "read-only/viewer").read_text().strip()
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
            response = connection.getresponse()
            if response.status != 200:
                raise http.client.HTTPException(f"{path}: {response.read().decode()}")
            return response.read()

    def api(self, method: str) -> Any:
        """Of a stream the first message, with the lists of all."""
        first, *others = map(json.loads, self.get(f"/api/v1/{method}").splitlines())
        for name, value in (field for other in others for field in other.items()):
            if isinstance(value, list):
                first[name] += value
        return first

    def view(self) -> None:
        self.counts["requests"] += 1
        try:
            self.get("/metrics")
            self.api("trace/ListRuns?page_size=20")
            self.api(f"trace/Top?run_id={random.choice(self.runs or ['latest'])}")
        except (OSError, http.client.HTTPException) as error:
            self.drop(f"a viewer: {error!r}")

    def keep_doing(self, action: Callable[[], object], pause_seconds: float) -> None:
        def repeat() -> None:
            try:
                while not self.is_stopping.wait(pause_seconds):
                    action()
            except Exception as error:
                self.faults.append(f"the drill itself: {error!r}")
                raise

        self.threads.append(threading.Thread(target=repeat, daemon=True))
        self.threads[-1].start()

    def stop(self) -> None:
        self.is_stopping.set()
        for thread in self.threads:
            thread.join()

    def lost(self) -> list[str]:
        """Of all that was acknowledged, what does not open whole."""
        checks: list[tuple[list[str], str, Callable[[Any], bool]]] = [
            (
                self.builds,
                "trace/ReadBuild?run_id=",
                lambda a: len(a["commands"]) == len(NAMES) + 2,
            ),
            (
                self.runs,
                "trace/ReadRun?page_size=9999&only_events&run_id=",
                lambda a: len(a["events"]) == EVENT_COUNT,
            ),
            (self.profiles, "heap/Top?profile_id=", has_hoard),
        ]
        lost = []
        for ids, method, is_whole in checks:
            for each in ids:
                try:
                    lost += [f"{method}{each}"] * (not is_whole(self.api(method + each)))
                except http.client.HTTPException as error:
                    lost.append(str(error))
        return lost


def has_hoard(answer: Any) -> bool:
    stacks = [stack for process in answer["processes"] for stack in process["stacks"]]
    return any(
        (s["frames"][0]["function"], s["retained_bytes"]) == ("hoard", 3 << 20) for s in stacks
    )


rendered = functools.cache(render)
