"""What the package and the images are made from."""

import os
import subprocess
from pathlib import Path

SOURCES = Path(__file__).absolute().parents[2]
FILES = SOURCES / "tools/packaging/files"
SERVICES = ["gateway", "store", "trace", "heap", "gpu"]
SUMMARY = "compile cache, build reports, traces and allocation profiles"
# Every file and every image has this time.
EPOCH = int(os.environ.get("SOURCE_DATE_EPOCH", 0))


def output_of(*command: str | Path, cwd: Path | None = None) -> str:
    env = {"PATH": "/usr/bin:/usr/sbin:/bin", "LC_ALL": "C.UTF-8", "SOURCE_DATE_EPOCH": str(EPOCH)}
    return subprocess.check_output(command, cwd=cwd, env=env, text=True)


def version_of(prefix: Path) -> str:
    return output_of(prefix / "bin/kiln", "--version").split()[1]


def notices() -> dict[str, bytes]:
    """Of Kiln, and of what is compiled into it; by the paths that they are to have."""
    static = "musl", "libxxhash-dev", "uthash-dev", "spirv-tools", "libiberty-dev"
    bundled = Path(os.environ["NODE_PATH"])
    files = {f"licences/{name}": Path("/usr/share/doc", name, "copyright") for name in static}
    files |= {f"licences/{name}": bundled / name / "LICENSE" for name in ("three", "uplot")}
    files["copyright"] = FILES / "copyright"
    return {f"usr/share/doc/kiln/{name}": path.read_bytes() for name, path in files.items()}
