"""`kiln gpu` on a machine without a device."""

import json
import os

import pytest
from gpu_harness import NO_DRIVER
from harness import needs_root


def hide_loader(w):
    w.write("empty")
    library = os.path.realpath("/usr/lib/x86_64-linux-gnu/libvulkan.so.1")
    return ["unshare", "--mount", "sh", "-c", f'mount --bind empty {library} && exec "$@"', "-"]


@pytest.mark.parametrize("lacking", ["driver", "device", pytest.param("loader", marks=needs_root)])
def test_with_no_device_it_says_so_and_the_rest_works(w, lacking):
    w.env |= {"driver": NO_DRIVER, "device": {"KILN_GPU_DEVICE": "H100"}}.get(lacking, {})
    start = hide_loader(w) if lacking == "loader" else []
    assert "no Vulkan device" in w.must([*start, "kiln", "gpu", "info"]).stdout.decode()
    info = json.loads(w.kiln("gpu info --json"))
    assert not any(device["is_in_use"] for device in info["devices"])
    assert {"device": '"H100"'}.get(lacking, lacking) in info["problem"]
    assert json.loads(w.kiln("gpu stats --json"))["live_bytes"] == 0
    w.write("a.c", "int a;")
    for command, status in ("put a.c", 1), ("run --reserve 1M -- touch ran", 125), ("trace", 1):
        done = w.run(f"kiln gpu {command}")
        assert done.returncode == status and b"no Vulkan device" in done.stderr
    assert not (w / "ran").exists()
    w.cached("gcc -c a.c")
