"""A kiln-store for the length of a `with` block."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import Sequence


class Store:
    def __init__(
        self, directory: Path, flags: Sequence[str | Path] = (), env: dict[str, str] | None = None
    ) -> None:
        log = directory.with_suffix(".log")
        command: list[str | Path] = ["kiln-store", "--listen", "127.0.0.1:0", "--dir", directory]
        with open(log, "w") as file:
            self.process = subprocess.Popen(
                [*command, *flags], env=os.environ | (env or {}), stderr=file
            )
        while " serves " not in log.read_text():
            if self.process.poll() is not None:
                sys.exit(f"bench: {log.read_text()}")
            time.sleep(0.01)
        self.address = re.findall(r"listening on (\S+)", log.read_text())[0]

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(") ")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *unused: object) -> None:
        self.process.terminate()
        self.process.wait()
