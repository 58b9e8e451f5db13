"""The gateway over HTTP: JSON, events, downloads, metrics, and who may ask."""

import contextlib
import http.client
import json
import random
import re
import shlex
import ssl
import subprocess
import sys
import time
from urllib.parse import urlencode

import pytest
from build_harness import build, write_project
from gateway_harness import (
    NASTY,
    PATIENT,
    SERVICES,
    Site,
    api_path,
    channel_with,
    error_of,
    trusting,
)
from harness import RUNFILES, TIMEOUT, needs_root, skipping_clock, wait_for, with_cache
from machine import installed, require
from store_harness import Authority, fails_with, secure_flags
from trace_harness import Client, random_events, xray_log

LOG = xray_log(random_events(random.Random(1), 3000))
OVERVIEW = "/api/v1/gateway/GetOverview"


@pytest.fixture
def gateway(farm):
    farm.add("trace")
    farm.add("heap")
    return farm.gateway()


def events_of(response):
    """Server-sent events, each as its name and its data."""
    fields = {}
    for line in response:
        if line == b"\n":
            yield fields.get("event", "message"), json.loads(fields["data"])
            fields = {}
        else:
            fields.update([line.decode().rstrip("\n").split(": ", 1)])


def test_the_read_methods_give_the_command_lines_json(gateway, h):
    run = gateway.t.take_bytes(LOG, "--label team=a")
    other = gateway.t.take_bytes(LOG, "--label team=b")
    site = gateway.site
    assert site.json("trace/GetRun", run_id=run["id"]) == {"run": run}
    assert site.json("trace/ListRuns")["runs"] == [other, run]
    assert site.json("trace/ListRuns", labels="team=a")["runs"] == [run]
    top = site.json("trace/Top", run_id="latest", order="calls", limit=3)
    assert top == gateway.t.json("top latest --sort calls --limit 3")
    pages = site.pages("trace/ReadRun", run_id=run["id"], thread_ids=[100, 102], only_events=True)
    events = [event for page in pages for event in page["events"]]
    every = gateway.t.json(f"events {run['id']}")["events"]
    assert len(pages) > 1 and events == [event for event in every if event["thread_id"] != 101]
    profile = gateway.h.profile(h.build("known.c"))
    view = {"view.measure": "MEASURE_PEAK", "view.pid": profile.only["pid"], "limit": 1}
    pages = site.pages("heap/Top", profile_id=profile.id, **view)
    (process,) = (process for page in pages for process in page["processes"])
    assert [stack["frames"][0]["function"] for stack in process["stacks"]] == ["spike"]


def test_a_bad_request_is_told_why(gateway):
    """request_test.cc has the other faults of a query."""
    for method, fields, expected in (
        ("trace/GetRun", {"run_id": "latest"}, (404, "NOT_FOUND", "no run")),
        ("trace/Top", {"limit": "-1"}, (400, "INVALID_ARGUMENT", '"-1" is no value for limit')),
        ("trace/Top", {b"\xff": "1"}, (400, "INVALID_ARGUMENT", "has no field")),
        ("trace/Top", {"run_id": b"\xff"}, (404, "NOT_FOUND", "")),
        ("trace/ListRuns", {"page_token": b"\xff"}, (400, "INVALID_ARGUMENT", "")),
        ("trace/DeleteRun", {"run_id": "1"}, (404, "NOT_FOUND", "no method that only reads")),
        ("heap/Collect", {}, (404, "NOT_FOUND", "no method that only reads")),
        ("gpu/GetBlob", {}, (404, "NOT_FOUND", "no method that only reads")),
        ("gpu/GetInfo", {}, (503, "UNAVAILABLE", "knows of no kiln-gpu")),
        ("trace/GetStats", {"instance": "127.0.0.1:1"}, (503, "UNAVAILABLE", "no such kiln-trace")),
    ):
        status, name, message = error_of(gateway.site.get(api_path(method) + urlencode(fields)))
        assert (status, name) == expected[:2] and expected[2] in message, (method, fields)


@pytest.mark.parametrize("name", ["gateway", "trace", "symbols", "heap", "gpu", "cache", "store"])
def test_the_reference_has_every_method_route_and_field(gateway, name):
    (path,) = RUNFILES.glob(f"protos/kiln/*/v1/{name}.proto")
    proto = re.sub("//.*", "", path.read_text())
    service = re.search(r"package (.*);", proto)[1] + "." + re.search(r"service (\w+)", proto)[1]
    section = (RUNFILES / "docs/api.md").read_text().split(f"### {service}\n")[1].split("\n##")[0]
    rows = [
        [re.findall(r"`(.*?)`", cell) for cell in row.split("|")[1:]]
        for row in re.findall(r"^\| `.*", section, re.M)
    ]
    listed = {method: row for row in rows for method in row[0]}
    assert sorted(listed) == sorted(re.findall(r"rpc (\w+)", proto))
    for method, row in listed.items():
        reply = gateway.site.ask(f"{name}/{method}", nonsense=1)
        assert (reply.status == 400) == (row[1] == [f"{name}/{method}"]), method
        if reply.status == 400:
            body = re.search(rf"message {method}Request {{(.*?)}}", proto, re.S)[1]
            assert row[2] == re.findall(r"(\w+) = \d+;", body), method


def test_streams_come_as_events(gateway):
    accept = {"Accept": "text/event-stream"}
    with gateway.site.open(api_path("gateway/WatchOverview", interval_ms=1), **accept) as response:
        assert response.headers["Content-Type"] == "text/event-stream"
        counts = (
            data["overview"]["totals"]["trace"]["run_count"] for _, data in events_of(response)
        )
        assert next(counts) == 0
        gateway.t.take_bytes(LOG)
        wait_for(lambda: next(counts) == 1)
    with gateway.site.open(api_path("trace/Top", run_id="latest"), **accept) as response:
        assert list(events_of(response)) == [("message", gateway.t.json("top")), ("end", {})]


def test_a_pause_between_events_is_no_stall(w, farm):
    farm.add("trace")
    clock = skipping_clock(w, skips_pause=600)
    site = farm.gateway(f"{PATIENT} --stall-timeout-ms 300000", env=clock).site
    path = api_path("gateway/WatchOverview", interval_ms=600_000)
    with site.open(path, Accept="text/event-stream") as response:
        events = events_of(response)
        assert [next(events)[0] for _ in range(2)] == ["message"] * 2


def test_a_stream_that_breaks_says_so_and_a_download_is_not_whole(farm):
    trace = farm.add("trace")
    trace.t.take_bytes(xray_log(random_events(random.Random(1), 600_000)))
    site = farm.gateway().site
    with site.open(api_path("trace/ReadRun", run_id="latest")) as lines:
        with site.open(api_path("trace/Export", run_id="latest", format="chrome")) as download:
            trace.kill()
            with pytest.raises(http.client.IncompleteRead):
                download.read()
        assert json.loads(lines.read().splitlines()[-1])["error"]["status"] == "UNAVAILABLE"


def test_every_export_is_a_download(gateway, h):
    ids = {"run_id": gateway.t.take_bytes(LOG)["id"]}
    ids["profile_id"] = gateway.h.profile(h.build("known.c")).id
    both = {"pprof": "pb.gz", "folded": "folded"}
    for service, field, endings in (
        ("trace", "run_id", both | {"chrome": "json", "speedscope": "speedscope.json"}),
        ("heap", "profile_id", both | {"svg": "svg", "kiln": "kiln-heap"}),
    ):
        for name, ending in endings.items():
            reply = gateway.site.ask(f"{service}/Export", format=name, **{field: ids[field]})
            command = f"kiln {service} export {ids[field]} --format {name}"
            assert reply.body == gateway.w.must(command, env=gateway.t.env).stdout != b""
            assert reply.headers["Content-Type"] == "application/octet-stream"
            file_name = f"kiln-{ids[field]}.{ending}"
            assert reply.headers["Content-Disposition"] == f'attachment; filename="{file_name}"'


def test_text_stays_text_in_json_and_headers(w, gateway):
    (w / NASTY).write_text(
        json.dumps([{"ph": "X", "pid": 1, "tid": 1, "ts": 0, "dur": 5, "name": NASTY}])
    )
    run = gateway.t.take(shlex.join([NASTY, "--label", f"note={NASTY}"]))
    top = gateway.site.json("trace/Top", run_id=run["id"])
    assert top["functions"][0]["symbol"] == top["run"]["sources"][0]["name"] == NASTY
    assert gateway.site.json("trace/ListRuns", labels=f"note={NASTY}")["runs"] == [run]
    assert {"key": "note", "value": NASTY} in run["labels"]
    with gateway.site.open(api_path("trace/Top", run_id="latest"), Accept="text/event-stream") as r:
        assert list(events_of(r)) == [("message", top), ("end", {})]
    for path in api_path("trace/Export", run_id=NASTY, format="folded"), "/%3Cb%3E%0D%0Aa:b":
        reply = gateway.site.get(path)
        assert error_of(reply)[0] in (400, 404) and "Set-Cookie" not in reply.headers
        assert reply.headers["Content-Type"] == "application/json"
        assert reply.headers["X-Content-Type-Options"] == "nosniff"


def check_metrics(site):
    """Gives each sample's value by its name and labels."""
    reply = site.get("/metrics")
    command = [installed("promtool"), "check", "metrics"]
    done = subprocess.run(command, input=reply.body, capture_output=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")
    lines = [line for line in reply.body.decode().split("\n")[:-1] if not line.startswith("#")]
    samples = dict(line.rsplit(" ", 1) for line in lines)
    assert len(samples) == len(lines)
    return {name: float(value) for name, value in samples.items()}


@with_cache
def test_the_metrics_are_each_instances_own(w, farm):
    cache, store, trace, _, _ = (farm.add(service) for service in SERVICES)
    dead = farm.add("trace")
    dead.kill()
    gateway = farm.gateway()
    write_project(w)
    for _ in range(2):
        build(w, "make -B", env=gateway.t.env | cache.own)
    store.client.put(b"blob")
    samples, stats = check_metrics(gateway.site), cache.json("cache stats")

    def sample(name, replica, more=""):
        return samples[f'{name}{{service="{replica.service}",replica="{replica.address}"{more}}}']

    assert [sample("kiln_up", replica) for replica in (trace, dead)] == [1, 0]
    assert sample("kiln_cache_hits_total", cache) == stats["phase_profile"]["hit_count"] == 5
    assert sample("kiln_cache_misses_total", cache) == 5
    assert sample("kiln_cache_time_saved_seconds_total", cache) == stats["time_saved_ns"] / 1e9
    assert sample("kiln_cache_size_bytes", cache) == stats["size_bytes"]
    assert sample("kiln_store_written_bytes_total", store) == 4
    assert sample("kiln_trace_runs", trace) == 2
    write = ',method="/google.bytestream.ByteStream/Write"'
    assert sample("kiln_call_duration_seconds_bucket", store, f'{write},le="+Inf"') == 1


@needs_root
def test_text_stays_text_in_metrics(w, farm):
    require("host name namespaces")
    rename = (
        "import os, socket, sys; socket.sethostname(sys.argv[1]); os.execvp('env', sys.argv[2:])"
    )
    w.prefix = ["unshare", "--uts", sys.executable, "-c", rename, NASTY[-50:]]
    farm.add("trace")
    w.prefix = []
    gateway = farm.gateway()
    samples = check_metrics(gateway.site)
    escaped = NASTY[-50:].replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    assert any(name.endswith(f',host="{escaped}"}}') for name in samples)
    assert "kiln_forged" not in samples
    assert b"\nkiln_forged" not in w.must("kiln status", env=gateway.t.env).stdout


def test_the_page_and_its_files_come_from_the_gateway_alone(gateway):
    page = gateway.site.get("/")
    policy = dict(
        part.split(" ", 1) for part in page.headers["Content-Security-Policy"].split("; ")
    )
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    names = re.findall(r'(?:src|href)="([^"]*)"', page.body.decode())
    assert sorted(names) == ["app.css", "app.js", "icon.svg"]
    for name in names:
        reply = gateway.site.get(f"/{name}")
        assert reply.status == 200 and reply.body
        assert gateway.site.get(f"/{name}", If_None_Match=reply.headers["ETag"])[::2] == (304, b"")
    assert gateway.site.get("/../etc/passwd").status == 404
    assert gateway.site.get(api_path("trace/DeleteRun"), "POST").status == 405


def test_other_sites_are_refused(farm):
    farm.add("trace")
    site = farm.gateway("--http-host kiln.test --http-url https://front.test/kiln").site
    # request_test.cc has the other spellings.
    for headers, status in (
        ({}, 200),
        ({"Host": "kiln.test"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Origin": "https://front.test"}, 200),
        ({"Origin": "null"}, 403),
        ({"Sec_Fetch_Site": "same-site"}, 403),
    ):
        for path in OVERVIEW, "/metrics":
            reply = site.get(path, **headers)
            assert reply.status == status and "Access-Control-Allow-Origin" not in reply.headers
    assert site.get("/", Sec_Fetch_Site="cross-site").status == 200
    assert site.get("/healthz", Host="other.test").status == 200


def test_a_large_body_is_refused_before_it_is_sent(gateway):
    for path, verb in ("/sign-in", "POST"), ("/healthz", "GET"), (OVERVIEW, "PUT"):
        for headers, status in (
            ({"Content_Length": 10 << 30}, 413),
            ({"Content_Length": 10 << 30, "Expect": "100-continue"}, 413),
            ({"Transfer_Encoding": "chunked"}, 411),
        ):
            reply = gateway.site.get(path, verb, **headers)
            assert (reply.status, reply.headers["Connection"]) == (status, "close")
    with contextlib.closing(gateway.site.connect()) as connection:
        connection.request("POST", "/sign-out", b"{}")
        assert connection.getresponse().status == 200


def test_tls_and_tokens_are_those_of_grpc(w, farm):
    farm.add("trace")
    flags, authority = secure_flags(w)
    gateway = farm.gateway(f"{PATIENT} {flags}")
    site = Site(gateway.site.url, trusting(authority))
    assert site.url.startswith("https://")
    assert [site.get(path).status for path in ("/", "/healthz", "/readyz")] == [200] * 3
    for path in OVERVIEW, "/metrics", api_path("trace/Export", run_id="latest"):
        assert error_of(site.get(path))[:2] == (401, "UNAUTHENTICATED")
        assert site.get(path, Authorization="Bearer reader-secre").status == 401
    assert site.get(OVERVIEW, Authorization="Bearer reader-secret").status == 200
    Client(channel_with(gateway, authority, "reader-secret")).call("ListRuns")
    with fails_with("UNAUTHENTICATED"):
        Client(channel_with(gateway, authority)).call("ListRuns")

    assert site.get("/sign-in", "POST", Authorization="Bearer wrong").status == 401
    reply = site.get("/sign-in", "POST", Authorization="Bearer reader-secret")
    cookie, *attributes = reply.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "Secure", "SameSite=Strict"} <= set(attributes)
    assert site.get(OVERVIEW, Cookie=cookie).status == 200
    with site.open(api_path("gateway/WatchOverview", interval_ms=1), Cookie=cookie) as watch:
        (w.root / "tokens").write_text('read-only odd";%41\n')
        failure = wait_for(lambda: json.loads(watch.readline()).get("error"))
        assert (failure["status"], watch.read()) == ("UNAUTHENTICATED", b"")
    assert site.get(OVERVIEW, Cookie=cookie).status == 401
    reply = site.get("/sign-in", "POST", Authorization='Bearer odd";%41')
    assert site.get(OVERVIEW, Cookie=reply.headers["Set-Cookie"].split("; ")[0]).status == 200


def test_a_new_certificate_is_served_while_old_connections_go_on(w, farm):
    farm.add("trace")
    flags, old = secure_flags(w)
    url = farm.gateway(f"{PATIENT} {flags}").site.url
    before = Site(url, trusting(old), Authorization="Bearer reader-secret")
    with before.open(api_path("gateway/WatchOverview", interval_ms=1)) as stream:
        new = Authority(w.root, "new")
        new.issue("server")

        def is_served():
            with contextlib.suppress(ssl.SSLCertVerificationError):
                return Site(url, trusting(new)).get("/healthz").status == 200

        wait_for(is_served)
        samples = check_metrics(Site(url, trusting(new), Authorization="Bearer reader-secret"))
        assert round((samples["kiln_certificate_expiry_seconds"] - time.time()) / 86400) == 2
        now = time.time_ns()
        wait_for(lambda: json.loads(stream.readline())["overview"]["unix_ns"] > now)


def test_a_client_certificate_is_checked(w, farm):
    farm.add("trace")
    authority, stranger = Authority(w.root), Authority(w.root, "stranger")
    flags = "--tls-cert {} --tls-key {} --tls-client-ca ".format(*authority.issue("server"))
    url = farm.gateway(f"{flags} {authority.certificate}").site.url
    for files, status in (authority.issue("ours"), 200), (stranger.issue("theirs"), 403), ((), 403):
        assert Site(url, trusting(authority, *files)).get(OVERVIEW).status == status


def test_a_gateway_that_is_told_to_stop_ends_its_streams(gateway):
    path = api_path("gateway/WatchOverview", interval_ms=600_000)
    with gateway.site.open(path, Accept="text/event-stream") as response:
        events = events_of(response)
        next(events)
        gateway.process.terminate()
        ((name, data),) = events
    assert (name, data["error"]["status"]) == ("failure", "UNAVAILABLE")
    assert gateway.process.wait(TIMEOUT) == 0


def test_a_download_gets_the_drains_time_to_finish(w, farm):
    farm.add("trace").t.take_bytes(xray_log(random_events(random.Random(1), 300_000)))
    flags = f"{PATIENT} --drain-timeout-secs 1000 --stall-timeout-ms 1000000"
    gateway = farm.gateway(flags, env=skipping_clock(w, skips_pause=600))
    with gateway.site.open(api_path("trace/ReadRun", run_id="latest")) as response:
        assert "has skipped" not in gateway.log.read_text()
        gateway.process.terminate()
        wait_for(lambda: gateway.site.get("/readyz").status == 503)
        wait_for(lambda: "has skipped 600 seconds" in gateway.log.read_text(), "the drain")
        assert sum(len(json.loads(line)["events"]) for line in response) == 300_000
    assert gateway.process.wait(TIMEOUT) == 0
