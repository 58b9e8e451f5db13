"""An S3 server on loopback, for the tests and the benchmarks."""

import contextlib
import json
import socket
import subprocess
import time
from pathlib import Path
from typing import Optional

KEY_ID, SECRET = "kiln-test", "kiln/test+secret"
READER_KEY_ID = "kiln-reader"
START_TIMEOUT_SECONDS = 120
CLAIMS: list[socket.socket] = []


def free_ports(count: int) -> list[int]:
    """They stay free across a restart: they lie below those that the kernel hands out, and this
    process claims each by an abstract socket, so that no test beside it takes the same."""
    found: list[int] = []
    start = 12000 + time.monotonic_ns() % 18000
    for port in range(start, 32000):
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            claim = socket.socket(socket.AF_UNIX)
            claim.bind(f"\0kiln-test-port-{port}")
            CLAIMS.append(claim)
            found.append(port)
        if len(found) == count:
            break
    return found


class Seaweed:
    def __init__(self, program: str, directory: Path, host: str = "127.0.0.1") -> None:
        self.program = program
        self.host = host
        self.directory = directory
        self.ports = free_ports(8)
        self.endpoint = f"http://{host}:{self.ports[0]}"
        self.env = {
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": self.endpoint,
        }
        self.process: Optional[subprocess.Popen[bytes]] = None
        identity = {
            "name": "test",
            "credentials": [{"accessKey": KEY_ID, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        reader = {
            "name": "reader",
            "credentials": [{"accessKey": READER_KEY_ID, "secretKey": SECRET}],
            "actions": ["Read", "List"],
        }
        (directory / "identities.json").write_text(json.dumps({"identities": [identity, reader]}))

    def start(self, bucket: str) -> None:
        self.launch()
        self.make_bucket(bucket)

    def launch(self) -> None:
        servers = ("s3", "master", "volume", "filer")
        names = [f"{server}.port{kind}" for server in servers for kind in ("", ".grpc")]
        flags = [f"-{name}={port}" for name, port in zip(names, self.ports)]
        flags += f"""-dir=. -ip={self.host} -ip.bind={self.host} -master.telemetry=false
            -master.peers=none -master.volumeSizeLimitMB=256 -volume.max=64 -volume.minFreeSpace=0
            -volume.preStopSeconds=0 -filer -filer.localSocket=f.sock -s3 -s3.port.iceberg=0
            -s3.localSocket=s.sock -s3.config=identities.json""".split()
        with open(self.directory / "log", "ab") as log:
            command = [self.program, "-logtostderr", "server", *flags]
            self.process = subprocess.Popen(
                command, cwd=self.directory, env={"HOME": "."}, stdout=log, stderr=log
            )

    def make_bucket(self, bucket: str) -> None:
        """Returns once it takes writes."""
        assert self.process
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        written = 0
        while written < 3:
            if time.monotonic() > deadline or self.process.poll() is not None:
                raise RuntimeError((self.directory / "log").read_text()[-4000:])
            if self.request("PUT", bucket)[0] in (200, 409):
                written += self.request("PUT", f"{bucket}/ready", b"ready")[0] == 200
            time.sleep(0.1)

    def kill(self) -> None:
        """SIGTERM would take it half a minute."""
        if self.process:
            self.process.kill()
            self.process.wait()

    def request(self, method: str, path: str, body: bytes = b"") -> tuple[int, bytes]:
        """`path` may end in a query, in canonical form. The status is 0 if nobody answers."""
        command = ["curl", "-s", "--noproxy", "*", "-m", "30", "-w", "%{http_code}", "-X", method]
        command += ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", f"{KEY_ID}:{SECRET}"]
        command += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", f"{self.endpoint}/{path}"]
        if body:
            command += ["-H", "Content-Type: application/octet-stream", "--data-binary", "@-"]
        output = subprocess.run(command, input=body, capture_output=True, check=False).stdout
        return int(output[-3:]), output[:-3]
