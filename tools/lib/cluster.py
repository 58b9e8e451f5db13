"""As much of Kubernetes as it takes to run k8s/ on one machine: pods, their Secrets and volumes,
and the names of headless services. It applies no network policy, and limits only memory.

It needs root, and lives in namespaces of its own, so that nothing can reach it or outlast it.
"""

import base64
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Callable

import yaml
from pod import Image, Manifest, Node, Pod, bind, call

K8S = Path(__file__).absolute().parents[2] / "k8s"
HOST = "10.77.0.1"
NAME_TTL_SECONDS = 5
TIMEOUT_SECONDS = 180
MARK = "IS_IN_OWN_NAMESPACES"
UNSHARE = "unshare --net --mount --pid --fork --kill-child --mount-proc".split()
RESOLVER = f"nameserver {HOST}\nsearch kiln.svc.cluster.local cluster.local\noptions ndots:5\n"


def isolate() -> None:
    """Starts this program anew."""
    if MARK not in os.environ:
        os.execvpe(UNSHARE[0], UNSHARE + sys.orig_argv, os.environ | {MARK: "1"})


def render(directory: str) -> list[Manifest]:
    text = call("kubectl", "kustomize", "--load-restrictor=LoadRestrictionsNone", K8S / directory)
    return list(yaml.safe_load_all(text))


def wait_for(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(0.1)


class Cluster:
    def __init__(self, root: Path, archives: Path) -> None:
        self.root = root
        self.node = Node(root, {}, {}, "pods")
        self.objects: list[Manifest] = []
        self.pods: list[Pod] = []
        self.ready: list[Pod] = []
        self.numbers = itertools.count(2)
        self.lock = threading.RLock()
        for command in "link set lo up", "link add pods up type bridge":
            call("ip", *command.split())
        # It would otherwise follow the least of its pods' hardware addresses.
        call(*"ip link set pods address 02:00:00:00:00:01".split())
        call(*f"ip address add {HOST}/16 dev pods".split())
        (root / "hosts").touch()
        (root / "resolv.conf").write_text(RESOLVER)
        self.resolver = bind(root / "resolv.conf", "/etc/resolv.conf")
        flags = f"""--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/#/
            --addn-hosts={root}/hosts --listen-address={HOST} --local-ttl={NAME_TTL_SECONDS}"""
        self.dns = subprocess.Popen(["/usr/sbin/dnsmasq", *flags.split()], stderr=subprocess.PIPE)
        log = self.dns.stderr
        assert log
        # Until then, SIGHUP would end it.
        next(line for line in log if b"/hosts" in line)
        threading.Thread(target=list, args=[log], daemon=True).start()
        for archive in archives.glob("*.tar"):
            self.load(archive)
        self.renew_secrets()

    def load(self, archive: Path) -> None:
        layout, bundle = (self.root / kind / archive.stem for kind in ("layouts", "bundles"))
        layout.mkdir(parents=True)
        call("tar", "-xf", archive, "-C", layout)
        (tag,) = call("umoci", "list", "--layout", layout).split()
        call("umoci", "unpack", "--image", f"{layout}:{tag}", bundle)
        process = json.loads((bundle / "config.json").read_text())["process"]
        env = dict(row.split("=", 1) for row in process["env"])
        image = Image(bundle / "rootfs", process["args"], env, [self.resolver])
        self.node.images[f"{archive.stem}:{tag}"] = image

    def stand_in(self, name: str, shared: Path) -> None:
        """Has this machine's /usr play an image, with a directory as /shared."""
        root = self.root / "bundles" / "stand-in"
        root.mkdir()
        for link in "bin", "lib", "lib64":
            (root / link).symlink_to(f"usr/{link}")
        mounts = [bind(Path(path), path) for path in ("/usr", "/etc/alternatives")]
        self.node.images[name] = Image(
            root, [], {}, [*mounts, self.resolver, bind(shared, "/shared")]
        )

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
        pod = Pod(
            self.node, f"{name}-{number}", f"10.77.{number // 250}.{number % 250 + 2}", template
        )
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
                "{} {name}.{namespace}.svc.cluster.local\n".format(each.address, **o["metadata"])
                for o in self.objects
                for each in self.ready
                if o["kind"] == "Service"
                and o["spec"]["selector"].items() <= each.template["metadata"]["labels"].items()
            ]
            (self.root / "hosts.new").write_text("".join(lines))
            (self.root / "hosts.new").rename(self.root / "hosts")
            self.dns.send_signal(signal.SIGHUP)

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
        self.dns.kill()
