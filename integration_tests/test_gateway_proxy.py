"""The trace and heap APIs through the gateway."""

import random
import re

import pytest
from gateway_harness import PATIENT
from harness import TIMEOUT, wait_for
from store_harness import fails_with
from trace_harness import ENTER, EXIT, XRAY, Event, as_imported, random_events, xray_log

EVENTS = random_events(random.Random(1), 3000)


def long_log(count):
    return xray_log(Event(10 * i, 1, 1, (ENTER, EXIT)[i % 2]) for i in range(count))


@pytest.fixture
def traces(farm):
    return [farm.add("trace"), farm.add("trace")]


def test_a_recording_goes_through_with_its_binary(w, farm, traces):
    gateway = farm.gateway()
    gateway.t.build("shop", f"clang -O2 -g -pthread {XRAY} shop.c till.c")
    run, _ = gateway.t.record("-- ./shop")
    assert gateway.t.calls(run)["descend"] == 200
    (holder,) = (trace for trace in traces if trace.t.json("list")["runs"])
    for query in "top", "events", "timeline", "summarize":
        assert gateway.t.json(query) == holder.t.json(query)
    address = re.search(r"(\w+) T descend", w.must("nm shop").stdout.decode())[1]
    done = w.must("kiln symbolize --binary shop", input=address.encode(), env=gateway.t.env)
    assert b"descend" in done.stdout
    gateway.t.must(f"rm {run['id']}")
    assert run["id"] in gateway.t.error(f"show {run['id']}")
    assert not w.daemon_pids("trace")


def test_a_binary_goes_to_whichever_replica_takes_the_recording(w, farm, traces):
    gateway = farm.gateway()
    gateway.t.build("shop", f"clang -O2 -g -pthread {XRAY} shop.c till.c")

    def both_have_runs():
        assert gateway.t.calls(gateway.t.record("-- ./shop")[0])["descend"] == 200
        return all(trace.t.json("list")["runs"] for trace in traces)

    wait_for(both_have_runs)


def test_a_heap_profile_goes_through(w, farm, h):
    heaps = [farm.add("heap"), farm.add("heap")]
    gateway = farm.gateway()
    profiles = [heap.h.profile(h.build("known.c")) for heap in heaps]
    assert gateway.h.ids() == [profiles[1].id, profiles[0].id]
    assert [gateway.h.top(profile.id) for profile in profiles] == profiles
    assert gateway.h.top("latest") == profiles[1]
    sent = gateway.h.profile(h.build("known.c"))
    assert sent.only.figures("planted_leak") == profiles[0].only.figures("planted_leak")
    assert sum(len(heap.h.ids()) for heap in heaps) == 3


def test_runs_of_all_replicas_are_listed_in_pages_and_found(farm, traces):
    ids = [traces[i % 3 == 0].t.take_bytes(xray_log(EVENTS[: 50 + i]))["id"] for i in range(7)]
    client = farm.gateway().client
    listed, token = [], ""
    while not listed or token:
        page = client.call("ListRuns", page_size=2, page_token=token)
        listed += [run.id for run in page.runs]
        token = page.next_page_token
    assert listed == ids[::-1]
    assert [client.call("GetRun", run_id=each).run.total_events for each in ids] == [*range(50, 57)]
    assert client.call("GetRun", run_id="latest").run.id == ids[-1]
    with fails_with("NOT_FOUND"):
        client.call("GetRun", run_id="0" * len(ids[0]))


def test_runs_on_two_disks_are_not_compared_and_each_replica_can_be_asked(farm, traces):
    ids = [trace.t.take_bytes(xray_log(EVENTS))["id"] for trace in traces]
    gateway = farm.gateway()
    assert "only replicas that share a bucket" in gateway.t.error(f"diff {ids[0]} {ids[1]}")
    for trace, own in zip(traces, ids):
        (run,) = gateway.site.json("trace/ListRuns", instance=trace.address)["runs"]
        assert run["id"] == own
        assert (
            run == gateway.site.json("trace/GetRun", run_id="latest", instance=trace.address)["run"]
        )


def test_what_an_absent_replica_holds_is_not_called_lost(w, farm, traces):
    ids = [trace.t.take_bytes(xray_log(EVENTS))["id"] for trace in traces]
    gateway = farm.gateway("--deadline 3s --resolve-interval 100ms")
    name = f"kiln-trace at {traces[1].address}"

    def check():
        page = gateway.client.call("ListRuns")
        assert [run.id for run in page.runs] == ids[:1] and name in page.warnings[0]
        assert name in w.must("kiln trace list", env=gateway.t.env).stderr.decode()
        with fails_with("UNAVAILABLE", f'no replica that answers has "{ids[1]}"; {name}'):
            gateway.client.call("GetRun", run_id=ids[1])

    gateway.wait_for("UP", *traces)
    with traces[1].stopped():
        check()
    gateway.wait_for("UP", *traces)
    traces[1].kill()
    gateway.wait_for("DOWN", traces[1])
    check()


def test_another_service_among_the_replicas_gets_no_calls(farm):
    trace, heap = farm.add("trace"), farm.add("heap")
    gateway = farm.gateway(f"{PATIENT} --trace-at {heap.url}", replicas=[trace])
    wait_for(lambda: "has no service" in gateway.log.read_text())
    for count in range(10, 20):
        run = gateway.t.take_bytes(xray_log(EVENTS[:count]))
        assert gateway.client.call("GetRun", run_id=run["id"]).run.total_events == count


def test_a_viewer_pages_through_a_run(farm, traces):
    gateway = farm.gateway()
    run = gateway.t.take_bytes(xray_log(EVENTS))
    assert gateway.t.events(run) == as_imported(EVENTS)
    fields = {"run_id": run["id"], "only_events": True, "page_size": 100, "limit": 250}
    pages = list(gateway.client.call("ReadRun", start_seq_no=1000, **fields))
    assert [len(page.events) for page in pages] == [100, 100, 50]
    assert [event.seq_no for page in pages for event in page.events] == [*range(1000, 1250)]


def test_a_viewer_that_stops_reading_holds_back_its_replica_and_nobody_else(farm):
    trace = farm.add("trace", "--stall-timeout-ms 600000")
    run = trace.t.take_bytes(long_log(1_000_000))
    gateway = farm.gateway(f"{PATIENT} --stall-timeout-ms 600000")
    small_window = [("grpc.http2.bdp_probe", 0)]
    stream = gateway.connect(small_window).call("ReadRun", run_id=run["id"])
    next(stream)
    with gateway.site.open(f"/api/v1/trace/ReadRun?run_id={run['id']}") as stalled:
        assert stalled.readline()
        pages = gateway.client.call("ReadRun", run_id=run["id"])
        assert sum(len(page.events) for page in pages) == 1_000_000
        # The two, and the question itself. Had the gateway buffered them, they would have ended.
        wait_for(lambda: gateway.overview().instances[0].server.active_call_count == 3)
        assert sum(len(page.events) for page in stream) == 1_000_000
    wait_for(lambda: gateway.overview().instances[0].server.active_call_count == 1)


def test_half_an_upload_is_never_stored(farm):
    trace = farm.add("trace")
    gateway = farm.gateway()
    stub, calls = gateway.client.trace, []

    def half():
        yield stub.ImportRequest(start={}, file={"name": "log"}, data=xray_log(EVENTS))
        wait_for(lambda: gateway.overview().instances[0].server.active_call_count == 2)
        calls[0].cancel()

    calls.append(stub.Import(half(), timeout=TIMEOUT))
    wait_for(lambda: trace.json("trace stats")["failed_import_count"] == 1)
    assert trace.t.json("list")["runs"] == []


def test_calls_go_round_a_dead_or_stopped_replica(w, farm, s3):
    traces = [farm.add("trace", "--s3 s3://farm/round", s3.env) for _ in range(2)]
    gateway = farm.gateway("--deadline 3s --resolve-interval 100ms")
    run = gateway.t.take_bytes(xray_log(EVENTS))
    for trace in traces:
        gateway.wait_for("UP", *traces)
        with trace.stopped():
            assert gateway.client.call("GetRun", run_id=run["id"]).run.id == run["id"]
        gateway.wait_for("UP", *traces)
        trace.kill()
        assert gateway.client.call("GetRun", run_id=run["id"]).run.id == run["id"]
        assert gateway.t.take_bytes(xray_log(EVENTS[:10]))["total_events"] == 10
        trace.start()


def test_with_no_replica_the_error_says_so(farm):
    trace = farm.add("trace")
    gateway = farm.gateway()
    assert "the gateway knows of no kiln-heap" in gateway.h.error("list")
    trace.kill()
    with fails_with("UNAVAILABLE", f"kiln-trace at {trace.address}"):
        gateway.client.call("GetRun", run_id="latest")


def test_the_gateway_shows_its_own_token_to_replicas(w, farm):
    tokens = w.write("tokens", "read-write inner-secret")
    farm.add("trace", f"--auth-tokens {tokens}")
    outer = w.write("outer", "read-only reader-secret", "read-write writer-secret")
    gateway = farm.gateway(f"{PATIENT} --auth-tokens {outer}", env={"KILN_TOKEN": "inner-secret"})
    (w / "log").write_bytes(xray_log(EVENTS))
    writer, reader = ({"KILN_TOKEN": f"{who}-secret"} for who in ("writer", "reader"))
    run_id = gateway.t.text("import log", env=writer).strip()
    assert run_id in gateway.t.text("list", env=reader)
    for arguments in "import log", f"rm {run_id}":
        assert "read-only" in gateway.t.error(arguments, env=reader)
    assert "token" in gateway.t.error("list")
    assert "refuses the gateway's token" in farm.gateway().t.error(f"show {run_id}")
