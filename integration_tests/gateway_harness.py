"""What the tests of the gateway share: replicas, a gateway before them, and its two clients."""

import contextlib
import http.client
import json
import os
import re
import signal
import ssl
import urllib.parse
from collections import namedtuple
from pathlib import Path

import grpc
import trace_harness
from harness import TIMEOUT, Stub, suspend, wait_for
from heap_harness import Heap
from store_harness import Store

SERVICES = "cache", "store", "trace", "heap", "gpu"
# Markup, quotes, and the start of a header and of a metric.
NASTY = "<img src=x onerror=alert(1)>\"'\\ é\r\nSet-Cookie: a=b\nkiln_forged 1"
# No test's machine is so busy that a replica takes this long.
PATIENT = "--deadline 60s"

Reply = namedtuple("Reply", "status headers body")


def node_env():
    modules = Path(os.environ["KILN_TEST_NODE_MODULES"])
    assert modules.is_dir(), "the npm packages are not installed; tools/test installs them"
    return {"NODE_PATH": str(modules), "PATH": f"{os.environ['PATH']}:/usr/local/bin:/usr/bin"}


class Replica(Store):
    def __init__(self, w, service, *arguments, **options):
        self.service, self.program = service, f"kiln-{service}"
        super().__init__(w, *arguments, **options)
        self.own = {"KILN_DIR": str(self.dir)}
        self.t, self.h = trace_harness.Tracer(w, **self.own), Heap(w, **self.own)

    def json(self, command):
        return json.loads(self.w.must(f"kiln {command} --json", env=self.own).stdout)

    def call_count(self):
        """Of those under way, apart from this question."""
        with grpc.insecure_channel(f"unix:{self.dir}/run/{self.service}.sock") as channel:
            stub = Stub(channel, "protos/kiln/service/v1/service.binpb")
            return stub.GetStats(stub.GetStatsRequest(), timeout=TIMEOUT).active_call_count - 1

    @contextlib.contextmanager
    def stopped(self):
        suspend(self.process.pid)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)


class Site:
    """A gateway's HTTP side."""

    def __init__(self, url, context=None, **headers):
        self.url, self.context, self.headers = url, context, headers

    def connect(self):
        host = urllib.parse.urlsplit(self.url).netloc
        if self.context:
            return http.client.HTTPSConnection(host, timeout=TIMEOUT, context=self.context)
        return http.client.HTTPConnection(host, timeout=TIMEOUT)

    @contextlib.contextmanager
    def open(self, path, verb="GET", **headers):
        """Names of headers have "_" for "-"."""
        headers = {key.replace("_", "-"): value for key, value in (self.headers | headers).items()}
        with contextlib.closing(self.connect()) as connection:
            connection.request(verb, path, headers=headers)
            with connection.getresponse() as response:
                yield response

    def get(self, path, verb="GET", **headers):
        with self.open(path, verb, **headers) as response:
            return Reply(response.status, response.headers, response.read())

    def ask(self, method, **fields):
        return self.get(api_path(method, **fields))

    def pages(self, method, **fields):
        reply = self.ask(method, **fields)
        assert reply.status == 200, reply.body
        return [json.loads(line) for line in reply.body.splitlines()]

    def json(self, method, **fields):
        (page,) = self.pages(method, **fields)
        return page

    def overview(self):
        return self.json("gateway/GetOverview")["overview"]

    def healths(self):
        rows = self.overview()["instances"]
        return {row["address"]: row["health"].removeprefix("HEALTH_") for row in rows}


def api_path(method, **fields):
    return f"/api/v1/{method}?{urllib.parse.urlencode(fields, doseq=True)}"


def error_of(reply):
    error = json.loads(reply.body)["error"]
    return reply.status, error["status"], error["message"]


def trusting(authority, *own_files):
    context = ssl.create_default_context(cafile=authority.certificate)
    if own_files:
        context.load_cert_chain(*own_files)
    return context


class Gateway(trace_harness.Server):
    program = "kiln-gateway"

    def __init__(self, w, flags="", **options):
        super().__init__(w, f"--http 127.0.0.1:0 {flags}", **options)
        self.site = Site(re.search(r"the web UI is at (\S+)", self.log.read_text())[1])
        self.stub = Stub(self.channels[-1], "protos/kiln/gateway/v1/gateway.binpb")
        self.heap = Stub(self.channels[-1], "protos/kiln/heap/v1/heap.binpb")
        self.h = Heap(w, KILN_GATEWAY=self.url)

    def overview(self, timeout=TIMEOUT):
        return self.stub.GetOverview(self.stub.GetOverviewRequest(), timeout=timeout).overview

    def wait_for(self, health, *replicas):
        def holds():
            healths = self.site.healths()
            return all(healths.get(replica.address) == health for replica in replicas)

        wait_for(holds, f"replicas to be {health}")


class Farm:
    def __init__(self, w):
        self.w = w
        self.replicas = []
        self.stack = contextlib.ExitStack()
        self.close = self.stack.close

    def add(self, service, *arguments, **options):
        self.replicas.append(Replica(self.w, service, *arguments, **options))
        self.stack.callback(self.replicas[-1].stop)
        return self.replicas[-1]

    def gateway(self, flags=PATIENT, replicas=None, **options):
        """By default it is before all replicas so far."""
        replicas = self.replicas if replicas is None else replicas
        sources = " ".join(f"--{replica.service}-at {replica.url}" for replica in replicas)
        gateway = Gateway(self.w, f"{sources} {flags}", **options)
        self.stack.callback(gateway.stop)
        return gateway


def channel_with(gateway, authority, token=None):
    credentials = grpc.ssl_channel_credentials(authority.certificate.read_bytes())
    if token:
        with_token = grpc.access_token_call_credentials(token)
        credentials = grpc.composite_channel_credentials(credentials, with_token)
    gateway.channels.append(grpc.secure_channel(gateway.address, credentials))
    return gateway.channels[-1]
