"""`kiln up`, `kiln status`, and the links to the web UI."""

import json
import os
import re
import signal

from build_harness import build, write_project
from gateway_harness import SERVICES, Site
from harness import PATIENT_REMOTE, process_state, suspend, wait_for


def up(w):
    return json.loads(w.kiln("up --json"))


def wait_until_all_are_up(site):
    def rows():
        return [(row["service"], row["health"]) for row in site.overview()["instances"]]

    wait_for(lambda: rows() == [(service, "HEALTH_UP") for service in SERVICES])


def test_up_starts_it_all_and_down_stops_it(w, other):
    addresses = up(w)
    assert sorted(addresses) == ["gateway_grpc", "gateway_http", "store"]
    assert up(w) == addresses and f"Kiln is at {addresses['gateway_http']}\n" in w.kiln("up")
    site = Site(addresses["gateway_http"])
    wait_until_all_are_up(site)
    assert not set(up(other).values()) & set(addresses.values())

    write_project(other)
    remote = PATIENT_REMOTE | {"KILN_GATEWAY": f"grpc://{addresses['gateway_grpc']}"}
    report = build(other, "make", env=remote | {"KILN_REMOTE": f"grpc://{addresses['store']}"})
    assert report.id in w.kiln("trace list") and report.id not in other.kiln("trace list")
    wait_for(lambda: (site.overview()["totals"]["store"] or {}).get("action_write_count"))

    pids = [pid for service in (*SERVICES, "gateway") for pid in w.daemon_pids(service)]
    assert len(pids) == 6
    w.kiln("down")
    wait_for(lambda: not any(map(process_state, pids)))


def test_a_profile_that_is_sent_to_its_own_machine_is_kept(w, h):
    h.env["KILN_GATEWAY"] = f"grpc://{up(w)['gateway_grpc']}"
    profile = h.profile(h.build("known.c"))
    assert h.ids() == [profile.id] and profile.id in w.kiln("heap list")


def test_status_needs_no_set_up_and_opens_no_port(w):
    w.write("a.c", "int a;")
    for _ in range(4):
        w.must("kiln-cc gcc -c a.c")
    text = wait_for(lambda: (text := w.kiln("status")).count(" up ") == 3 and text)
    assert "75.0% hits: 3 hits, 1 misses, 0 uncached" in text
    assert re.findall(r"^(\w+) +local +up ", text, re.M) == ["cache", "trace", "heap"]
    assert json.loads(w.kiln("status --json"))["totals"]["cache"] == w.stats()
    assert "web UI" not in w.log("gateway")
    assert b"kiln: see" not in w.must("kiln build -- gcc -c a.c").stderr
    wait_until_all_are_up(Site(up(w)["gateway_http"]))


def test_a_build_prints_its_link_when_a_gateway_is_there(w, farm):
    def link(**env):
        stderr = w.must("kiln build -- gcc -c a.c", env=env).stderr.decode()
        return re.search(r"^kiln: see (\S+)/#/builds/(\w+)$", stderr, re.M)

    w.write("a.c", "int a;")
    assert not link() and not w.daemon_pids("gateway")
    url = up(w)["gateway_http"]
    found = link()
    assert found[1] == url and Site(url).json("trace/GetRun", run_id=found[2])["run"]["build"]
    trace = farm.add("trace")
    assert not link(KILN_GATEWAY=trace.url)
    gateway = farm.gateway("--http-url https://front.test/kiln/")
    assert link(KILN_GATEWAY=gateway.url)[1] == "https://front.test/kiln"
    done = w.run("kiln status", env={"KILN_GATEWAY": trace.url})
    assert done.returncode == 1 and b"KILN_GATEWAY is no kiln-gateway" in done.stderr


def test_a_local_service_that_has_stopped_is_started_again(w):
    site = Site(up(w)["gateway_http"])
    (pid,) = w.daemon_pids("trace")
    w.must(f"kill {pid}")
    wait_for(lambda: not process_state(pid))
    wait_for(lambda: site.ask("trace/ListRuns").status == 200)
    wait_until_all_are_up(site)


def test_a_local_store_that_has_died_is_down_and_a_hung_service_is_slow(w):
    site = Site(up(w)["gateway_http"])

    def row_of(service):
        (row,) = (row for row in site.overview()["instances"] if row["service"] == service)
        return row["health"], row["error"]

    for service in "store", "gpu":
        os.kill(*w.daemon_pids(service), signal.SIGKILL)
    wait_for(
        lambda: row_of("store") == ("HEALTH_DOWN", "it has stopped; `kiln up` starts it again")
    )
    up(w)
    wait_until_all_are_up(site)
    (pid,) = w.daemon_pids("trace")
    suspend(pid)
    try:
        wait_for(lambda: "kiln-trace at local: no answer" in w.log("gateway"))
        assert site.ask("trace/ListRuns").status == 503
    finally:
        os.kill(pid, signal.SIGCONT)
