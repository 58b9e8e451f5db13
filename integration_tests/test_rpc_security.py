"""TLS, mutual TLS and tokens, which every service has from libs/rpc; here through kiln-store."""

import json
import os
import shutil

import grpc
import pytest
from harness import IMPATIENT, PATIENT_REMOTE, TIMEOUT, Stub, wait_for, with_cache
from machine import installed
from store_harness import Authority, Client, digest, fails_with, name, secure_flags

WRITER, READER = {"KILN_TOKEN": "writer-secret"}, {"KILN_TOKEN": "reader-secret"}


def connect(store, authority, token=None, identity=()):
    certificate, key = [path.read_bytes() for path in identity] or (None, None)
    credentials = grpc.ssl_channel_credentials(authority.certificate.read_bytes(), key, certificate)
    if token:
        bearer = grpc.access_token_call_credentials(token)
        credentials = grpc.composite_channel_credentials(credentials, bearer)
    options = [("grpc.use_local_subchannel_pool", 1)]
    store.channels.append(grpc.secure_channel(store.address, credentials, options))
    return Client(store.channels[-1])


def works(client):
    try:
        return bool(client.call("GetCapabilities"))
    except grpc.RpcError:
        return False


def client_env(store, authority):
    return {"KILN_REMOTE": f"grpcs://{store.address}", "KILN_TLS_CA": str(authority.certificate)}


@pytest.fixture
def secure(w, start_store):
    flags, authority = secure_flags(w)
    return start_store(f"{flags} --log-level debug"), authority


READS = [
    lambda c: c.call("GetCapabilities"),
    lambda c: c.missing(b"x"),
    lambda c: c.read(name(b"")),
    lambda c: c.call("BatchReadBlobs"),
    lambda c: list(c.call("GetTree", root_digest=digest(b""))),
    lambda c: c.call("QueryWriteStatus", resource_name=f"uploads/u/{name(b'')}"),
]
WRITES = [
    lambda c: c.put(b"x"),
    lambda c: c.call("BatchUpdateBlobs", requests=[{"digest": digest(b"x"), "data": b"x"}]),
    lambda c: c.call("UpdateActionResult", action_digest=digest(b""), action_result={}),
]


@pytest.mark.parametrize("token", [None, "wrong-secret"])
def test_a_missing_or_wrong_token_is_unauthenticated(secure, token):
    client = connect(*secure, token)
    for call in READS + WRITES:
        with fails_with("UNAUTHENTICATED", "token"):
            call(client)


def test_a_read_only_token_reads_and_no_more(secure):
    reader, writer = connect(*secure, "reader-secret"), connect(*secure, "writer-secret")
    for call in READS:
        call(reader)
    for call in WRITES:
        with fails_with("PERMISSION_DENIED", "read-only"):
            call(reader)
    assert writer.missing(b"x") == [b"x"]
    action = writer.put_action()
    assert writer.put_result(action, b"x") == reader.result(action)
    caches = [client.call("GetCapabilities").cache_capabilities for client in (reader, writer)]
    assert [cache.action_cache_update_capabilities.update_enabled for cache in caches] == [0, 1]


def test_no_token_is_logged(w, secure):
    for token in ("reader-secret", "writer-secret", "wrong-secret"):
        works(connect(*secure, token))
    (w.root / "tokens").write_text("writer-secret read-write\n")
    wait_for(lambda: "line 1" in secure[0].log.read_text())
    assert "GetCapabilities" in secure[0].log.read_text()
    assert "secret" not in secure[0].log.read_text()


def test_health_needs_no_token_and_reflection_does(w, secure):
    store, authority = secure
    health = Stub(connect(*secure).channel, "protos/grpc/health/v1/health.binpb")
    assert health.Check(health.HealthCheckRequest(), timeout=TIMEOUT).status == 1
    command = [installed("grpcurl"), "-cacert", authority.certificate]
    assert b"Unauthenticated" in w.run([*command, store.address, "list"]).stderr
    command += ["-H", "authorization: bearer reader-secret", store.address]
    stats = json.loads(w.must([*command, "kiln.service.v1.ServerService/GetStats"]).stdout)
    assert int(stats["deniedCallCount"]) > 0


def test_clients_without_a_token_cannot_take_the_server(w, start_store):
    flags, authority = secure_flags(w)
    store = start_store(f"{flags} --max-calls 32")
    health = Stub(connect(store, authority).channel, "protos/grpc/health/v1/health.binpb")
    watches = [health.Watch(health.HealthCheckRequest()) for _ in range(64)]
    wait_for(lambda: sum(watch.done() for watch in watches) == 61)
    assert works(connect(store, authority, "reader-secret"))
    assert health.Check(health.HealthCheckRequest(), timeout=TIMEOUT).status == 1


def test_the_private_socket_needs_neither(secure):
    assert secure[0].stats()["backend"] == "disk"


def test_a_client_trusts_no_other_server(w, secure, start_store):
    store, authority = secure
    stranger = Authority(w.root, "stranger")
    for client in (store.client, connect(store, stranger, "writer-secret")):
        with fails_with("UNAVAILABLE"):
            client.call("GetCapabilities")
    certificate, key = authority.issue("misnamed", host="DNS:other.invalid")
    misnamed = start_store(f"--tls-cert {certificate} --tls-key {key}")
    for env, words in (
        (client_env(store, stranger), "certificate verify failed"),
        (client_env(store, authority) | {"KILN_TLS_CA": ""}, "certificate verify failed"),
        (client_env(misnamed, authority), "not in peer certificate"),
    ):
        done = w.run("kiln store stats", env=env | WRITER)
        assert done.returncode == 1 and words in done.stderr.decode()
    w.must("kiln store stats", env=client_env(store, authority) | READER)


def test_mutual_tls(w, start_store):
    authority, clients, stranger = (Authority(w.root, name) for name in ("a", "b", "c"))
    certificate, key = authority.issue("server")
    store = start_store(
        f"--tls-cert {certificate} --tls-key {key} --tls-client-ca {clients.certificate}"
    )
    for identity in ((), stranger.issue("untrusted"), authority.issue("other")):
        with fails_with("UNAVAILABLE"):
            connect(store, authority, identity=identity).call("GetCapabilities")
    certificate, key = clients.issue("client")
    connect(store, authority, identity=(certificate, key)).put(b"x")
    env = client_env(store, authority)
    assert w.run("kiln store stats", env=env).returncode == 1
    w.must(
        "kiln store stats",
        env=env | {"KILN_CLIENT_CERT": str(certificate), "KILN_CLIENT_KEY": str(key)},
    )


def test_certificates_are_replaced_under_a_running_server(w, secure):
    store, old = secure
    connected = connect(store, old, "reader-secret")
    assert works(connected)
    new = Authority(w.root, "new")
    certificate, key = new.issue("next")
    os.replace(certificate, w.root / "server.pem")
    wait_for(lambda: "is not the key" in store.log.read_text())
    assert works(connect(store, old, "reader-secret"))
    os.replace(key, w.root / "server.key")
    wait_for(lambda: works(connect(store, new, "reader-secret")))
    assert works(connected) and not works(connect(store, old, "reader-secret"))


def test_tokens_are_replaced_under_a_running_server(w, secure):
    old, new = connect(*secure, "writer-secret"), connect(*secure, "new#secret")
    assert works(old) and not works(new)
    text = "\ufeff# The farm's.\r\n\r\n\tread-write   new#secret  # CI\r\nread-only r"
    (w.root / "tokens").write_text(text)
    wait_for(lambda: works(new))
    assert not works(old) and works(connect(*secure, "r"))
    (w.root / "tokens").unlink()
    wait_for(lambda: not works(new))
    assert "No such file" in secure[0].log.read_text()
    (w.root / "tokens").write_text(text)
    wait_for(lambda: works(new))


@with_cache
def test_a_daemon_takes_up_new_files(w, secure):
    store, authority = secure
    trusted, token = w.root / "trusted é.pem", w.root / "token"
    shutil.copy(Authority(w.root, "stranger").certificate, trusted)
    token.write_text("expired\n")
    w.env |= client_env(store, authority) | {
        "KILN_TLS_CA": str(trusted),
        "KILN_TOKEN_FILE": str(token),
    }
    w.env |= PATIENT_REMOTE
    w.write("m.c", "int m;")
    assert b"certificate verify failed" in w.must("kiln-cc gcc -c m.c", env=IMPATIENT).stderr
    trusted.write_bytes(authority.certificate.read_bytes().replace(b"\n", b"\r\n"))
    wait_for(lambda: b"does not know this token" in w.run("kiln cache flush").stderr)
    token.write_text("\ufeffwriter-secret\r\n")
    wait_for(lambda: w.run("kiln cache flush").returncode == 0)
    # The manifest, and the record of the source's commands.
    assert store.stats()["action_write_count"] == 2


def test_settings_that_are_refused(w):
    flags, authority = secure_flags(w)
    tls, tokens = flags.split(" --auth-tokens ")
    w.write("no-tokens", "# none")
    w.write("half.pem", authority.certificate.read_text() + authority.certificate.read_text()[:200])
    for wrong, words in (
        (f"--listen 0.0.0.0:0 {tls}", "authentication"),
        (f"--listen 0.0.0.0:0 --auth-tokens {tokens}", "TLS"),
        (f"--tls-cert {authority.certificate}", "needs its key"),
        (f"--tls-client-ca {authority.certificate}", "one for the server"),
        (f"{tls} --tls-key {authority.key}", "is not the key"),
        (f"{tls} --tls-key {tokens}", "no private key"),
        (f"{tls} --tls-cert absent", "No such file"),
        (f"{tls} --tls-client-ca half.pem", "no whole certificates"),
        ("--auth-tokens no-tokens", "no token"),
    ):
        done = w.run(f"kiln-store {wrong}")
        assert done.returncode == 1 and words in done.stderr.decode(), wrong


@pytest.mark.parametrize(
    "env, words",
    [
        ({"KILN_REMOTE": "grpc://store.invalid:1"} | WRITER, "in the clear"),
        ({"KILN_REMOTE": "grpc://127.0.0.1:1", "KILN_TOKEN": "two secret words"}, "one word"),
        ({"KILN_REMOTE": "grpc://127.0.0.1:1", "KILN_TOKEN_FILE": "/absent"} | WRITER, "not both"),
        ({"KILN_REMOTE": "grpcs://user:secret@127.0.0.1:x"}, "is not grpc://"),
        ({"KILN_REMOTE": "http://127.0.0.1:1"}, "is not grpc://"),
        ({"KILN_REMOTE": "grpc://127.0.0.1"}, "is not grpc://"),
        ({"KILN_REMOTE": "grpc://127.0.0.1:70000"}, "is not grpc://"),
    ],
)
def test_a_clients_settings_that_are_refused(w, env, words):
    done = w.run("kiln store stats", env=env)
    assert done.returncode == 1 and words in done.stderr.decode() and b"secret" not in done.stderr
