"""What the machine under the tests has, and the only way for a test to be skipped.

A test may be skipped for lack of something that tools/lib/setup.sh cannot install, such as root or
a feature of the kernel. The lack is found by asking the system, never Kiln, so that a fault of
Kiln's cannot pass for one. tools/test counts any other skip as a failure.
"""

import ctypes
import functools
import os
import platform
import re
import shutil
import socket
import struct
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import pytest

# tools/lib/count_tests.py looks for these words.
LACKS = "this machine lacks"
TOOLS = Path(os.environ["KILN_TEST_TOOLS"])
SYS_BPF, BPF_MAP_CREATE, BPF_MAP_TYPE_ARRAY = 321, 0, 2


def succeeds(script: str) -> bool:
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        env = {"PATH": "/usr/bin:/usr/sbin"}
        done = subprocess.run(["sh", "-ec", script], cwd=directory, env=env, capture_output=True)
    assert done.returncode != 127, f"a program is not installed: {done.stderr!r}"
    return done.returncode == 0


def has_file_system(name: str) -> bool:
    if name in Path("/proc/filesystems").read_text().split():
        return has("mounts")
    return has("mounts") and any(Path("/lib/modules", platform.release()).rglob(f"{name}.ko*"))


def has_ipv6() -> bool:
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def has_uprobes() -> bool:
    if not (
        has("root") and has("x86-64") and Path("/sys/bus/event_source/devices/uprobe").exists()
    ):
        return False
    attributes = struct.pack("4I", BPF_MAP_TYPE_ARRAY, 4, 4, 1)
    fd = ctypes.CDLL(None).syscall(SYS_BPF, BPF_MAP_CREATE, attributes, len(attributes))
    if fd < 0:
        return False
    os.close(fd)
    return True


def version_in(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def rust_version() -> tuple[int, ...]:
    return version_in(subprocess.check_output([rust_bin() / "rustc", "--version"], text=True))


FEATURES: dict[str, Callable[[], bool]] = {
    "root": lambda: os.geteuid() == 0,
    "x86-64": lambda: platform.machine() == "x86_64",
    "AVX": lambda: "avx" in Path("/proc/cpuinfo").read_text(),
    "two cores": lambda: len(os.sched_getaffinity(0)) >= 2,
    "Debian 12": lambda: 'VERSION_ID="12"' in Path("/etc/os-release").read_text(),
    "Linux 6.6": lambda: version_in(platform.release()) >= (6, 6),
    "Rust 1.88": lambda: rust_version() >= (1, 88),
    "IPv6": has_ipv6,
    "mounts": lambda: succeeds("unshare --mount mount -t tmpfs none ."),
    "loop devices": lambda: has("mounts") and succeeds('test -w "$(losetup --find)"'),
    "host name namespaces": lambda: succeeds("unshare --uts true"),
    "network namespaces": lambda: succeeds("unshare --map-root-user --net true"),
    "pid namespaces": lambda: succeeds("unshare --pid --fork --mount-proc true"),
    "user namespaces": lambda: succeeds("unshare --map-root-user true"),
    "setuid programs in /tmp": lambda: not os.statvfs("/tmp").f_flag & os.ST_NOSUID
    and "NoNewPrivs:\t1" not in Path("/proc/self/status").read_text(),
    "a /tmp without reflinks": lambda: not succeeds("echo >a; cp --reflink=always a b"),
    "a /dev/shm apart from /tmp": lambda: os.stat("/dev/shm").st_dev != os.stat("/tmp").st_dev,
    "sampling by perf": lambda: succeeds("perf record -q -N --no-bpf-event -e cpu-clock true"),
    "uprobes": has_uprobes,
} | {
    name: functools.partial(has_file_system, name)
    for name in ("btrfs", "ext4", "overlay", "squashfs", "xfs")
}


@functools.cache
def has(feature: str) -> bool:
    return FEATURES[feature]()


def skip_for_lack_of(what: str) -> NoReturn:
    """For a test that has just asked the system itself."""
    pytest.skip(f"{LACKS} {what}")


def require(*features: str) -> None:
    for feature in features:
        if not has(feature):
            skip_for_lack_of(feature)


def requires(feature: str) -> pytest.MarkDecorator:
    return pytest.mark.skipif(not has(feature), reason=f"{LACKS} {feature}")


def installed(program: str) -> str:
    """The path of a program that setup.sh installs, from Debian or in the tools directory."""
    if (TOOLS / f"{program}.unavailable").exists():
        skip_for_lack_of(f"a source for {program}")
    path = shutil.which(program, path=f"{TOOLS}:/usr/bin")
    assert path, f"{program} is not installed; tools/test installs it"
    return path


def chromium() -> str:
    """setup.sh installs Debian's headless shell. Other systems have only the whole browser."""
    return shutil.which("chromium-headless-shell") or installed("chromium")


def rust_bin() -> Path:
    path = (TOOLS / "../rust/bin").resolve()
    assert path.is_dir(), "Rust is not installed; tools/test installs it"
    return path


def toolchain(name: str) -> Path:
    """The directory with the programs of a toolchain that is newer than Debian's."""
    if (TOOLS / "toolchains.unavailable").exists():
        skip_for_lack_of("a source for newer toolchains")
    path = (TOOLS / f"../toolchains/{name}/bin").resolve()
    assert path.is_dir(), f"the toolchain {name} is not installed; tools/test --full installs it"
    return path
