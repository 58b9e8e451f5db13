"""Kiln's own programs, built by Bazel from kiln-store and from its --disk_cache."""

import re
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from harness import Verdicts, run
from store_server import Store

ROOT = Path(__file__).parents[2]
RATIO_TARGET = 1.25


def clean_build(scratch: Path, flags: list[str]) -> tuple[float, str]:
    """Returns the seconds, and Bazel's line on how its actions were done."""
    bazel = ["pinned-bazel", f"--output_base={scratch}/out"]
    quiet = "--experimental_convenience_symlinks=ignore"
    run([*bazel, "clean", "--expunge", quiet], {}, ROOT)
    start = time.perf_counter()
    command = [*bazel, "build", "//:programs", quiet, *flags]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    run([*bazel, "shutdown"], {}, ROOT)
    if done.returncode != 0 or "WARNING: Remote Cache" in done.stderr:
        sys.exit(f"bench: {done.stderr}")
    return seconds, re.findall(r"\d+ processes: (.*)\.", done.stderr)[-1]


def secure_flags(scratch: Path) -> list[str | Path]:
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
    command += " -addext subjectAltName=IP:127.0.0.1 -out cert -keyout key"
    run(command.split(), {}, scratch)
    (scratch / "tokens").write_text("read-write bench\n")
    return [
        f"--tls-cert={scratch}/cert",
        f"--tls-key={scratch}/key",
        f"--auth-tokens={scratch}/tokens",
    ]


def bench_bazel(scratch: Path, verdicts: Verdicts) -> None:
    rounds = 3
    with ExitStack() as stack:
        plain = stack.enter_context(Store(scratch / "plain"))
        secure = stack.enter_context(Store(scratch / "secure", secure_flags(scratch)))
        ways = {
            "--disk_cache": [f"--disk_cache={scratch}/disk"],
            "plain": [f"--remote_cache=grpc://{plain.address}"],
            "compressed": [f"--remote_cache=grpc://{plain.address}", "--remote_cache_compression"],
            "TLS and token": [
                f"--remote_cache=grpcs://{secure.address}",
                f"--tls_certificate={scratch}/cert",
                "--remote_header=authorization=Bearer bench",
            ],
        }
        clean_build(scratch, ways["plain"] + ways["--disk_cache"])
        clean_build(scratch, ways["TLS and token"])
        samples = [{way: clean_build(scratch, ways[way]) for way in ways} for _ in range(rounds)]
    print(f"\nBazel after clean --expunge: {samples[0]['plain'][1]}")
    for way in ways:
        for how in (sample[way][1] for sample in samples):
            if not re.fullmatch(r"(\d+ (internal|(disk|remote) cache hit)(, )?)+", how):
                sys.exit(f"bench: {way}: not all hits: {how}")
        seconds = median(sample[way][0] for sample in samples)
        ratio = median(sample[way][0] / sample["--disk_cache"][0] for sample in samples)
        if way == "--disk_cache":
            print(f"         {way}: {seconds:.1f} s")
        else:
            text = f"{way}: {seconds:.1f} s, {ratio:.2f}x that (target: {RATIO_TARGET}x)"
            verdicts.add(ratio <= RATIO_TARGET, text)
