"""A cluster whose pods are the images under runc, with their limits on memory.

It needs root, and lives in namespaces of its own, so that nothing can reach it or outlast it.
"""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from cluster import NAME_TTL_SECONDS, Cluster
from pod import Manifest, Node, Pod, call

UNITS = {"Mi": 1 << 20, "Gi": 1 << 30}
# A volume with a limit is a tmpfs, so that it can be filled.
MAX_VOLUME_BYTES = 256 << 20
SYSTEM_MOUNTS: list[Manifest] = [
    {"destination": "/proc", "type": "proc", "source": "proc"},
    {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
    {"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": ["mode=1777"]},
]

MARK = "IS_IN_OWN_NAMESPACES"
UNSHARE = "unshare --net --mount --pid --fork --kill-child --mount-proc".split()
RESOLVER = "nameserver {}\nsearch kiln.svc.cluster.local cluster.local\noptions ndots:5\n"


def can_run() -> bool:
    can_isolate = subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0
    return can_isolate and os.geteuid() == 0 and os.access("/sys/fs/cgroup", os.W_OK)


def isolate() -> None:
    """Starts this program anew."""
    if MARK not in os.environ:
        os.execvpe(UNSHARE[0], UNSHARE + sys.orig_argv, os.environ | {MARK: "1"})


def bytes_of(quantity: str) -> int:
    return int(quantity[:-2]) * UNITS[quantity[-2:]]


def bind(source: Path, destination: str, is_read_only: bool = True) -> Manifest:
    options = ["rbind", "ro" if is_read_only else "rw"]
    return {"destination": destination, "type": "bind", "source": str(source), "options": options}


def default_seccomp() -> Manifest:
    """CRI-O's profile, for a container on x86-64 that has no capabilities."""
    profile = json.loads(Path("/usr/share/containers/seccomp.json").read_text())
    rules = [
        {key: rule[key] for key in ("names", "action", "args", "errnoRet") if rule.get(key)}
        for rule in profile["syscalls"]
        if not rule["includes"].get("caps") and "amd64" in rule["includes"].get("arches", ["amd64"])
    ]
    return {key: profile[key] for key in ("defaultAction", "defaultErrnoRet")} | {"syscalls": rules}


@dataclass
class Image:
    root: Path
    entrypoint: list[str]
    env: dict[str, str]
    mounts: list[Manifest]


class ContainerPod(Pod):
    def __init__(
        self, node: Node, images: dict[str, Image], name: str, address: str, template: Manifest
    ) -> None:
        self.images = images
        self.link = address.replace(".", "-")
        self.runc: list[str | Path] = ["runc", "--root", node.root / "runc"]
        self.id = f"kiln-{node.root.name}-{name}".replace(" ", "")
        self.tmpfs: list[Path] = []
        super().__init__(node, name, address, template)

    def start(self) -> "subprocess.Popen[bytes]":
        self.plug_in()
        for container in self.spec.get("initContainers", []):
            if self.launch(container).wait() != 0:
                raise RuntimeError(f"{self.name}: {self.log.read_text()}")
        return self.launch(self.container)

    def plug_in(self) -> None:
        network = self.dir / "network"
        network.touch()
        call("unshare", f"--net={network}", "true")
        peer = f"type veth peer name eth0 netns {network}"
        call(*f"ip link add {self.link} up master pods {peer}".split())
        for command in (
            f"address add {self.address}/16 dev eth0",
            "link set eth0 up",
            "link set lo up",
        ):
            call("nsenter", f"--net={network}", "ip", *command.split())

    def make_volume(self, volume: Manifest) -> Path:
        path = super().make_volume(volume)
        if "emptyDir" not in volume and "persistentVolumeClaim" not in volume:
            return path
        if limit := volume.get("emptyDir", {}).get("sizeLimit"):
            size = min(bytes_of(limit), MAX_VOLUME_BYTES)
            call("mount", "-t", "tmpfs", "-o", f"size={size}", "none", path)
            self.tmpfs.append(path)
        os.chown(path, 0, self.spec["securityContext"]["fsGroup"])
        path.chmod(0o2775)
        return path

    def mount_of(self, mount: Manifest, env: dict[str, str]) -> Manifest:
        path = self.volumes[mount["name"]]
        below = re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], mount.get("subPathExpr", ""))
        for part in Path(below).parts:
            (path := path / part).mkdir(exist_ok=True)
            path.chmod(path.parent.stat().st_mode)
        return bind(path, mount["mountPath"], mount.get("readOnly", False))

    def launch(self, container: Manifest) -> "subprocess.Popen[bytes]":
        image = self.images[container["image"]]
        env = {"PATH": "/usr/bin:/bin"} | image.env | self.env_of(container)
        security = self.spec["securityContext"] | container["securityContext"]
        mounts = [self.mount_of(mount, env) for mount in container["volumeMounts"]]
        mounts.sort(key=lambda mount: str(mount["destination"]))
        namespaces = [{"type": kind} for kind in ("pid", "ipc", "uts", "mount")]
        config = {
            "ociVersion": "1.0.2",
            "hostname": self.name,
            "root": {"path": str(image.root), "readonly": security["readOnlyRootFilesystem"]},
            "mounts": SYSTEM_MOUNTS + image.mounts + mounts,
            "process": {
                "args": container.get("command", image.entrypoint) + container.get("args", []),
                "env": [f"{name}={value}" for name, value in env.items()],
                "cwd": container.get("workingDir", "/"),
                "user": {"uid": security["runAsUser"], "gid": security["runAsGroup"]},
                "capabilities": {},
                "noNewPrivileges": not security["allowPrivilegeEscalation"],
            },
            "linux": {
                "namespaces": namespaces + [{"type": "network", "path": f"{self.dir}/network"}],
                "resources": {
                    "memory": {"limit": bytes_of(container["resources"]["limits"]["memory"])}
                },
                "seccomp": default_seccomp(),
            },
        }
        (self.dir / "config.json").write_text(json.dumps(config))
        command = [*self.runc, "run", "--bundle", self.dir, "--pid-file", self.dir / "pid", self.id]
        return self.launch_logged(command)

    def execute(self, script: str) -> "subprocess.CompletedProcess[str]":
        command = [*self.runc, "exec", self.id, "sh", "-c", script]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def signal(self, name: str) -> None:
        subprocess.run([*self.runc, "kill", self.id, name], capture_output=True)

    def pid(self) -> int:
        return int((self.dir / "pid").read_text())

    def daemon_pid(self) -> int:
        children = Path(f"/proc/{self.pid()}/task/{self.pid()}/children").read_text().split()
        return next(
            int(p) for p in children if Path(f"/proc/{p}/comm").read_text() == "kiln-cache\n"
        )

    def remove(self) -> None:
        """Its address is then silent, as in a cluster."""
        while self.process.poll() is None:
            self.signal("KILL")
        call("ip", "link", "delete", self.link)
        call("umount", self.dir / "network", *self.tmpfs)


class ContainerCluster(Cluster):
    def __init__(self, root: Path, archives: Path) -> None:
        super().__init__(root, "10.77")
        self.images: dict[str, Image] = {}
        for command in "link set lo up", "link add pods up type bridge":
            call("ip", *command.split())
        # It would otherwise follow the least of its pods' hardware addresses.
        call(*"ip link set pods address 02:00:00:00:00:01".split())
        call(*f"ip address add {self.host}/16 dev pods".split())
        (root / "resolv.conf").write_text(RESOLVER.format(self.host))
        self.resolver = bind(root / "resolv.conf", "/etc/resolv.conf")
        flags = f"""--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --local=/#/
            --addn-hosts={root}/hosts --listen-address={self.host} --local-ttl={NAME_TTL_SECONDS}"""
        self.dns = subprocess.Popen(["/usr/sbin/dnsmasq", *flags.split()], stderr=subprocess.PIPE)
        log = self.dns.stderr
        assert log
        # Until then, SIGHUP would end it.
        next(line for line in log if b"/hosts" in line)
        threading.Thread(target=list, args=[log], daemon=True).start()
        for archive in archives.glob("*.tar"):
            self.load(archive)

    def load(self, archive: Path) -> None:
        layout, bundle = (self.root / kind / archive.stem for kind in ("layouts", "bundles"))
        layout.mkdir(parents=True)
        call("tar", "-xf", archive, "-C", layout)
        (tag,) = call("umoci", "list", "--layout", layout).split()
        call("umoci", "unpack", "--image", f"{layout}:{tag}", bundle)
        process = json.loads((bundle / "config.json").read_text())["process"]
        env = dict(row.split("=", 1) for row in process["env"])
        image = Image(bundle / "rootfs", process["args"], env, [self.resolver])
        self.images[f"{archive.stem}:{tag}"] = image

    def stand_in(self, name: str, shared: Path) -> None:
        root = self.root / "bundles" / "stand-in"
        root.mkdir()
        for link in "bin", "lib", "lib64":
            (root / link).symlink_to(f"usr/{link}")
        mounts = [bind(Path(path), path) for path in ("/usr", "/etc/alternatives")]
        self.images[name] = Image(root, [], {}, [*mounts, self.resolver, bind(shared, "/shared")])

    def make_pod(self, name: str, address: str, template: Manifest) -> Pod:
        return ContainerPod(self.node, self.images, name, address, template)

    def publish_names(self, text: str) -> None:
        super().publish_names(text)
        self.dns.send_signal(signal.SIGHUP)

    def close(self) -> None:
        super().close()
        self.dns.kill()
