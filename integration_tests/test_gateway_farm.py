"""The gateway finds replicas, adds up their statistics, and says which do not answer."""

import json
import random
import subprocess

import pytest
from build_harness import build, write_project
from gateway_harness import PATIENT, SERVICES
from gpu_harness import LAVAPIPE
from harness import needs_root, wait_for, with_cache
from machine import require
from seaweed import free_ports
from trace_harness import random_events, xray_log

MIB = 1 << 20


def compile_on(replica, name, times):
    replica.w.write(f"{name}.c", f"int {name};")
    for _ in range(times):
        replica.w.must(f"kiln-cc gcc -c {name}.c", env=replica.own)


def import_on(replica, count):
    return replica.t.take_bytes(xray_log(random_events(random.Random(count), count, faults=0)))


@with_cache
def test_two_replicas_of_each_service_are_added_up(w, farm):
    w.env |= LAVAPIPE
    caches, stores, traces, heaps, gpus = ([farm.add(s), farm.add(s)] for s in SERVICES)
    w.write("empty.c")  # a failure over "Not a directory" is not cached
    for i, scale in enumerate((1, 3)):
        compile_on(caches[i], f"name{i}", 1 + scale)
        w.run("kiln-cc ar t absent.a", env=caches[i].own)
        w.run("kiln-cc gcc -c empty.c -o empty.c/a.o", env=caches[i].own)
        stores[i].client.put(b"x" * 1000 * scale)
        import_on(traces[i], 100 * scale)
        heaps[i].h.profile("ls")
        w.must("kiln gpu put -", input=b"x" * MIB * scale, env=gpus[i].own)
    overview = farm.gateway().site.overview()
    totals = overview["totals"]
    assert [(row["service"], row["health"]) for row in overview["instances"]] == [
        (service, "HEALTH_UP") for service in SERVICES for _ in range(2)
    ]

    own = [cache.json("cache stats") for cache in caches]
    assert [row["stats"]["cache"] for row in overview["instances"][:2]] == own
    for name, total in overview["phase_profile"].items():
        assert total == sum(stats["phase_profile"][name] for stats in own), name
    assert (overview["phase_profile"]["hit_count"], overview["uncached_count"]) == (4, 2)
    # The mean of the two rates would be 0.467.
    assert overview["hit_rate"] == 0.5
    for name in "size_bytes", "max_size_bytes", "time_saved_ns":
        assert totals["cache"][name] == own[0][name] + own[1][name]
    assert totals["cache"]["version"] == own[0]["version"]
    assert [row["count"] for row in totals["cache"]["uncached"] if row["count"]] == [2, 2]

    assert (totals["store"]["written_bytes"], totals["store"]["blob_write_count"]) == (4000, 2)
    (writes,) = (row for row in totals["store"]["methods"] if row["path"].endswith("/Write"))
    assert writes["call_count"] == 2 == sum(bucket["count"] for bucket in writes["latency"])
    limits = [bucket["max_ns"] for bucket in writes["latency"]]
    assert len(limits) == len(set(limits))
    assert (totals["trace"]["run_count"], totals["trace"]["imported_event_count"]) == (2, 400)
    assert totals["heap"]["profile_count"] == 2
    assert (totals["gpu"]["blob_count"], totals["gpu"]["blob_bytes"]) == (2, 4 * MIB)
    peaks = [gpu.json("gpu stats")["peak_bytes"] for gpu in gpus]
    assert 0 < peaks[0] < peaks[1] == totals["gpu"]["peak_bytes"]
    assert [row["blobs"][0]["size_bytes"] for row in overview["instances"][-2:]] == [MIB, 3 * MIB]


def test_what_replicas_keep_in_one_bucket_counts_once(w, farm, s3):
    traces = [farm.add("trace", "--s3 s3://farm/kiln", s3.env) for _ in range(2)]
    runs = [import_on(traces[0], 100), import_on(traces[1], 300)]
    gateway = farm.gateway()
    wait_for(lambda: gateway.overview().totals.trace.run_count == 2)
    assert gateway.overview().totals.trace.imported_event_count == 400
    wait_for(lambda: all(len(trace.t.json("list")["runs"]) == 2 for trace in traces))
    assert gateway.overview().totals.trace.run_count == 2
    assert [run["id"] for run in gateway.t.json("list")["runs"]] == [runs[1]["id"], runs[0]["id"]]


def test_a_killed_and_a_stopped_replica_are_named_within_the_deadline(w, farm):
    well, killed, stopped = (farm.add("trace") for _ in range(3))
    for replica in well, killed, stopped:
        import_on(replica, 100)
    gateway = farm.gateway("--deadline 3s --resolve-interval 100ms")
    gateway.wait_for("UP", well, killed, stopped)
    killed.kill()
    with stopped.stopped():
        # A gateway that waited for the stopped one would never answer.
        overview = gateway.overview(timeout=30)
        rows = {row.address: row for row in overview.instances}
        assert overview.totals.trace.run_count == 1 == rows[well.address].stats.trace.run_count
        assert rows[stopped.address].error == "no answer within 3.0 s"
        assert not rows[killed.address].HasField("stats")
        # At first the cause may be the connection that broke.
        assert rows[killed.address].error

        def errors():
            return {row.address: row.error for row in gateway.overview(timeout=30).instances}

        wait_for(lambda: errors()[killed.address] == "Connection refused", "the lasting cause")
        healths = {well.address: "UP", killed.address: "DOWN", stopped.address: "SLOW"}
        assert gateway.site.healths() == healths
        lines = w.must("kiln status", env=gateway.t.env).stdout.decode().splitlines()
        assert {line.split()[1]: line.split()[2].upper() for line in lines[-3:]} == healths
        assert gateway.site.get("/readyz").status == 200
    killed.start()
    gateway.wait_for("UP", well, killed, stopped)
    assert gateway.overview().totals.trace.run_count == 3


def test_the_overview_comes_as_a_stream(farm):
    trace = farm.add("trace")
    gateway = farm.gateway()
    stream = gateway.stub.WatchOverview(gateway.stub.WatchOverviewRequest(interval_ms=1))
    assert next(stream).overview.totals.trace.run_count == 0
    import_on(trace, 100)
    wait_for(lambda: next(stream).overview.totals.trace.run_count == 1)
    stream.cancel()


def test_a_replica_counts_once_and_only_as_its_own_service(farm):
    trace = farm.add("trace")
    import_on(trace, 100)
    twice = f"--trace-at {trace.url},grpc://localhost:{trace.port} --heap-at {trace.url}"
    overview = farm.gateway(f"{PATIENT} {twice}").overview()
    assert [(row.service, row.error) for row in overview.instances] == [
        ("trace", ""),
        ("heap", "it is kiln-trace, and no kiln-heap"),
    ]
    assert overview.totals.trace.run_count == 1 and not overview.totals.HasField("heap")


@needs_root
def test_a_name_is_resolved_again_and_again(w, farm):
    require("mounts")
    (port,) = free_ports(1)
    first, second = (farm.add("trace", host=f"127.0.0.{i}", port=port) for i in (2, 3))
    hosts = w.write("hosts")
    w.write("nsswitch.conf", "hosts: files")
    mounts = "for f in hosts nsswitch.conf; do mount --bind $f /etc/$f; done; echo ready; exec cat"
    with w.start(["unshare", "-m", "sh", "-ec", mounts], stdin=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"ready\n"
        w.prefix = ["nsenter", "-m", "-t", str(holder.pid)]
        flags = f"{PATIENT} --resolve-interval 50ms --trace-at grpc://traces.test:{port}"
        gateway = farm.gateway(flags, replicas=[], env={"RESOLV_MULTI": "on"})
        w.prefix = []
    (instance,) = gateway.overview().instances
    assert (instance.address, instance.error[:23]) == (
        f"grpc://traces.test:{port}",
        "its name has no address",
    )
    assert "its name has no address" in gateway.t.error("list")
    for present in [first], [first, second], [second]:
        hosts.write_text("".join(f"{r.address.split(':')[0]} traces.test\n" for r in present))
        wait_for(lambda: gateway.site.healths() == {r.address: "UP" for r in present})


@with_cache
def test_machines_that_come_and_go_count_through_their_builds(w, farm):
    farm.add("trace")
    cache = farm.add("cache")
    gateway = farm.gateway()
    write_project(w)
    visits = [
        build(w, "make -B", f"--label host={host}", env=gateway.t.env).totals
        for host in ("ci-1", "ci-2", "ci-2")
    ]
    # This machine's cache is watched, so its build must not count twice.
    watched = build(w, "make -B", env=gateway.t.env | cache.own).totals
    overview = gateway.site.overview()
    visitors = overview["visitors"]
    assert (visitors["build_count"], visitors["machine_count"]) == (3, 2)
    assert visitors["time_saved_ns"] == sum(visit["time_saved_ns"] for visit in visits) > 0
    for name in "hit_count", "miss_count":
        assert visitors["phase_profile"][name] == sum(visit[name] for visit in visits) > 0
        assert overview["phase_profile"][name] == visitors["phase_profile"][name] + watched[name]
    status = json.loads(w.must("kiln status --json", env=gateway.t.env).stdout)
    assert status["visitors"] == visitors


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--trace-at ftp://a:1", "--trace-at"),
        ("--deadline 0", "--deadline"),
        ("--http 127.0.0.1:0 --http-url kiln.test", "--http-url"),
        ("--http nowhere", "--http"),
        ("--http 0.0.0.0:0", "--insecure"),
    ],
)
def test_wrong_flags_are_named(w, flags, words):
    done = w.run(f"kiln-gateway {flags}")
    assert done.returncode != 0 and words in done.stderr.decode()
