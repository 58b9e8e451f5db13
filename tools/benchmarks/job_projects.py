"""The projects of `tools/bench jobs`: their sources, and how a user builds each with a cache."""

import os
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

from debian_files import made_once, package_contents, untar, upstream_source
from harness import program

CORES = len(os.sched_getaffinity(0))


@dataclass
class Sources:
    directory: Path
    # What the job needs besides the system's programs.
    path: list[Path] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)


@dataclass
class Project:
    name: str
    # Takes the directory that keeps what is fetched.
    fetch: Callable[[Path], Sources]
    # The whole job in each way: shell commands for the checkout's top directory, which write to
    # `build` below it.
    bare: str
    kiln: str
    peer: str
    # Patterns in `build`. Each must match a file.
    outputs: list[str]
    # The patterns of its kiln.yaml, the command that builds it again, and a source to edit.
    steps: list[str]
    again: str
    edited: str
    steps_over_peer_target: float = 0
    peer_name: str = "ccache"
    warm_speedup_target: float = 1
    cold_overhead_target: float = 0.10
    # The sources are too many to copy for each job, and the job leaves them as they are.
    keeps_sources: bool = False
    # Installs what each user has a copy of into that directory. Returns the variables that lead
    # there, of which PATH goes before the machine's.
    install: Callable[[Path], dict[str, str]] = lambda unused: {}


def from_source_package(name: str) -> Callable[[Path], Sources]:
    return lambda kept: Sources(made_once(kept / name, lambda new: upstream_source(name, new)))


def fetch_linux(kept: Path) -> Sources:
    top = "linux-source-6.1"
    # A tenth of the tree is enough to configure all of it and to build the directories below.
    parts = [
        "Makefile",
        "Kbuild",
        "arch/x86",
        "include",
        "kernel",
        "lib",
        "scripts",
        "tools/include",
    ]
    members = [*(f"{top}/{part}" for part in parts), "*/Kconfig*"]

    def unpack(scratch: Path) -> Path:
        archive = package_contents([top], scratch) / f"usr/src/{top}.tar.xz"
        return untar(archive, scratch / "source", members)

    programs = ["bc", "bison", "flex"]
    root = made_once(kept / "-".join(programs), lambda new: package_contents(programs, new))
    env = {
        "BISON_PKGDATADIR": f"{root}/usr/share/bison",
        "KBUILD_BUILD_HOST": "bench",
        "KBUILD_BUILD_TIMESTAMP": "Thu Jan  1 00:00:00 UTC 2026",
        "KBUILD_BUILD_USER": "bench",
        "KBUILD_BUILD_VERSION": "1",
    }
    return Sources(made_once(kept / top, unpack), [root / "usr/bin"], env)


def find_workspace(unused: Path) -> Sources:
    return Sources(
        Path(__file__).parents[2] / "integration_tests/testdata/workspace",
        [Path(program("cargo")).resolve().parent],
        {"CARGO_INCREMENTAL": "0"},
    )


def install_rust(place: Path) -> dict[str, str]:
    """Lays out a toolchain as rustup does, with the variables that it gives to cargo."""
    installed = Path(program("cargo")).resolve().parents[1]
    toolchain = place / "rustup/toolchains/stable"
    parts = ["bin/cargo", "bin/rustc", "lib/librustc_driver*", "lib/libLLVM*", "lib/rustlib"]
    for path in (path for part in parts for path in installed.glob(part)):
        copy = toolchain / path.relative_to(installed)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir():
            shutil.copytree(path, copy)
        else:
            shutil.copy2(path, copy)
    crates = shutil.copytree("/usr/share/cargo/registry", place / "cargo/registry/src/debian")
    return {
        "CARGO_HOME": f"{place}/cargo",
        "CARGO_OPTIONS": f"--config source.debian.directory='{crates}'",
        "LD_LIBRARY_PATH": f"{toolchain}/lib",
        "PATH": f"{toolchain}/bin",
        "RUSTUP_HOME": f"{place}/rustup",
    }


def autotools(variables: str) -> str:
    return f"mkdir build && cd build && {variables} ../libiberty/configure && make -j{CORES}"


def cmake(flags: str) -> str:
    return f"cmake -GNinja -B build -DCMAKE_BUILD_TYPE=Debug {flags} && ninja -C build -j{CORES}"


def meson(variables: str) -> str:
    return f"{variables} meson setup build -Dtests=false && ninja -C build -j{CORES}"


def kbuild(variables: str) -> str:
    make = f"make O=build -j{CORES} {variables}"
    return f"{make} tinyconfig && {make} kernel/locking/ lib/math/"


def cargo(variables: str) -> str:
    return f"{variables} cargo build $CARGO_OPTIONS --target-dir build -j{CORES}"


PROJECTS = [
    Project(
        "libiberty",
        from_source_package("libiberty"),
        bare=autotools("CC=gcc"),
        kiln=autotools("CC='kiln-cc gcc' AR='kiln-cc ar' RANLIB='kiln-cc ranlib'"),
        peer=autotools("CC='ccache gcc'"),
        outputs=["*.o", "libiberty.a", "config.h"],
        steps=["*/configure *", "make *"],
        again="make -C build",
        edited="libiberty/concat.c",
        steps_over_peer_target=10,
        warm_speedup_target=2,
    ),
    Project(
        "googletest",
        lambda unused: Sources(Path("/usr/src/googletest")),
        bare=cmake(""),
        # CMake gives its probes to no launcher. ccache could not hit on them, and loses nothing.
        kiln=f"kiln build --quiet -- sh -c {shlex.quote(cmake(''))}",
        peer=cmake("-DCMAKE_C_COMPILER_LAUNCHER=ccache -DCMAKE_CXX_COMPILER_LAUNCHER=ccache"),
        outputs=["google*/**/*.o", "lib/*.a"],
        steps=["cmake -GNinja *", "ninja -C *"],
        again="ninja -C build",
        edited="googletest/src/gtest_main.cc",
    ),
    Project(
        "pkgconf",
        from_source_package("pkgconf"),
        # Meson uses a ccache that it finds on PATH, unless CC is set.
        bare=meson("CC=cc"),
        kiln=meson("CC='kiln-cc cc' AR='kiln-cc ar'"),
        peer=meson(""),
        outputs=["*.p/*.o", "libpkgconf.so.*", "pkgconf", "libpkgconf/config.h"],
        steps=["meson setup *", "ninja -C *"],
        again="ninja -C build",
        edited="libpkgconf/cache.c",
    ),
    Project(
        "linux",
        fetch_linux,
        bare=kbuild(""),
        kiln=kbuild(
            "CC='kiln-cc gcc' HOSTCC='kiln-cc gcc' LD='kiln-cc ld' AR='kiln-cc ar'"
            " OBJCOPY='kiln-cc objcopy'"
        ),
        peer=kbuild("CC='ccache gcc' HOSTCC='ccache gcc'"),
        outputs=[
            "**/*.o",
            "**/*.a",
            ".config",
            "include/generated/*.h",
            "scripts/basic/fixdep",
            "scripts/kconfig/conf",
            "scripts/mod/modpost",
        ],
        steps=["make O=build *"],
        again="make O=build kernel/locking/ lib/math/",
        edited="lib/math/gcd.c",
        keeps_sources=True,
    ),
    Project(
        "cargo",
        find_workspace,
        bare=cargo(""),
        kiln=cargo("RUSTC_WRAPPER=kiln-cc"),
        peer=cargo("RUSTC_WRAPPER=sccache"),
        outputs=["debug/app", "debug/deps/lib*"],
        steps=["cargo build *"],
        again=cargo(""),
        edited="app/src/main.rs",
        peer_name="sccache",
        cold_overhead_target=0.05,
        install=install_rust,
    ),
]
