"""The short form of `tools/bench farm`: the images under runc, by the manifests."""

import os
import subprocess

import pytest
from harness import FULL, RUNFILES, needs_root
from release_harness import package
from store_harness import installed
from trace_harness import needs

pytestmark = needs_root


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    installed("kubectl"), installed("weed"), needs("umoci")
    can_isolate = subprocess.run("unshare --net --mount --pid --fork true".split()).returncode == 0
    if not can_isolate or not os.access("/sys/fs/cgroup", os.W_OK):
        pytest.skip("runc cannot run here: it needs namespaces and control groups")
    return package("images", tmp_path_factory.mktemp("d")).parent


@pytest.mark.parametrize("part, check_count", [("small", 5), ("nodes", 2), ("faults", 9)])
def test_the_drill_passes(scratch, part, check_count):
    command = ["/usr/bin/python3", "-B", RUNFILES / "tools/benchmarks/farm.py", "--only", part]
    env = {
        "PATH": f"{os.environ['KILN_TEST_TOOLS']}:/usr/bin:/usr/sbin:/bin:/sbin",
        "PYTHONPATH": f"{RUNFILES}/tools/lib:{RUNFILES}/tools/benchmarks",
        "PYTHONSAFEPATH": "1",
    }
    command += ["--scratch", scratch, *["--short"] * (not FULL)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("  met  ")) == (0, check_count), (
        done.stdout + done.stderr
    )
