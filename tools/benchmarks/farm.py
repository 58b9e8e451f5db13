"""The farm drill: the images under runc, by the manifests of k8s/. See docs/deployment.md."""

import argparse
import contextlib
import functools
import json
import os
import re
import signal
import socket
import ssl
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Iterator, Sequence

import containers
from cluster import K8S, NAME_TTL_SECONDS, Cluster, wait_for
from farm_load import NAMES, Load, has_hoard
from harness import Verdicts, program
from pod import Pod
from processes import ProcessCluster
from seaweed import Seaweed

SERVICES = ["kiln-store", "kiln-trace", "kiln-heap", "kiln-gateway"]


class Drill:
    def __init__(self, cluster: Cluster, is_short: bool) -> None:
        self.cluster, self.is_short = cluster, is_short
        self.load, self.verdicts = Load(cluster), Verdicts()
        self.builders: list[Pod] = []
        self.probe_failures: Counter[str] = Counter()
        self.unready: list[str] = []
        (cluster.root / "s3").mkdir()
        self.s3 = Seaweed(program("weed"), cluster.root / "s3", cluster.host)
        cluster.node.settings["kiln-s3"] = self.s3.env | {"KILN_S3": "s3://farm/kiln"}

    def close(self) -> None:
        self.load.stop()
        self.s3.kill()

    def expect_none(self, troubles: list[str], text: str) -> None:
        self.verdicts.add(not troubles, "\n    ".join([f"{len(troubles)} {text}", *troubles[:5]]))

    def wait_until_all_are_up(self) -> None:
        def are_up() -> bool:
            rows = self.load.api("gateway/GetOverview")["overview"]["instances"]
            wanted = {pod.address for name in SERVICES[:3] for pod in self.cluster.replicas(name)}
            return {row["stats"] and row["address"].partition(":")[0] for row in rows} == wanted

        wait_for(lambda: all(are_up() for _ in range(8)), "the gateways to see every replica")

    def check_totals(self) -> None:
        load = self.load
        load.stop()
        self.wait_until_all_are_up()
        self.expect_none(load.faults, f"of {load.counts['builds']} builds failed, or were wrong")
        sizes = len(load.builds), len(load.runs), len(load.profiles)
        text = "lost, of {} builds, {} runs and {} profiles that were acknowledged".format(*sizes)
        self.expect_none(load.lost() if all(sizes) else ["too few were acknowledged"], text)

    # --- The small overlay.

    def small(self) -> None:
        self.cluster.apply("overlays/small")
        self.wait_until_all_are_up()
        self.load.run_job()
        builder = self.load.start_builder()
        self.load.build(builder)
        self.load.upload(builder)
        statuses = [self.cluster.delete(*self.cluster.replicas(name)) for name in SERVICES[:3]]
        for name in SERVICES[:3]:
            self.cluster.add_replica(name)
        self.wait_until_all_are_up()
        self.verdicts.add(not any(statuses), f"each service restarts, after exits with {statuses}")
        self.expect_remote_hits()
        self.expect_none([text for _, text in self.load.drops], "requests failed")
        self.check_totals()

    def expect_remote_hits(self) -> None:
        log = self.load.run_job()
        assert self.load.builds, log
        build = self.load.api(f"trace/GetRun?run_id={self.load.builds[-1]}")["run"]["build"]
        hits, count = build["hit_count"], len(NAMES) + 2
        self.verdicts.add(hits == count, f"the example's job, run again, hits {hits} of {count}")

    # --- The nodes' agents.

    def start_farm(self) -> None:
        self.s3.start("farm")
        self.cluster.apply("overlays/farm")
        self.wait_until_all_are_up()

    def nodes(self) -> None:
        self.start_farm()
        self.cluster.apply("nodes")
        script = self.load.job("node")["spec"]["containers"][0]["command"][-1]
        script += "; kiln heap run --sample-bytes 1 -- ./app wait & sleep 8; echo ready; wait"
        pod = self.cluster.start("build", self.load.job("node", script))
        wait_for(lambda: "ready\n" in pod.log.read_text() or pod.process.poll(), "the job")
        self.cluster.remove(pod)
        log = pod.log.read_text()
        self.verdicts.add("Vulkan" in log, "a job reaches its node's kiln-gpu, which has no driver")

        def killed() -> list[str]:
            profiles = self.load.api("heap/ListProfiles")["profiles"]
            return [profile["id"] for profile in profiles if profile["killed_count"]]

        wait_for(killed, f"the profile of the killed pod, which said: {log}")
        is_named = has_hoard(self.load.api(f"heap/Top?profile_id={killed()[0]}"))
        self.verdicts.add(is_named, "a killed pod's heap profile reaches the farm, with its names")

    # --- The farm.

    def start_load(self) -> None:
        self.start_farm()
        load = self.load
        self.builders = [load.start_builder() for _ in range(4)]
        load.run_job()
        self.expect_remote_hits()
        load.build(self.builders[3])
        load.upload(self.builders[3])
        for pod in self.builders[:3]:
            load.keep_doing(functools.partial(load.build, pod), 1)
        load.keep_doing(lambda: load.upload(self.builders[3]), 1)
        load.keep_doing(load.run_job, 5)
        load.keep_doing(load.view, 0.5)
        load.keep_doing(self.probe, 2)

    def probe(self) -> None:
        """Three failures in a row would take a pod out of its service."""
        for pod in self.cluster.ready:
            count = 0 if pod.passes("readinessProbe") else self.probe_failures[pod.name] + 1
            self.probe_failures[pod.name] = count
            self.unready += [pod.name] * (count == 3)

    def store_troubles(self) -> list[str]:
        """What the builders' daemons have counted, which a build may not mention."""
        names = "remote_error_count", "remote_skipped_count", "remote_upload_failed_count"
        stats = [json.loads(pod.execute("kiln cache stats --json").stdout) for pod in self.builders]
        return [name for row in stats for name in names for _ in range(row[name])]

    @contextlib.contextmanager
    def without_drops(self, during: str) -> Iterator[None]:
        start, before = time.monotonic(), sum(self.load.counts.values())
        known = len(self.store_troubles())
        yield
        drops = [text for when, text in self.load.drops if when > start]
        count = sum(self.load.counts.values()) - before
        drops += self.store_troubles()[known:]
        self.expect_none(drops, f"requests dropped, in {count} builds and commands, {during}")

    def scale_out(self) -> None:
        old = self.cluster.replicas("kiln-store")
        start, new = time.monotonic(), self.cluster.add_replica("kiln-store")

        def look_ups() -> list[int]:
            rows = self.load.api("gateway/GetOverview")["overview"]["instances"]
            stats = {row["address"]: row["stats"]["store"] for row in rows if row["stats"]}
            stores = [stats.get(f"{pod.address}:8980") or {} for pod in (*old, new)]
            return [s.get("action_hit_count", 0) + s.get("action_miss_count", 0) for s in stores]

        age_ms = new.env_of(new.container)["KILN_MAX_CONNECTION_AGE_MS"]
        time.sleep(1.1 * int(age_ms) / 1000 + NAME_TTL_SECONDS)
        settled, before = time.monotonic() - start, look_ups()
        wait_for(lambda: sum(look_ups()) - sum(before) > 150, "look-ups")
        shares = [now - then for now, then in zip(look_ups(), before)]
        share = shares[-1] / sum(shares)
        text = f"a third store has {share:.0%} of the look-ups, {settled:.0f} s after it is added"
        self.verdicts.add(share > 0.2, f"{text} (target: 20%)")

    def rotate(self) -> None:
        self.cluster.renew_secrets()
        wanted = (self.cluster.root / "authority/tls.crt").read_text()
        ports = [
            (pod.address, port["containerPort"])
            for pod in self.cluster.ready
            for port in pod.container["ports"]
            if port["name"] != "health"
        ]
        wait_for(lambda: all(certificate_at(*port) == wanted for port in ports), "the certificate")

    def roll(self) -> None:
        """As a Deployment does: a new pod is ready before an old one is told to go."""
        with ThreadPoolExecutor(len(self.cluster.ready)) as pool:
            exits = []
            for old in list(self.cluster.ready):
                self.cluster.add_replica(old.name.rpartition("-")[0])
                exits.append(pool.submit(self.cluster.delete, old))
        self.expect_none(
            [str(e.result()) for e in exits if e.result()], "pods exited with an error"
        )

    def kill(self) -> None:
        """The newest of each; it is started again a moment later."""
        for name in SERVICES:
            self.cluster.remove(self.cluster.replicas(name)[-1])
            time.sleep(2)
            self.cluster.add_replica(name)

    def stall_bucket(self) -> None:
        assert self.s3.process
        self.s3.process.send_signal(signal.SIGSTOP)
        time.sleep(5 if self.is_short else 40)
        self.s3.process.send_signal(signal.SIGCONT)

    def fill_disks(self) -> None:
        if not self.cluster.can_fill_disks:
            print("  skipped: a full disk takes a mount")
            return
        fillers = [self.cluster.replicas(name)[-1].volumes["state"] / "filler" for name in SERVICES]
        with contextlib.ExitStack() as stack:
            for filler in fillers:
                stack.callback(filler.unlink)
            files = [stack.enter_context(open(filler, "wb", buffering=0)) for filler in fillers]
            # Again and again, since the services make room.
            for _ in range(50 if self.is_short else 200):
                for file in files:
                    with contextlib.suppress(OSError):
                        while file.write(bytes(1 << 20)):
                            continue
                time.sleep(0.1)

    def expect_recovery(self) -> None:
        start = time.monotonic()

        def has_been_calm() -> bool:
            calm_since = max([start, *(when for when, _ in self.load.drops)])
            return time.monotonic() - calm_since > 5

        wait_for(has_been_calm, f"requests to succeed again: {self.load.drops[-3:]}")
        ended = [pod.name for pod in self.cluster.ready if pod.process.poll() is not None]
        self.expect_none(
            ended + self.unready, "replicas ended by themselves, or failed their probes"
        )
        print(f"         {len(self.load.drops)} requests failed under the faults, and said so")

    def faults(self) -> None:
        self.start_load()
        with self.without_drops("while the certificate was rotated and a replica was added"):
            self.rotate()
            self.scale_out()
        with self.without_drops("in a rolling restart of all services"):
            self.roll()
        for fault in self.kill, self.stall_bucket, self.fill_disks:
            fault()
        self.expect_recovery()
        self.check_metrics()
        self.check_totals()

    def check_metrics(self) -> None:
        served = set(re.findall(r"^\w+", self.load.get("/metrics").decode(), re.M))
        texts = [
            (K8S / "monitoring" / name).read_text() for name in ("alerts.yaml", "dashboard.json")
        ]
        used = set(re.findall(r"\bkiln_(?!gpu)\w+", "".join(texts)))
        self.expect_none(sorted(used - served), f"of the {len(used)} watched metrics are missing")

    def soak(self, minutes: float) -> None:
        """The oldest replica of each service, and a builder's daemon, while the others suffer."""
        self.start_load()
        pids = {name: self.cluster.replicas(name)[0].pid() for name in SERVICES}
        wait_for(lambda: self.builders[0].execute("kiln cache stats").returncode == 0, "the daemon")
        pids["kiln-cache"] = self.builders[0].daemon_pid()
        samples: list[list[tuple[float, int]]] = []
        self.load.keep_doing(lambda: samples.append([usage_of(pid) for pid in pids.values()]), 2)
        end = time.monotonic() + 60 * minutes
        while time.monotonic() < end:
            for fault in self.kill, self.rotate, self.stall_bucket, self.fill_disks:
                fault()
                time.sleep(20)
        self.expect_recovery()
        self.load.stop()
        third = len(samples) // 3
        for name, series in zip(pids, zip(*samples)):
            (memory, fds), (last_memory, last_fds) = map(
                medians, (series[third:-third], series[-third:])
            )
            text = (
                f"{name}: {memory:.1f} to {last_memory:.1f} MB, {fds:.0f} to {last_fds:.0f} files"
            )
            is_flat = last_memory <= 1.1 * memory + 2 and last_fds <= fds + 4
            self.verdicts.add(is_flat, f"{text} (target: 10% and 2 MB more; 4 more)")
        self.check_totals()


def certificate_at(address: str, port: int) -> str:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2", "http/1.1"])
    with context.wrap_socket(socket.create_connection((address, port))) as connection:
        return ssl.DER_cert_to_PEM_cert(connection.getpeercert(True) or b"")


def medians(usages: Sequence[tuple[float, int]]) -> tuple[float, float]:
    return median(memory for memory, _ in usages), median(fds for _, fds in usages)


def usage_of(pid: int) -> tuple[float, int]:
    """Its own memory in MB, and its descriptors."""
    kibibytes = re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return int(kibibytes) * 1024 / 1e6, len(os.listdir(f"/proc/{pid}/fd"))


PARTS = {
    "small": "The small overlay, and the example's job",
    "nodes": "The nodes' agents",
    "faults": "The farm overlay under load, as it is changed and broken",
    "soak": "The same again and again: medians of the middle third of the time, and of the last",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench farm", description=__doc__)
    parser.add_argument("--scratch", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("--short", action="store_true", help="brief faults, and no soak")
    parser.add_argument("--minutes", type=float, default=15, help="of the soak")
    parser.add_argument("--no-runc", action="store_true", help="as where it cannot run")
    options = parser.parse_args()
    has_runc = not options.no_runc and containers.can_run()
    if not options.only:
        parts = [name for name in PARTS if name != "soak" or not options.short]
        return max(
            os.spawnv(os.P_WAIT, sys.executable, [*sys.orig_argv, "--only", p]) for p in parts
        )
    if has_runc:
        containers.isolate()
    os.umask(0o022)
    print(f"\n{PARTS[options.only]}{'' if has_runc else '; without runc'}", flush=True)
    if options.only == "nodes" and not has_runc:
        print("  skipped: only a container can be killed as a whole")
        return 0
    (root := options.scratch / f"{options.only}-{time.time_ns() % 10**9}").mkdir()
    cluster = (
        containers.ContainerCluster(root, options.scratch / "images")
        if has_runc
        else ProcessCluster(root, Path(program("kiln")).parents[1])
    )
    with contextlib.closing(cluster), contextlib.closing(Drill(cluster, options.short)) as drill:
        getattr(drill, options.only)(*[options.minutes] * (options.only == "soak"))
        return drill.verdicts.status()


if __name__ == "__main__":
    sys.exit(main())
