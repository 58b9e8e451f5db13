"""The statistics, as the command line, grpcio and grpcurl see them."""

import json
import re

import grpc
import pytest
from harness import TIMEOUT, Stub
from machine import installed

HIT_PHASES = """parse_args build_context hash_source hash_headers depgraph_check
    request_cache_lookup remote_wait cross_root_validate artifact_lookup write_output
    bookkeeping""".split()
MISS_PHASES = "compiler_exec include_scan hash_all artifact_store".split()


@pytest.fixture
def used(w):
    """One miss, two hits and an uncached run."""
    w.write("m.c", "#include <stdio.h>", "int main(void) { return 0; }")
    w.must("ar rc empty.a")
    for command in ["gcc -c m.c"] * 3 + ["ar t empty.a"]:
        w.must(f"kiln-cc {command}")
    return w


def test_the_phase_profile(used):
    stats = used.stats()
    profile = stats["phase_profile"]
    timed = [f"{name}_ns" for name in HIT_PHASES + MISS_PHASES + ["total_hit", "total_miss"]]
    assert sorted(profile) == sorted(timed + ["hit_count", "miss_count"])
    assert (profile["hit_count"], profile["miss_count"], stats["uncached_count"]) == (2, 1, 1)
    unused = [name for name in timed if profile[name] == 0]
    assert unused == ["remote_wait_ns", "cross_root_validate_ns"]
    assert sum(profile[f"{name}_ns"] for name in HIT_PHASES) <= profile["total_hit_ns"]
    assert sum(profile[f"{name}_ns"] for name in MISS_PHASES) <= profile["total_miss_ns"]
    stored = [path for path in (used.kiln_dir / "cache/v1").rglob("*") if path.is_file()]
    assert stats["size_bytes"] == sum(path.stat().st_size for path in stored)
    assert (stats["command_count"], stats["artifact_count"]) == (1, 1)


def test_a_slow_compile_shows_in_its_phase_and_in_the_time_saved(w):
    w.write("m.c", "int x;")
    w.script("cc", "sleep 0.5", 'exec gcc "$@"')
    for _ in range(3):
        w.must("kiln-cc ./cc -c m.c")
    stats = w.stats()
    profile = stats["phase_profile"]
    assert profile["compiler_exec_ns"] >= 0.5e9
    assert stats["time_saved_ns"] == 2 * profile["compiler_exec_ns"] - profile["total_hit_ns"]


def test_the_report_for_people(used):
    text = used.kiln("cache stats")
    for pattern in (
        r"Hits +2 +66\.7%",
        r"Misses +1",
        r"Uncached +1\n  no_source +1",
        r"Time saved +\d",
    ):
        assert re.search(pattern, text), text
    assert re.search(r"Size +[\d.]+ KiB", text)
    profile = used.stats()["phase_profile"]
    for phases in (HIT_PHASES, MISS_PHASES):
        dominant = max(phases, key=lambda name: profile[f"{name}_ns"])
        for name in phases:
            line = re.search(rf"^  {name} +[\d.]+ \w+ +[\d.]+%(.*)", text, re.MULTILINE)
            assert line[1] == ("  <- dominant" if name == dominant else "")


def test_zero_keeps_the_entries(used):
    assert json.loads(used.kiln("cache zero --json")) == {}
    used.kiln("down")
    stats = used.stats()
    assert not any(stats["phase_profile"].values())
    assert (stats["time_saved_ns"], stats["uncached_count"], stats["command_count"]) == (0, 0, 1)
    used.check("gcc -c m.c", "hit")


def test_clear_keeps_the_counters_and_the_outputs(used):
    size = used.stats()["size_bytes"]
    cleared = json.loads(used.kiln("cache clear --json"))
    assert cleared == {"removed_bytes": size, "removed_command_count": 1}
    assert used.stats()["size_bytes"] == 0 and (used / "m.o").exists()
    used.must("kiln-cc gcc -c m.c")
    assert used.counts() == {"hit": 2, "miss": 2, "no_source": 1}
    assert used.stats()["damaged_count"] == 0


def test_grpcio_reads_the_statistics(used):
    with grpc.insecure_channel(f"unix:{used.kiln_dir}/run/cache.sock") as channel:
        cache = Stub(channel, "protos/kiln/cache/v1/cache.binpb")
        profile = cache.GetStats(cache.GetStatsRequest(), timeout=TIMEOUT).phase_profile
    expected = used.stats()["phase_profile"]
    assert {name: getattr(profile, name) for name in expected} == expected
    assert profile.hit_count == 2


def test_grpcurl_reads_the_statistics_by_reflection(used):
    target = f"unix://{used.kiln_dir}/run/cache.sock"
    done = used.must(
        [installed("grpcurl"), "-plaintext", target, "kiln.cache.v1.CacheService/GetStats"]
    )
    assert json.loads(done.stdout)["phaseProfile"]["hitCount"] == "2"


@pytest.mark.parametrize("program", ["kiln", "kiln-cc", "kiln-cache", "kiln cache stats"])
def test_help_and_version(w, program):
    assert w.must(f"{program} --help").stdout.startswith(f"usage: {program} ".encode())
    assert re.fullmatch(
        rf"{program} \d+\.\d+\.\d+\n", w.must(f"{program} --version").stdout.decode()
    )
    assert not w.kiln_dir.exists()


@pytest.mark.parametrize(
    "command, message",
    [
        ("kiln", "usage: kiln COMMAND"),
        ("kiln cache", "no such command: cache"),
        ("kiln cache stat", "no such command: cache stat"),
        ("kiln cache stats --jsn", "unknown flag --jsn"),
        ("kiln down now", 'unexpected argument "now"'),
        ("kiln-cc", "usage: kiln-cc TOOL"),
        ("kiln-cc -c m.c", "usage: kiln-cc TOOL"),
    ],
)
def test_mistakes_on_the_command_line(w, command, message):
    done = w.run(command)
    assert (done.returncode, done.stdout) == (2, b"") and message in done.stderr.decode()


def test_a_report_that_cannot_be_written_fails(w):
    with open("/dev/full", "w") as full:
        done = w.run("kiln cache stats --json", stdout=full)
    assert done.returncode == 1 and b"No space left" in done.stderr
