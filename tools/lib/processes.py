"""A cluster for where runc cannot run: the installed programs, with the manifests' arguments and
variables. Each pod has an address of loopback, and its mounts' paths lead to directories."""

import contextlib
import os
import random
import re
import shutil
import signal
import subprocess
from pathlib import Path

from cluster import Cluster
from pod import Manifest, Node, Pod, call


class ProcessPod(Pod):
    def __init__(
        self, node: Node, places: dict[str, Path], name: str, address: str, template: Manifest
    ) -> None:
        self.places = places
        super().__init__(node, name, address, template)

    def moved(self, text: str) -> str:
        mounts = {m["mountPath"]: self.volumes[m["name"]] for m in self.container["volumeMounts"]}
        places = mounts | self.places
        names = "|".join(sorted(places, key=len, reverse=True))
        text = re.sub(rf"(?<![\w/])({names})\b", lambda found: str(places[found[0]]), text)
        return text.replace("0.0.0.0", self.address)

    def start(self) -> "subprocess.Popen[bytes]":
        env = {"PATH": "/opt/kiln/bin", "KILN_DIR": "/var/lib/kiln"} | self.env_of(self.container)
        self.env = {name: self.moved(value) for name, value in env.items()}
        self.env |= {"NSS_WRAPPER_HOSTS": f"{self.node.root}/hosts", "GRPC_DNS_RESOLVER": "native"}
        self.cwd = self.moved(self.container.get("workingDir", "/"))
        command = self.container.get("command", [self.container["image"].partition(":")[0]])
        words = [self.moved(word) for word in command + self.container.get("args", [])]
        return self.launch_logged(words, env=self.env, cwd=self.cwd, start_new_session=True)

    def execute(self, script: str) -> "subprocess.CompletedProcess[str]":
        command = ["/bin/sh", "-c", self.moved(script)]
        return subprocess.run(
            command, env=self.env, cwd=self.cwd, input="", capture_output=True, text=True
        )

    def signal(self, name: str) -> None:
        if self.process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.Signals[f"SIG{name}"])

    def pid(self) -> int:
        return self.process.pid

    def daemon_pid(self) -> int:
        log = Path(self.env["KILN_DIR"], "run/cache.log").read_text()
        return int(re.findall(r"as process (\d+)", log)[-1])

    def remove(self) -> None:
        self.signal("KILL")
        self.process.wait()
        self.execute("kiln down")


class ProcessCluster(Cluster):
    aliases = " {name}.{namespace}.svc {name}"
    can_fill_disks = False

    def __init__(self, root: Path, prefix: Path) -> None:
        super().__init__(root, f"127.{random.randint(1, 254)}")
        self.places = {"/opt/kiln": root / "programs"}
        for part in "bin", "lib":
            shutil.copytree(prefix / part, root / "programs" / part)
        # They then look up names in our file. As a preload it would get into the compilers too.
        source, lookup = Path(__file__).with_name("one_lookup.c"), root / "programs/one_lookup.so"
        call("gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", lookup, source)
        for name in "kiln", "kiln-cache", "kiln-gateway":
            (path := root / "programs/bin" / name).chmod(0o755)
            # Each goes to the front.
            for library in "libnss_wrapper.so", str(lookup):
                call("patchelf", "--add-needed", library, path)

    def stand_in(self, name: str, shared: Path) -> None:
        self.places["/shared"] = shared

    def make_pod(self, name: str, address: str, template: Manifest) -> Pod:
        return ProcessPod(self.node, self.places, name, address, template)
