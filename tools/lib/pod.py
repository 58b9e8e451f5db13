"""Runs a pod's containers under runc, as its manifest has them."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

Manifest = dict[str, Any]
UNITS = {"Mi": 1 << 20, "Gi": 1 << 30}
# A volume with a limit is a tmpfs, so that it can be filled.
MAX_VOLUME_BYTES = 256 << 20
SERVING = b"\x08\x01"
SYSTEM_MOUNTS: list[Manifest] = [
    {"destination": "/proc", "type": "proc", "source": "proc"},
    {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
    {"destination": "/dev/shm", "type": "tmpfs", "source": "shm", "options": ["mode=1777"]},
]


def call(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))}: {done.stdout}{done.stderr}")
    return done.stdout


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


@dataclass
class Node:
    """What a pod gets from its cluster."""

    root: Path
    images: dict[str, Image]
    # By name: a Secret's or ConfigMap's values.
    settings: dict[str, dict[str, str]]
    bridge: str


class Pod:
    def __init__(self, node: Node, name: str, address: str, template: Manifest) -> None:
        self.node, self.name, self.address, self.template = node, name, address, template
        self.spec = template["spec"]
        (self.container,) = self.spec["containers"]
        self.dir = node.root / "pods" / name
        self.dir.mkdir(parents=True)
        self.log = self.dir / "log"
        self.link = address.replace(".", "-")
        self.runc: list[str | Path] = ["runc", "--root", node.root / "runc"]
        self.id = f"kiln-{node.root.name}-{name}".replace(" ", "")
        self.tmpfs: list[Path] = []
        self.volumes = {volume["name"]: self.make_volume(volume) for volume in self.spec["volumes"]}
        self.plug_in()
        for container in self.spec.get("initContainers", []):
            if self.launch(container).wait() != 0:
                raise RuntimeError(f"{name}: {self.log.read_text()}")
        self.process = self.launch(self.container)

    def plug_in(self) -> None:
        network = self.dir / "network"
        network.touch()
        call("unshare", f"--net={network}", "true")
        peer = f"type veth peer name eth0 netns {network}"
        call(*f"ip link add {self.link} up master {self.node.bridge} {peer}".split())
        for command in (
            f"address add {self.address}/16 dev eth0",
            "link set eth0 up",
            "link set lo up",
        ):
            call("nsenter", f"--net={network}", "ip", *command.split())

    def make_volume(self, volume: Manifest) -> Path:
        if "secret" in volume:
            return self.node.root / "secrets" / str(volume["secret"]["secretName"])
        if "hostPath" in volume:
            path = self.node.root / "host" / str(volume["hostPath"]["path"])[1:]
            if volume["hostPath"]["type"] == "DirectoryOrCreate":
                path.mkdir(0o755, parents=True, exist_ok=True)
            return path
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        path = self.node.root / "claims" / claim if claim else self.dir / volume["name"]
        path.mkdir(parents=True, exist_ok=True)
        if limit := volume.get("emptyDir", {}).get("sizeLimit"):
            size = min(bytes_of(limit), MAX_VOLUME_BYTES)
            call("mount", "-t", "tmpfs", "-o", f"size={size}", "none", path)
            self.tmpfs.append(path)
        os.chown(path, 0, self.spec["securityContext"]["fsGroup"])
        path.chmod(0o2775)
        return Path(path)

    def env_of(self, container: Manifest) -> dict[str, str]:
        env = {"PATH": "/usr/bin:/bin"} | self.node.images[container["image"]].env
        for source in container.get("envFrom", []):
            (reference,) = source.values()
            env |= self.node.settings[reference["name"]]
        # The only field that a manifest refers to is the pod's id.
        return env | {row["name"]: row.get("value", self.name) for row in container.get("env", [])}

    def mount_of(self, mount: Manifest, env: dict[str, str]) -> Manifest:
        path = self.volumes[mount["name"]]
        below = re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], mount.get("subPathExpr", ""))
        for part in Path(below).parts:
            (path := path / part).mkdir(exist_ok=True)
            path.chmod(path.parent.stat().st_mode)
        return bind(path, mount["mountPath"], mount.get("readOnly", False))

    def launch(self, container: Manifest) -> "subprocess.Popen[bytes]":
        image, env = self.node.images[container["image"]], self.env_of(container)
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
        with open(self.log, "ab") as log:
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def passes(self, probe_name: str) -> bool:
        probe = self.container[probe_name]
        address = f"{self.address}:{probe['grpc']['port']}"
        options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
        with grpc.insecure_channel(address, options) as channel:
            check = channel.unary_unary("/grpc.health.v1.Health/Check")
            try:
                return bool(check(b"", timeout=probe.get("timeoutSeconds", 1)) == SERVING)
            except grpc.RpcError:
                return False

    def execute(self, script: str) -> "subprocess.CompletedProcess[str]":
        command = [*self.runc, "exec", self.id, "sh", "-c", script]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    def signal(self, name: str) -> None:
        subprocess.run([*self.runc, "kill", self.id, name], capture_output=True)

    def pid(self) -> int:
        return int((self.dir / "pid").read_text())

    def remove(self) -> None:
        """Its address is then silent, as in a cluster."""
        while self.process.poll() is None:
            self.signal("KILL")
        call("ip", "link", "delete", self.link)
        call("umount", self.dir / "network", *self.tmpfs)
