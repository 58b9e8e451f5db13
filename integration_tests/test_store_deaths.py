"""Builds go on while a replica of kiln-store, or its bucket, dies."""

import random
import threading

import pytest
from harness import FULL, PATIENT_REMOTE, wait_for
from store_harness import name


SOURCES = 40 if FULL else 16


def prepare_build(machine, url):
    machine.env |= {"KILN_REMOTE": url}
    for i in range(SOURCES):
        machine.write(f"{i}.c", f'char table{i}[{3_000_000 if i % 4 else 100}] = "{i}";')
    machine.write("Makefile", "all: " + " ".join(f"{i}.o" for i in range(SOURCES)))


def build_while(machine, harm, chance):
    """Does the harm once some outputs are there, and returns them all."""
    for path in machine.dir.glob("*.o"):
        path.unlink()
    enough = chance.randrange(1, SOURCES // 2)

    def strike():
        wait_for(lambda: len(list(machine.dir.glob("*.o"))) >= enough)
        harm()

    striker = threading.Thread(target=strike)
    striker.start()
    machine.must(["make", "-j4", "CC=kiln-cc gcc"])
    striker.join()
    return [(machine / f"{i}.o").read_bytes() for i in range(SOURCES)]


@pytest.mark.parametrize("seed", range(4 if FULL else 1))
@pytest.mark.parametrize("victim", ["replica", "s3"])
def test_a_death_in_mid_build_fails_no_build(w, other, s3, bucket, start_proxy, victim, seed):
    chance = random.Random(seed)
    replicas = [bucket.replica("--s3-retry-secs 1") for _ in range(2)]
    balancer = start_proxy(*(replica.port for replica in replicas))
    for machine in (w, other):
        prepare_build(machine, f"grpc://127.0.0.1:{balancer.port}")
    w.must("make -j2 CC=gcc")
    expected = [(w / f"{i}.o").read_bytes() for i in range(SOURCES)]

    def in_use():
        return next(replica for replica in replicas if replica.port == balancer.ports[0])

    for machine in (w, other):
        harm = s3.kill if victim == "s3" else lambda: in_use().kill()
        assert build_while(machine, harm, chance) == expected
        if victim == "s3":
            s3.start("farm")
        for replica in replicas:
            if replica.process.poll() is not None:
                replica.start()
        wait_for(lambda: b"entries not uploaded" not in machine.run("kiln cache flush").stderr)

    fresh = bucket.replica()
    present = [data for data in expected if not fresh.client.missing(data)]
    assert len(present) >= SOURCES // 2
    assert all(fresh.client.read(name(data)) == data for data in present)
    other.kiln("cache clear"), other.zero()
    other.env |= {"KILN_REMOTE": fresh.url} | PATIENT_REMOTE
    assert build_while(other, lambda: None, chance) == expected
    assert other.stats()["remote_hit_count"] >= SOURCES // 2
