"""A loopback port without tokens admits only its own user, over gRPC and HTTP alike."""

import contextlib
import json
import os
import random
import re
import signal
import socket
import subprocess
import sys

import pytest
from gateway_harness import PATIENT, Site, api_path, error_of
from harness import NOBODY, TIMEOUT, needs_root, suspend, wait_for, with_cache
from machine import require
from store_harness import secure_flags
from trace_harness import random_events, xray_log

pytestmark = needs_root

AS_NOBODY = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
OVERVIEW = api_path("gateway/GetOverview")
REFUSAL = "this port belongs to the user root, and does not admit nobody; its owner can add nobody"
GET = """
import http.client, json, sys
def get(path):
    connection = http.client.HTTPConnection(sys.argv[1])
    connection.request("GET", path)
    response = connection.getresponse()
    return response.status, response.read().decode()
print(json.dumps([get(path) for path in sys.argv[2:]]))
"""


def get_as_nobody(w, url, *paths):
    command = [sys.executable, "-c", GET, url.removeprefix("http://"), *paths]
    return json.loads(w.must(command, **AS_NOBODY).stdout)


def ask_as_nobody(w, command, **env):
    """What it says on stderr, which is nothing if it is admitted."""
    done = w.run(command, env=env, **AS_NOBODY)
    assert (done.returncode == 0) == (done.stderr == b""), done.stderr
    return done.stderr.decode()


@with_cache
def test_another_user_gets_nothing_from_kiln_up(w, other):
    # This is for a client's token, and must not open the ports of whoever has set it.
    w.env["KILN_INSECURE"] = "1"
    addresses = json.loads(w.kiln("up --json"))
    gateway, store = (f"grpc://{addresses[name]}" for name in ("gateway_grpc", "store"))
    w.write("a.c", "int a;")
    w.must("kiln build -- gcc -c a.c", env={"KILN_GATEWAY": gateway})
    runs = w.kiln("trace list")

    for command in "status", "trace list", "trace show latest", "heap list":
        said = ask_as_nobody(w, f"kiln {command}", KILN_GATEWAY=gateway)
        assert f"kiln-gateway at {gateway}: {REFUSAL} to --allow-users" in said
    assert f"kiln-store at {store}: {REFUSAL}" in ask_as_nobody(
        w, "kiln store stats", KILN_REMOTE=store
    )
    paths = OVERVIEW, api_path("trace/ListRuns"), "/metrics", "/session", "/"
    for status, body in get_as_nobody(w, addresses["gateway_http"], *paths):
        assert status == 403 and REFUSAL in body
    probes = get_as_nobody(w, addresses["gateway_http"], "/healthz", "/readyz")
    assert [status for status, _ in probes] == [200, 200]

    other.write("b.c", "int b;")
    other.become_nobody()
    for command, env in (
        ("kiln build -- true", {"KILN_GATEWAY": gateway}),
        ("kiln-cc gcc -c b.c", {"KILN_REMOTE": store}),
    ):
        assert REFUSAL in other.must(command, env=env).stderr.decode()
    # It would try its upload again for some seconds.
    os.kill(other.daemon_pid(), signal.SIGKILL)
    assert json.loads(w.kiln("store stats --json"))["action_write_count"] == 0
    assert w.kiln("trace list") == runs
    assert Site(addresses["gateway_http"]).get("/metrics").status == 200


@pytest.mark.parametrize(
    "listens, called",
    [
        ("127.0.0.2", "127.0.0.2"),
        ("localhost", "127.0.0.1"),
        ("[::1]", "[::1]"),
        ("127.0.0.1", "[::ffff:127.0.0.1]"),
        ("[::ffff:127.0.0.1]", "127.0.0.1"),
    ],
)
def test_each_spelling_of_loopback_is_guarded(w, farm, listens, called):
    if "[" in listens + called:
        require("IPv6")
    trace = farm.add("trace")
    gateway = farm.gateway(f"--http {listens}:0", host=listens)
    url, site = f"grpc://{called}:{gateway.port}", re.sub(
        r"//.*:", f"//{called}:", gateway.site.url
    )
    w.must("kiln trace list", env={"KILN_GATEWAY": url})
    assert Site(site).get(OVERVIEW).status == 200
    for address in url, trace.url:
        assert REFUSAL in ask_as_nobody(w, "kiln trace list", KILN_GATEWAY=address)
    assert get_as_nobody(w, site, OVERVIEW)[0][0] == 403


DELETE_RUN = """
import socket, sys
def frame(kind, flags, stream, body):
    return len(body).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + body
headers = {":method": "POST", ":scheme": "http", ":authority": "localhost", "te": "trailers",
           ":path": "/kiln.trace.v1.TraceService/DeleteRun", "content-type": "application/grpc"}
block = "".join(f"\\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in sorted(headers.items()))
request = bytes([10, len(sys.argv[2])]) + sys.argv[2].encode()
greeting = b"PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n" + frame(4, 0, 0, b"")
call = frame(1, 4, 1, block.encode()) + frame(0, 1, 1, len(request).to_bytes(5, "big") + request)
connection = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
"""
# Sends a whole call to delete a run, and closes the socket.
CALL_AND_LEAVE = DELETE_RUN + "connection.sendall(greeting + call)"
# Prints its port once the server has answered. At the end of its input, it calls and resets.
CALL_AND_RESET = f"""{DELETE_RUN}
connection.sendall(greeting)
received = b""
while frame(4, 1, 0, b"") not in received:
    received += connection.recv(4096)
print(connection.getsockname()[1], flush=True)
sys.stdin.read()
connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
connection.sendall(call)
connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1] + [0] * 7))
"""


def test_a_socket_that_is_already_closed_is_not_taken_for_roots(w, farm):
    trace = farm.add("trace", "--log-level debug")
    run = trace.t.take_bytes(xray_log(random_events(random.Random(1), 10)))
    with trace.stopped():
        w.must([sys.executable, "-c", CALL_AND_LEAVE, str(trace.port), run["id"]], **AS_NOBODY)
    trace.t.must("list")
    trace.stop()
    assert "DeleteRun: OK" not in trace.log.read_text()


def test_a_call_is_not_taken_for_that_of_the_next_user_of_its_port(w, farm):
    trace = farm.add("trace", "--log-level debug")
    run = trace.t.take_bytes(xray_log(random_events(random.Random(1), 10)))
    command = [sys.executable, "-c", CALL_AND_RESET, str(trace.port), run["id"]]
    callers = [w.start(command, stdin=subprocess.PIPE, **AS_NOBODY) for _ in range(10)]
    sources = [("127.0.0.1", int(caller.stdout.readline())) for caller in callers]
    with contextlib.ExitStack() as connections:
        with trace.stopped():
            for caller, source in zip(callers, sources):
                caller.communicate()
                own = socket.create_connection(("127.0.0.1", trace.port), TIMEOUT, source)
                connections.enter_context(own)
        trace.t.must("list")
    trace.stop()
    # Each call that arrives is logged, with its refusal or its result.
    outcomes = re.findall("DeleteRun: (.*)", trace.log.read_text())
    assert all("has just ended" in outcome for outcome in outcomes)


def test_a_client_that_has_finished_sending_is_admitted(farm):
    farm.add("trace")
    gateway = farm.gateway()
    port = int(gateway.site.url.rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port), TIMEOUT) as connection:
        suspend(gateway.process.pid)
        connection.sendall(b"GET /session HTTP/1.1\r\nHost: localhost\r\n\r\n")
        connection.shutdown(socket.SHUT_WR)
        gateway.process.send_signal(signal.SIGCONT)
        assert connection.makefile("rb").read().endswith(b"open")


@pytest.mark.parametrize(
    "users, is_admitted", [("alice,nobody", True), ("'*'", True), ("alice,@root", False)]
)
def test_the_owner_lets_others_in(w, farm, users, is_admitted):
    """access_test.cc in libs/rpc has the other ways to name a user."""
    farm.add("trace")
    gateway = farm.gateway(f"{PATIENT} --allow-users {users}")
    assert (ask_as_nobody(w, "kiln trace list", KILN_GATEWAY=gateway.url) == "") == is_admitted
    assert get_as_nobody(w, gateway.site.url, "/metrics")[0][0] == (200 if is_admitted else 403)


def test_root_is_another_user_too(w, farm):
    w.become_nobody()
    gateway = farm.gateway(replicas=[farm.add("trace")])
    gateway.t.must("list")
    assert "does not admit root" in error_of(gateway.site.get(OVERVIEW))[2]


def test_users_from_outside_a_user_namespace_are_not_taken_for_its_nobody(w, farm):
    require("user namespaces")
    w.prefix = f"unshare --map-user {NOBODY} --map-group {NOBODY}".split()
    trace = farm.add("trace")
    w.prefix = []
    assert "user namespace" in ask_as_nobody(w, "kiln trace list", KILN_GATEWAY=trace.url)


def test_a_group_counts_as_it_is_now(w, farm):
    groups = w.write("group", "kiln:x:4242:")
    require("mounts")
    w.prefix = ["unshare", "-m", "sh", "-c", f'mount --bind {groups} /etc/group && exec "$@"', "-"]
    trace = farm.add("trace", "--allow-users @kiln")
    w.prefix = []
    assert REFUSAL in ask_as_nobody(w, "kiln trace list", KILN_GATEWAY=trace.url)
    groups.write_text("kiln:x:4242:alice,nobody\n")
    assert ask_as_nobody(w, "kiln trace list", KILN_GATEWAY=trace.url) == ""

    env = {"KILN_GATEWAY": trace.url}
    importer = w.start("kiln trace import -", env=env, stdin=subprocess.PIPE, **AS_NOBODY)
    wait_for(trace.call_count, "the import")
    groups.write_text("kiln:x:4242:alice\n")
    wait_for(lambda: "ending /kiln.trace.v1.TraceService/Import" in trace.log.read_text())
    assert REFUSAL in importer.communicate(b"[]", TIMEOUT)[1].decode()


def test_tokens_take_the_users_place_and_tls_alone_does_not(w, farm):
    flags, authority = secure_flags(w)
    authority.certificate.chmod(0o644)
    env = {"KILN_TLS_CA": str(authority.certificate), "KILN_TOKEN": "reader-secret"}
    for own, said in (flags, ""), (flags.partition(" --auth-tokens")[0], REFUSAL):
        url = f"grpcs://{farm.add('trace', own).address}"
        told = ask_as_nobody(w, "kiln trace list", KILN_GATEWAY=url, **env)
        assert said in told and bool(said) == bool(told)


def test_a_gateway_gives_no_more_than_its_own_user_has(w, farm):
    trace = farm.add("trace")
    w.become_nobody()
    said = farm.gateway().t.error("list")
    assert f"kiln-trace at {trace.address}: it refuses the gateway: {REFUSAL}" in said
