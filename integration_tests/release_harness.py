"""What the tests of the package, the images and the manifests share."""

import shutil
import subprocess

from gateway_harness import node_env
from harness import FULL, PROGRAMS, RUNFILES, install
from machine import require


def package(kind, directory, umask=0o022):
    """As tools/package does it. Gives the directory that has the result."""
    require("Debian 12")
    (prefix := directory / "prefix").mkdir(parents=True)
    for path in install(prefix).iterdir():
        if path.name not in PROGRAMS:
            path.unlink()
    for service in "gpu", "heap":
        source = RUNFILES / f"services/{service}/include"
        shutil.copytree(source, prefix / "include", dirs_exist_ok=True)
    command = ["/usr/bin/python3", "-B", RUNFILES / f"tools/packaging/{kind}.py", prefix, kind]
    env = node_env() | {"SOURCE_DATE_EPOCH": "1790000000", "PYTHONSAFEPATH": "1"}
    if not FULL:
        env["DPKG_DEB_COMPRESSOR_LEVEL"] = "0"
    # Python would else import from where the links of the runfiles lead.
    env["PYTHONPATH"] = str(RUNFILES / "tools/packaging")
    subprocess.run(command, cwd=directory, env=env, umask=umask, check=True)
    return directory / kind
