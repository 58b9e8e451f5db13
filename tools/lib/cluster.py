"""As much of Kubernetes as it takes to run k8s/ on one machine: pods, their Secrets and volumes,
and the names of headless services. It applies no network policy.
"""

import base64
import itertools
import threading
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Callable

import yaml
from pod import Manifest, Node, Pod, call

K8S = Path(__file__).absolute().parents[2] / "k8s"
NAME_TTL_SECONDS = 5
TIMEOUT_SECONDS = 180


def render(directory: str) -> list[Manifest]:
    text = call("kubectl", "kustomize", "--load-restrictor=LoadRestrictionsNone", K8S / directory)
    return list(yaml.safe_load_all(text))


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(0.1)


class Cluster(ABC):
    # More names of a service, for a resolver that has no search list.
    aliases = ""
    can_fill_disks = True

    def __init__(self, root: Path, network: str) -> None:
        """`network` is the first two numbers of all addresses."""
        self.root, self.network, self.host = root, network, f"{network}.0.1"
        (root / "hosts").touch()
        self.node = Node(root, {})
        self.objects: list[Manifest] = []
        self.pods: list[Pod] = []
        self.ready: list[Pod] = []
        self.numbers = itertools.count(2)
        self.lock = threading.RLock()
        self.renew_secrets()

    @abstractmethod
    def make_pod(self, name: str, address: str, template: Manifest) -> Pod:
        ...

    @abstractmethod
    def stand_in(self, name: str, shared: Path) -> None:
        """Has this machine's /usr play an image, with a directory as /shared."""

    def publish_names(self, text: str) -> None:
        (self.root / "hosts.new").write_text(text)
        (self.root / "hosts.new").rename(self.root / "hosts")

    def renew_secrets(self) -> None:
        """All of a Secret's files change at once, by a link, as the kubelet does it."""
        for secret in yaml.safe_load_all(call(K8S / "make-secrets", self.root / "authority")):
            top = self.root / "secrets" / secret["metadata"]["name"]
            (fresh := top / f"..{next(self.numbers)}").mkdir(parents=True)
            for key, value in secret["data"].items():
                (fresh / key).write_bytes(base64.b64decode(value))
                if not (top / key).is_symlink():
                    (top / key).symlink_to(f"..data/{key}")
            (top / "..new").symlink_to(fresh.name)
            (top / "..new").rename(top / "..data")

    def find(self, kind: str, name: str) -> Manifest | None:
        found = (o for o in self.objects if (o["kind"], o["metadata"]["name"]) == (kind, name))
        return next(found, None)

    def apply(self, directory: str) -> None:
        objects = render(directory)
        self.objects += objects
        self.node.settings |= {o["metadata"]["name"]: o["data"] for o in objects if "data" in o}
        names = [o["metadata"]["name"] for o in objects if o["kind"] in ("Deployment", "DaemonSet")]
        # It looks for the others as it starts.
        for name in sorted(names, key=["kiln-gateway"].count):
            scaler = self.find("HorizontalPodAutoscaler", name)
            for _ in range(scaler["spec"]["minReplicas"] if scaler else 1):
                self.add_replica(name)

    def start(self, name: str, template: Manifest) -> Pod:
        with self.lock:
            number = next(self.numbers)
        address = f"{self.network}.{number // 250}.{number % 250 + 2}"
        pod = self.make_pod(f"{name}-{number}", address, template)
        self.pods.append(pod)
        return pod

    def add_replica(self, name: str) -> Pod:
        owner = self.find("Deployment", name) or self.find("DaemonSet", name) or {}
        pod = self.start(name, owner["spec"]["template"])
        for probe in "startupProbe", "readinessProbe", "livenessProbe":
            wait_for(lambda: pod.process.poll() is not None or pod.passes(probe), probe)
        if pod.process.poll() is not None:
            raise RuntimeError(f"{pod.name} has ended: {pod.log.read_text()}")
        self.announce(pod, True)
        return pod

    def replicas(self, name: str) -> list[Pod]:
        return [pod for pod in self.ready if pod.name.rpartition("-")[0] == name]

    def announce(self, pod: Pod, is_ready: bool) -> None:
        with self.lock:
            self.ready = [other for other in self.ready if other != pod] + [pod] * is_ready
            lines = [
                "{} {name}.{namespace}.svc.cluster.local{}\n".format(
                    each.address, self.aliases.format(**o["metadata"]), **o["metadata"]
                )
                for o in self.objects
                for each in self.ready
                if o["kind"] == "Service"
                and o["spec"]["selector"].items() <= each.template["metadata"]["labels"].items()
            ]
            self.publish_names("".join(lines))

    def delete(self, pod: Pod) -> int:
        """Gracefully. Returns its exit status."""
        self.announce(pod, False)
        pause = (
            pod.container["lifecycle"]["preStop"]["sleep"]["seconds"]
            if "lifecycle" in pod.container
            else 0
        )
        time.sleep(pause)
        pod.signal("TERM")
        status = pod.process.wait(pod.spec["terminationGracePeriodSeconds"] - pause)
        self.remove(pod)
        return status

    def remove(self, pod: Pod) -> None:
        pod.remove()
        self.pods.remove(pod)
        self.announce(pod, False)

    def close(self) -> None:
        for pod in list(self.pods):
            self.remove(pod)
