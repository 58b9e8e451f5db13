"""Access that is taken away ends also for calls under way, over gRPC and HTTP alike."""

import contextlib
import http.client
import json
import os
import random
import re
import subprocess

import grpc
import pytest
from gateway_harness import PATIENT, Site, api_path, channel_with, trusting
from harness import TIMEOUT, Stub, wait_for
from store_harness import Authority, fails_with, secure_flags
from trace_harness import Client, random_events, xray_log

OVERVIEW = api_path("gateway/GetOverview")
# A watch whose next message is far away.
INTERVAL_MS = 600_000
WATCH = api_path("gateway/WatchOverview", interval_ms=INTERVAL_MS)


class Guarded:
    """A gateway with tokens before a trace service."""

    def __init__(self, w, farm):
        self.tokens = w.root / "tokens"
        self.trace = farm.add("trace")
        flags, self.authority = secure_flags(w)
        self.gateway = farm.gateway(f"{PATIENT} {flags}")

    def channel(self, token):
        return channel_with(self.gateway, self.authority, token)

    def site(self, token):
        context = trusting(self.authority)
        return Site(self.gateway.site.url, context, Authorization=f"Bearer {token}")


@pytest.fixture
def s(w, farm):
    return Guarded(w, farm)


def start_watch(channel, interval_ms=INTERVAL_MS):
    stub = Stub(channel, "protos/kiln/gateway/v1/gateway.binpb")
    watch = stub.WatchOverview(stub.WatchOverviewRequest(interval_ms=interval_ms), timeout=TIMEOUT)
    next(watch)
    return watch


def status_at_end(response):
    return json.loads(response.read().splitlines()[-1])["error"]["status"]


def make_unreadable(path):
    """Even for root."""
    path.unlink()
    path.mkdir()


@pytest.mark.parametrize(
    "edit, spares_writer",
    [
        (lambda path: path.write_text("read-write writer-secret\n"), True),
        (lambda path: path.write_text("raed-only other\nread-write writer-secret\n"), True),
        (lambda path: path.write_text(""), False),
        (lambda path: path.write_text("read-only reader-secret\n", encoding="utf-16"), False),
        (os.unlink, False),
        (make_unreadable, False),
    ],
    ids=["removed", "typo", "emptied", "garbled", "deleted", "unreadable"],
)
def test_a_token_that_the_file_no_longer_gives_loses_its_streams(s, edit, spares_writer):
    revoked, kept = (start_watch(s.channel(f"{name}-secret")) for name in ("reader", "writer"))
    with s.site("reader-secret").open(WATCH) as response:
        response.readline()
        edit(s.tokens)
        assert status_at_end(response) == "UNAUTHENTICATED"
    with fails_with("UNAUTHENTICATED", "does not know this token"):
        list(revoked)
    assert s.site("reader-secret").get(OVERVIEW).status == 401
    assert s.site("writer-secret").get(OVERVIEW).status == (200 if spares_writer else 401)
    assert kept.is_active() if spares_writer else wait_for(kept.done)


def test_a_download_ends_with_its_token(s):
    s.trace.t.take_bytes(xray_log(random_events(random.Random(1), 300_000)))
    pages = Client(s.channel("reader-secret")).call("ReadRun", run_id="latest")
    watch = start_watch(s.channel("reader-secret"))
    path = api_path("trace/Export", run_id="latest", format="chrome")
    with s.site("reader-secret").open(path) as download:
        next(pages)
        s.tokens.write_text("read-write writer-secret\n")
        wait_for(watch.done)
        with pytest.raises(http.client.IncompleteRead):
            download.read()
    pages.cancel()


@pytest.mark.parametrize("has_gateway", [True, False])
@pytest.mark.parametrize(
    "text, words",
    [("read-only writer-secret", "read-only"), ("read-only other", "does not know this token")],
)
def test_an_import_ends_when_its_token_may_no_longer_write(w, farm, has_gateway, text, words):
    flags, authority = secure_flags(w)
    trace = farm.add("trace", f"--log-level debug {'' if has_gateway else flags}")
    # Without health checks, the import is the only call.
    server = farm.gateway(f"{PATIENT} {flags} --resolve-interval 600s") if has_gateway else trace
    env = {"KILN_GATEWAY": f"grpcs://{server.address}", "KILN_TOKEN": "writer-secret"}
    env["KILN_TLS_CA"] = str(authority.certificate)
    importer = w.start("kiln trace import -", env=env, stdin=subprocess.PIPE)
    log = xray_log(random_events(random.Random(1), 30_000))
    importer.stdin.write(log[:-32])
    importer.stdin.flush()
    wait_for(trace.call_count, "the import")
    (w.root / "tokens").write_text(text)
    wait_for(lambda: re.search("Import: .*cancelled", trace.log.read_text()))
    said = importer.communicate(log[-32:], TIMEOUT)[1].decode()
    assert importer.returncode == 1 and words in said and env["KILN_GATEWAY"] in said
    assert trace.json("trace list")["runs"] == []


def test_files_that_are_swapped_drop_nobody_who_stays(w, s):
    """As the kubelet does it: a new directory, a link that moves to it, and the old one removed."""
    text = s.tokens.read_text()

    def publish(number, text):
        (w.root / f"..{number}").mkdir()
        (w.root / f"..{number}/tokens").write_text(text)
        (w.root / "..next").symlink_to(f"..{number}")
        os.replace(w.root / "..next", w.root / "..data")
        with contextlib.suppress(FileNotFoundError):
            (w.root / f"..{number - 1}/tokens").unlink()

    publish(0, text)
    (w.root / "link").symlink_to("..data/tokens")
    os.replace(w.root / "link", s.tokens)
    watches = [start_watch(s.channel(f"{name}-secret"), 1) for name in ("reader", "writer")]
    # The writer becomes a reader, which is all that its watch needs.
    publish(1, f"{text.replace('read-write', 'read-only')}read-only new\n")
    wait_for(lambda: s.site("new").get(OVERVIEW).status == 200)
    now = s.site("new").overview()["unix_ns"]
    for watch in watches:
        wait_for(lambda: next(watch).overview.unix_ns > now)


@pytest.mark.parametrize("change", ["removed", "damaged", "deleted"])
def test_an_authority_that_the_file_no_longer_gives_loses_its_connections(w, farm, change):
    farm.add("trace")
    old, kept = Authority(w.root, "old"), Authority(w.root, "kept")
    trusted = w.root / "trusted.pem"
    old_text, kept_text = (authority.certificate.read_text() for authority in (old, kept))
    trusted.write_text(old_text + kept_text)
    flags = "--tls-cert {} --tls-key {}".format(*kept.issue("server"))
    gateway = farm.gateway(f"{PATIENT} {flags} --tls-client-ca {trusted}")

    def connect(certificate, key):
        texts = (path.read_bytes() for path in (kept.certificate, key, certificate))
        credentials = grpc.ssl_channel_credentials(*texts)
        gateway.channels.append(grpc.secure_channel(gateway.address, credentials))
        return gateway.channels[-1], Site(gateway.site.url, trusting(kept, certificate, key))

    # This client's certificate is from an intermediate authority, which it sends along.
    middle = Authority(w.root, "middle")
    middle.issue("middle", ["-CA", kept.certificate, "-CAkey", kept.key])
    certificate, key = middle.issue("stays")
    certificate.write_text(certificate.read_text() + middle.certificate.read_text())
    (channel, site), (kept_channel, kept_site) = connect(*old.issue("leaves")), connect(
        certificate, key
    )
    watch, kept_watch = start_watch(channel), start_watch(kept_channel)
    with site.open(WATCH) as response:
        response.readline()
        if change == "deleted":
            trusted.unlink()
        else:
            trusted.write_text((f"{old_text[:200]}\n" if change == "damaged" else "") + kept_text)
        assert status_at_end(response) == "PERMISSION_DENIED"
    for call in lambda: list(watch), lambda: Client(channel).call("ListRuns"):
        with fails_with("PERMISSION_DENIED", "no longer trusts"):
            call()
    assert kept_site.get(OVERVIEW).status == (403 if change == "deleted" else 200)
    assert wait_for(kept_watch.done) if change == "deleted" else kept_watch.is_active()
