"""kiln-trace as a server: pages, limits, retention, tokens, and replicas over one bucket."""

import base64
import contextlib
import gzip
import json
import random
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from harness import TIMEOUT, wait_for
from store_harness import fails_with, secure_flags
from trace_harness import (
    CHROME,
    SOURCES,
    XRAY,
    Client,
    Server,
    Tracer,
    as_imported,
    random_events,
    xray_log,
)

EVENTS = random_events(random.Random(3), 20000)
LOG = xray_log(EVENTS)


@pytest.fixture
def start(w):
    with contextlib.ExitStack() as stack:

        def start(*arguments, **options):
            server = Server(w, *arguments, **options)
            stack.callback(server.stop)
            return server

        yield start


def send(server, content=LOG, **start):
    return server.client.send({"start": start, "file": {"name": "a"}, "data": content})


def ids(server, **fields):
    return [run.id for run in server.client.call("ListRuns", **fields).runs]


def test_a_run_comes_in_any_pieces_and_goes_out_in_pages(start):
    client = start().client
    pieces = [{"data": LOG[at : at + 9973]} for at in range(0, len(LOG), 9973)]
    run = client.send({"file": {"name": "a"}}, {}, *pieces, {"finish": True})
    pages = list(client.call("ReadRun", run_id=run.id, page_size=3000))
    assert max(len(page.events) for page in pages) == 3000
    whole = type(pages[0]).FromString(b"".join(page.SerializeToString() for page in pages))
    assert whole.run == run
    assert [
        (e.t_ns, e.thread_id, whole.functions[e.function_index].symbol, e.kind - 1)
        for e in whole.events
    ] == as_imported(EVENTS)
    (rest,) = client.call("ReadRun", run_id="latest", start_seq_no=12345, limit=7, only_events=True)
    assert rest.events[:] == whole.events[12345:12352]


def test_a_file_is_read_in_place_only_for_a_local_client_that_knows_it(w, start):
    server = start()
    (w / "log").write_bytes(LOG)
    status = (w / "log").stat()
    local = {"path": bytes(w / "log"), "device": status.st_dev, "inode": status.st_ino}

    def events(client, ctime_ns):
        file = {"file": {"local": local | {"ctime_ns": ctime_ns}}}
        return client.send(file, {"data": LOG[:32]}).total_events

    with grpc.insecure_channel(f"unix:{server.dir}/run/trace.sock") as channel:
        near = Client(channel)
        file = {"file": {"local": local | {"ctime_ns": status.st_ctime_ns}}}
        assert near.send(file).total_events == len(EVENTS)
        assert events(near, status.st_ctime_ns + 1) == 0
    assert events(server.client, status.st_ctime_ns) == 0


def test_answers_that_outgrow_a_message_are_whole(start):
    server, count = start(), 30000
    events = [{"ph": "X", "ts": i, "dur": 1, "tid": i, "name": f"{i:0200}"} for i in range(count)]
    run = server.t.take_bytes(json.dumps(events).encode())
    assert sum(len(page.functions) for page in server.client.call("Top", run_id=run["id"])) == count
    top = server.t.json("top")
    assert (top["threads"], len(top["functions"])) == (list(range(count)), count)


def test_runs_are_listed_in_pages_and_by_label_and_removed(start):
    server = start()
    labels = [[{"key": "n", "value": str(i % 2)}] * (i > 0) for i in range(7)]
    made = [send(server, b"[]", labels=own).id for own in labels][::-1]
    listed, token = [], ""
    for _ in range(3):
        page = server.client.call("ListRuns", page_size=3, page_token=token)
        listed, token = listed + [run.id for run in page.runs], page.next_page_token
    assert (listed, token) == (made, "")
    assert ids(server, labels=[{"key": "n"}]) == made[:6]
    assert [run["id"] for run in server.t.json("list --label n=1 --limit 2")["runs"]] == made[1:4:2]
    assert server.t.text(f"rm {made[1]} latest") == ""
    assert [line.split()[0] for line in server.t.text("list").splitlines()[1:]] == made[2:]
    assert f'there is no run "{made[1]}"' in server.t.error(f"rm {made[1]}")
    assert "Label     n=0" in server.t.text("show")
    assert len(list(server.dir.glob("trace/v1/runs/objects/*/*"))) == 3 * 5
    assert "Runs      5 " in server.t.text("stats")


def test_the_oldest_runs_make_room_and_old_ones_expire(start):
    size = send(start()).size_bytes
    small, brief = start(f"--max-runs-size {size * 5 // 2}"), start("--max-run-age-secs 1")
    made = [send(small).id for _ in range(4)]
    send(brief)
    wait_for(lambda: ids(small) == made[:1:-1] and not ids(brief), "the runs to expire")
    assert small.client.call("GetStats").expired_run_count == 2
    with fails_with("RESOURCE_EXHAUSTED", "--max-runs-size"):
        send(small, xray_log(random_events(random.Random(4), 80000)))


def test_a_great_many_runs_are_not_counted_anew_for_each_question(start):
    server, log = start(), xray_log(EVENTS[:4])
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: send(server, log), range(1100)))

    def totals():
        stats = server.client.call("GetStats")
        return stats.run_count, stats.run_bytes

    def are_right():
        return totals() == (len(runs), sum(run.size_bytes for run in runs))

    wait_for(are_right, "the sweep")
    # Removing one starts no sweep, though one may still be due.
    while are_right():
        assert len(runs) > 1001
        server.client.call("DeleteRun", run_id=runs.pop().id)
        time.sleep(0.5)
    runs.append(send(server, log))
    wait_for(are_right, "the next sweep")


def test_limits_and_wrong_requests(start):
    server = start("--max-import-size 1M --default-max-events 100")
    assert (send(server).total_events, send(server, max_events=300).total_events) == (100, 300)
    with fails_with("RESOURCE_EXHAUSTED", "--max-import-size"):
        send(server, gzip.compress(b"[" + b" " * 2**21))
    assert "--max-import-size" in server.t.refusal(LOG + LOG[32:] * 30)
    for words, requests in {
        "must follow a `file`": [{"data": LOG}],
        "has no file": [{"finish": True}],
        "up to 64 labels": [{"start": {"labels": [{"key": "k"}] * 65}}],
    }.items():
        with fails_with("INVALID_ARGUMENT", words):
            server.client.send(*requests)
    with fails_with("NOT_FOUND", "no run"):
        server.client.call("GetRun", run_id="../../cache")
    assert len(ids(server)) == 2


def test_a_killed_server_keeps_what_it_acknowledged_and_nothing_else(start):
    server, may_end = start(), threading.Event()
    run = send(server)

    def requests():
        yield server.client.trace.ImportRequest(file={"name": "a"}, data=LOG)
        server.client.call("GetStats")
        server.kill()
        may_end.wait()

    with fails_with("UNAVAILABLE"):
        list(server.client.trace.Import(requests()))
    may_end.set()
    server.start()
    assert ids(server) == [run.id]
    assert server.t.events({"id": run.id}) == as_imported(EVENTS)


def test_a_damaged_run_is_named_and_hides_no_other(start):
    server = start()
    runs = {part: send(server).id for part in ("summaries", "tables", "events")}
    server.stop()
    for part, id in runs.items():
        path = server.dir / "trace/v1/runs/objects" / part / id
        content = bytearray(path.read_bytes())
        content[40] ^= 1
        path.write_bytes(content)
    server.start()
    whole = send(server).id
    for part, id in runs.items():
        done = server.t.run(f"events {id}")
        # The first to read a damaged summary removes it, and that can be the server's own sweep.
        was_swept = part == "summaries" and f'there is no run "{id}"' in done.stderr.decode()
        assert done.returncode == 1 and (was_swept or f"run {id}" in done.stderr.decode())
    assert ids(server)[0] == whole


def test_a_run_in_the_first_format_opens(start, w):
    stored = json.loads((SOURCES / "format-1.json").read_text())
    for key, content in stored["objects"].items():
        path = w.root / "old/trace/v1/runs/objects" / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(base64.b64decode(content))
    t = start(dir=w.root / "old").t
    for query, answer in stored["answers"].items():
        assert t.text(query) == answer


def test_many_imports_and_queries_at_once(start):
    server = start("--max-imports 2")

    def work(cap):
        id = send(server, max_events=cap).id
        return sum(len(page.events) for page in server.client.call("ReadRun", run_id=id))

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(work, range(5000, 5012))) == list(range(5000, 5012))


def test_an_import_from_a_silent_pipe_sends_heartbeats(start, w):
    """Any message restarts the server's --stall-timeout-ms, so the pipe may be silent for long."""
    server, heartbeats = start(), threading.Semaphore(0)

    def watch(requests):
        for request in requests:
            if request.ByteSize() == 0:
                heartbeats.release()
            yield request

    handler = grpc.stream_stream_rpc_method_handler(
        lambda requests, _: server.client.trace.Import(watch(requests)),
        server.client.trace.ImportRequest.FromString,
        lambda response: response.SerializeToString(),
    )
    service = grpc.method_handlers_generic_handler(
        "kiln.trace.v1.TraceService", {"Import": handler}
    )
    relay = grpc.server(ThreadPoolExecutor(1), [service])
    env = {"KILN_GATEWAY": f"grpc://127.0.0.1:{relay.add_insecure_port('127.0.0.1:0')}"}
    relay.start()
    process = w.start("kiln trace import -", env=env, stdin=subprocess.PIPE)
    try:
        assert heartbeats.acquire(timeout=TIMEOUT) and heartbeats.acquire(timeout=TIMEOUT)
        id, stderr = process.communicate(CHROME.encode(), timeout=TIMEOUT)
    finally:
        process.kill()
        relay.stop(0).wait()
    assert process.returncode == 0, stderr
    assert len(server.t.events({"id": id.decode().strip()})) == 6


def test_over_tls_a_reader_reads_and_only_a_writer_imports(start, w):
    flags, authority = secure_flags(w)
    env = {"KILN_GATEWAY": f"grpcs://{start(flags).address}", "KILN_TLS_CA": authority.certificate}
    reader, writer = (Tracer(w, **env, KILN_TOKEN=f"{who}-secret") for who in ("reader", "writer"))
    run = writer.take_bytes(LOG)
    assert reader.rows(run) == writer.rows(run)
    assert "read-only" in reader.refusal(LOG) and "read-only" in reader.error("rm latest")
    assert "token" in Tracer(w, **env).error("list")
    command = "kiln symbolize --binary /bin/true 0x2000"
    assert w.must(command, env=writer.env).stdout == w.must(command, env=reader.env).stdout


def test_replicas_over_one_bucket_serve_each_others_runs_and_binaries(start, w, s3):
    one, two = (start("--s3 s3://farm/kiln --s3-retry-secs 1", s3.env) for _ in range(2))
    one.t.build("shop", f"clang -O2 -g -pthread {XRAY} shop.c till.c")
    run, _ = one.t.record("-- ./shop")
    assert two.t.json("list")["runs"] == [run]
    for query in "top", "events", "timeline":
        assert two.t.json(query) == one.t.json(query)
    later, _ = two.t.record("-- ./shop")
    assert two.t.json("stats")["uploaded_file_count"] == 0
    rows = one.t.json(f"diff {run['id']} {later['id']}")["functions"]
    assert len(rows) == 7 and all(row["calls"] == row["base_calls"] for row in rows)
    two.t.must(f"rm {run['id']}")
    assert "there is no run" in one.t.error(f"top {run['id']}")
    assert ids(one) == [later["id"]]
    # Nothing is acknowledged that the bucket does not have.
    s3.kill()
    assert "kiln trace import: " in one.t.refusal(LOG)
