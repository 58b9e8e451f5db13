"""A second machine's first build, from kiln-store over S3 and from sccache over the same server."""

import json
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median, median_low

from harness import Verdicts, program, run, sccache_hits, sccache_in
from seaweed import Seaweed
from store_server import Store

ROOT = Path(__file__).parents[2]
NOBODY = "65534"
SPEEDUP_TARGET = 2
HIT_SHARE_TARGET = 0.95


@dataclass
class Project:
    name: str
    source: Path
    configure: str
    clean: str
    build: str
    outputs: list[str]


PROJECTS = [
    Project(
        "googletest",
        Path("/usr/src/googletest"),
        "cmake -GNinja -B build -DCMAKE_BUILD_TYPE=Debug -Dgtest_build_samples=ON"
        " -DCMAKE_CXX_COMPILER_LAUNCHER={0} -DCMAKE_CXX_LINKER_LAUNCHER={0}",
        "ninja -C build clean",
        "ninja -C build",
        ["build/**/*.o", "build/**/*.a", "build/googletest/*_unittest"],
    ),
    Project(
        "cargo",
        ROOT / "integration_tests/testdata/workspace",
        "true",
        "cargo clean",
        "env RUSTC_WRAPPER={0} CARGO_INCREMENTAL=0 cargo build",
        ["target/debug/app", "target/debug/deps/lib*.r*"],
    ),
]


class Checkout:
    """`prefix` leads to its machine."""

    def __init__(self, project: Project, home: Path, launcher: str, prefix: list[str]) -> None:
        self.project, self.launcher, self.prefix = project, program(launcher), prefix
        self.directory = shutil.copytree(project.source, home / "checkout")
        self.env = {"HOME": str(home), "KILN_DIR": f"{home}/kiln", "KILN_REMAP": "1"}
        # Real paths, which are all that the second machine's user can reach.
        own = [str(Path(program(name)).resolve().parent) for name in ("cargo", "kiln")]
        self.env["PATH"] = ":".join([*own, "/usr/bin", "/bin"])
        if prefix:
            run(["chown", "-R", f"{NOBODY}:{NOBODY}", home], {})
        self.run(project.configure, {"KILN_DISABLE": "1"})

    def run(self, command: str, env: dict[str, str] | None = None) -> str:
        words = command.format(self.launcher).split()
        return run([*self.prefix, "env", "-C", self.directory, *words], self.env | (env or {}))

    def time_clean_build(self) -> float:
        self.run(self.project.clean)
        start = time.perf_counter()
        self.run(self.project.build)
        return time.perf_counter() - start

    def outputs(self) -> dict[Path, bytes]:
        paths = (path for pattern in self.project.outputs for path in self.directory.glob(pattern))
        return {path.relative_to(self.directory): path.read_bytes() for path in paths}


def enter_other_machine(stack: ExitStack, scratch: Path, tools: Path) -> list[str]:
    """Returns the command that leads there. Its user can reach the directory `tools`."""
    if os.geteuid() != 0:
        print("\nNot run as root, so the second machine has only its own HOME, checkout and Kiln")
        return []
    (scratch / "namespace").mkdir()
    command: list[str | Path] = ["unshare", "--mount", "--uts", ROOT / "tools/lib/other_machine.sh"]
    command += [scratch / "namespace", tools]
    holder = stack.enter_context(
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    )
    assert holder.stdout and holder.stdout.readline() == b"ready\n"
    return ["nsenter", "-t", str(holder.pid), "-m", "-u", "-S", NOBODY, "-G", NOBODY]


def print_costs(title: str, count: int, cpu_seconds: float, checkout: Checkout) -> None:
    stats = json.loads(checkout.run("kiln store stats --json"))
    calls = sum(method["call_count"] for method in stats["methods"])
    print(
        f"  {title} costs the store {calls / count:.1f} calls,"
        f" {stats['s3_request_count'] / count:.1f} requests to S3,"
        f" {(stats['read_bytes'] + stats['written_bytes']) / count / 1e6:.1f} MB"
        f" and {1000 * cpu_seconds / count:.0f} ms of a core"
    )


def time_kiln(
    checkout: Checkout, s3: Seaweed, scratch: Path, compression: str = "", show: str = ""
) -> tuple[float, int, int]:
    """With a new daemon and a new replica, so all comes from S3. Also gives hits and misses.
    With `show`, it prints what each command cost the store."""
    shutil.rmtree(checkout.env["KILN_DIR"], ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=scratch) as tier:
        flags = ["--s3", "s3://bench/kiln", "--allow-users", NOBODY]
        with Store(Path(tier, "replica"), flags, s3.env) as store:
            checkout.env["KILN_REMOTE"] = f"grpc://{store.address}"
            checkout.env["KILN_REMOTE_COMPRESSION"] = compression
            idle_seconds = store.cpu_seconds()
            seconds = checkout.time_clean_build()
            stats = json.loads(checkout.run("kiln cache stats --json"))
            checkout.run("kiln down")
            if show:
                count = stats["remote_hit_count"] + stats["phase_profile"]["miss_count"]
                print_costs(show, count, store.cpu_seconds() - idle_seconds, checkout)
    return seconds, stats["remote_hit_count"], stats["phase_profile"]["miss_count"]


def time_sccache(checkout: Checkout) -> tuple[float, int]:
    stop = [checkout.launcher, "--stop-server"]
    subprocess.run(stop, env=os.environ | checkout.env, capture_output=True)
    seconds = checkout.time_clean_build()
    hits = sccache_hits(checkout.env | {"PATH": os.environ["PATH"]})
    run(stop, checkout.env)
    return seconds, hits


def bench_project(
    project: Project, s3: Seaweed, prefix: list[str], scratch: Path, verdicts: Verdicts
) -> None:
    first = Checkout(project, scratch / f"{project.name}-first", "kiln-cc", [])
    second = Checkout(project, scratch / f"{project.name}-second", "kiln-cc", prefix)
    third = Checkout(project, scratch / f"{project.name}-third", "kiln-cc", prefix)
    third.env["KILN_REMOTE_READ_ONLY"] = "1"
    # sccache shares nothing between paths, so both of its builds have one.
    peer = Checkout(project, scratch / f"{project.name}-peer", "sccache", [])
    peer.env |= s3.env | sccache_in(scratch).env | {"SCCACHE_ENDPOINT": s3.endpoint}
    peer.env |= {
        "SCCACHE_BUCKET": "bench",
        "SCCACHE_REGION": "us-east-1",
        "SCCACHE_S3_KEY_PREFIX": "peer",
    }
    print(f"\n{project.name}, with zstd")
    total = time_kiln(first, s3, scratch, "1", show="a miss")[2]
    # The first machine at another path expands sources, and publishes those proofs.
    proving = time_kiln(second, s3, scratch)[0]
    time_kiln(third, s3, scratch, "1", show="a hit")
    time_sccache(peer)
    samples = [
        (time_kiln(third, s3, scratch), time_sccache(peer), time_kiln(third, s3, scratch, "1"))
        for _ in range(7)
    ]
    ours, theirs = median(s[0][0] for s in samples), median(s[1][0] for s in samples)
    compressed = median(s[2][0] for s in samples)
    hits = min(sample[0][1] for sample in samples)
    peer_hits = median_low(sample[1][1] for sample in samples)
    print(f"\n{project.name} on another machine, {total} commands")
    print(f"  {'Kiln':15}{ours:10.2f} s, {hits} remote hits")
    print(f"  {'Kiln with zstd':15}{compressed:10.2f} s, {theirs / compressed:.1f}x faster")
    print(f"  {'Kiln, proving':15}{proving:10.2f} s, {theirs / proving:.1f}x faster (one run)")
    print(f"  {'sccache':15}{theirs:10.2f} s, {peer_hits} hits")
    if peer_hits == 0:
        raise SystemExit("bench: sccache never hit")
    is_same = first.outputs() == second.outputs() == third.outputs() != {}
    text = f"{hits / total:.0%} hits (target: {HIT_SHARE_TARGET:.0%}); outputs"
    verdicts.add(
        hits / total >= HIT_SHARE_TARGET and is_same,
        f"{text} {'identical' if is_same else 'DIFFER'}",
    )
    text = f"{theirs / ours:.1f}x faster than sccache (target: {SPEEDUP_TARGET}x)"
    verdicts.add(theirs / ours >= SPEEDUP_TARGET, text)


def bench_machines(scratch: Path, verdicts: Verdicts) -> None:
    scratch.parent.chmod(0o755)
    (scratch / "s3").mkdir()
    with ExitStack() as stack:
        s3 = Seaweed(program("weed"), scratch / "s3")
        stack.callback(s3.kill)
        s3.start("bench")
        prefix = enter_other_machine(stack, scratch, Path(program("cargo")).resolve().parents[1])
        for project in PROJECTS:
            bench_project(project, s3, prefix, scratch, verdicts)
