"""Whole builds, on two machines that have only their toolchains and a store in common."""

import os
import shutil
import subprocess

import pytest
from harness import FULL, NOBODY, RUNFILES, needs_root
from machine import require, rust_bin

pytestmark = needs_root


@pytest.fixture
def machines(w, other, start_store):
    require("overlay", "host name namespaces")
    (w.root / "namespace").mkdir()
    command = ["unshare", "--mount", "--uts", RUNFILES / "tools/lib/other_machine.sh"]
    command += [w.root / "namespace", rust_bin().parent]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        store = start_store(f"--allow-users {NOBODY}")
        for machine in (w, other):
            (machine.root / "home").mkdir()
            machine.env |= {
                "HOME": str(machine.root / "home"),
                "KILN_REMOTE": store.url,
                "KILN_REMAP": "1",
            }
            machine.env |= {
                "PATH": f"{rust_bin()}:{machine.env['PATH']}",
                "KILN_REMOTE_TIMEOUT_MS": "10000",
            }
        other.prefix = f"nsenter -t {holder.pid} -m -u -S {NOBODY} -G {NOBODY}".split()
        yield w, other
        other.kiln("down")
        other.prefix = []


def build_on_both(machines, source, commands, outputs):
    built = []
    for machine in machines:
        shutil.copytree(source, machine.dir, dirs_exist_ok=True)
        if machine.prefix:
            for path in (machine.root, *machine.root.rglob("*")):
                os.chown(path, NOBODY, NOBODY, follow_symlinks=False)
        for command in commands[:-1]:
            machine.must(command, env={"KILN_DISABLE": "1"})
        machine.must(commands[-1], timeout=900)
        assert machine.must("kiln down").stderr == b""
        paths = (path for pattern in outputs for path in machine.dir.glob(pattern))
        built.append({str(path.relative_to(machine.dir)): path.read_bytes() for path in paths})
    assert built[0].keys() == built[1].keys() and len(built[0]) >= 10
    assert [name for name in built[0] if built[0][name] != built[1][name]] == []
    first, second = (machine.stats() for machine in machines)
    assert first["remote_upload_count"] == first["phase_profile"]["miss_count"] > 0
    assert second["remote_hit_count"] >= 0.95 * first["remote_upload_count"], machines[1].why()[
        "causes"
    ]


def test_the_second_machine_is_another(machines):
    look = [
        "sh",
        "-c",
        "id -u; hostname; cksum </etc/ld.so.cache; ls /usr/bin | cksum; stat -c %d /usr/bin/gcc",
    ]
    first, second = (machine.must(look).stdout.splitlines() for machine in machines)
    assert len(first) == 5 and all(a != b for a, b in zip(first, second))


def test_googletest(machines):
    flags = "-DCMAKE_CXX_COMPILER_LAUNCHER=kiln-cc -DCMAKE_CXX_LINKER_LAUNCHER=kiln-cc"
    configure = f"cmake -GNinja -B build -DCMAKE_BUILD_TYPE=Debug -Dgtest_build_samples=ON {flags}"
    targets = "all" if FULL else "sample1_unittest sample2_unittest sample4_unittest"
    outputs = ["build/**/*.o", "build/**/*.a", "build/googletest/*_unittest"]
    build_on_both(
        machines, "/usr/src/googletest", [configure, f"ninja -C build {targets}"], outputs
    )
    assert b"PASSED" in machines[1].must("build/googletest/sample1_unittest").stdout


def test_cargo_workspace(machines):
    build = "env RUSTC_WRAPPER=kiln-cc CARGO_INCREMENTAL=0 cargo build"
    source = RUNFILES / "integration_tests/testdata/workspace"
    # Without a lock file, the first build would ask the compiler one more question.
    commands = ["cargo generate-lockfile", build]
    build_on_both(machines, source, commands, ["target/debug/app", "target/debug/deps/lib*.r*"])
    assert machines[1].must("target/debug/app a+ banana").stdout == b'{"matches":3}\n'

    first = machines[0]
    cold = first.counts()
    # Cargo repeats a question about the compiler.
    assert cold.keys() == {"miss", "hit"} and cold["miss"] > 30
    first.must("cargo clean")
    first.zero()
    first.must(build)
    assert first.counts() == {"hit": sum(cold.values())} and first.stats()["remote_hit_count"] == 0
    assert first.must("target/debug/app a+ banana").stdout == b'{"matches":3}\n'
