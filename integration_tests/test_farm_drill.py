"""The short form of `tools/bench farm`: the images under runc, by the manifests."""

import os
import subprocess

import containers
import pytest
from harness import FULL, RUNFILES
from machine import installed, skip_for_lack_of
from release_harness import package


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    installed("kubectl"), installed("weed")
    return package("images", tmp_path_factory.mktemp("d")).parent


@pytest.mark.parametrize(
    "flags, check_count",
    [("small", 5), ("small --no-runc", 5), ("nodes", 2), ("faults", 9)]
    + [("faults --no-runc", 9)] * FULL,
)
def test_the_drill_passes(scratch, flags, check_count):
    if flags == "nodes" and not containers.can_run():
        skip_for_lack_of("the namespaces and control groups that runc needs")
    command = [
        "/usr/bin/python3",
        "-B",
        RUNFILES / "tools/benchmarks/farm.py",
        "--only",
        *flags.split(),
    ]
    env = {
        "PATH": f"{scratch}/prefix/bin:{os.environ['KILN_TEST_TOOLS']}:/usr/bin:/usr/sbin",
        "PYTHONPATH": f"{RUNFILES}/tools/lib:{RUNFILES}/tools/benchmarks",
        "PYTHONSAFEPATH": "1",
        # Other tests share the cores.
        "KILN_REMOTE_TIMEOUT_MS": "10000",
    }
    command += ["--scratch", scratch, *["--short"] * (not FULL)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("  met  ")) == (0, check_count), (
        done.stdout + done.stderr
    )
