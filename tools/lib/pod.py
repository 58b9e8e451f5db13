"""A pod, as its manifest has it. containers.py and processes.py are the two ways to run one."""

import subprocess
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

import grpc

Manifest = dict[str, Any]
SERVING = b"\x08\x01"


def call(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))}: {done.stdout}{done.stderr}")
    return done.stdout


@dataclass
class Node:
    """What a pod gets from its cluster."""

    root: Path
    # By name: a Secret's or ConfigMap's values.
    settings: dict[str, dict[str, str]]


class Pod(ABC):
    def __init__(self, node: Node, name: str, address: str, template: Manifest) -> None:
        self.node, self.name, self.address, self.template = node, name, address, template
        self.spec = template["spec"]
        (self.container,) = self.spec["containers"]
        self.dir = node.root / "pods" / name
        self.dir.mkdir(parents=True)
        self.log = self.dir / "log"
        self.volumes = {volume["name"]: self.make_volume(volume) for volume in self.spec["volumes"]}
        self.process = self.start()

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
        return Path(path)

    def env_of(self, container: Manifest) -> dict[str, str]:
        """Without the image's."""
        env: dict[str, str] = {}
        for source in container.get("envFrom", []):
            (reference,) = source.values()
            env |= self.node.settings[reference["name"]]
        # The only field that a manifest refers to is the pod's id.
        return env | {row["name"]: row.get("value", self.name) for row in container.get("env", [])}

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

    def launch_logged(
        self, command: Sequence[str | Path], **options: Any
    ) -> "subprocess.Popen[bytes]":
        with open(self.log, "ab") as log:
            return subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
            )

    @abstractmethod
    def start(self) -> "subprocess.Popen[bytes]":
        ...

    @abstractmethod
    def execute(self, script: str) -> "subprocess.CompletedProcess[str]":
        ...

    @abstractmethod
    def signal(self, name: str) -> None:
        ...

    @abstractmethod
    def pid(self) -> int:
        ...

    @abstractmethod
    def daemon_pid(self) -> int:
        """Of its kiln-cache."""

    @abstractmethod
    def remove(self) -> None:
        ...
