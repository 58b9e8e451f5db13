"""libs/rpc as other languages' clients see it, through a service with one method of each kind."""

import contextlib
import errno
import json
import queue
import re
import resource
import signal
import socket
import stat
import time

import grpc
import pytest
from google.protobuf import descriptor_pb2
from grpc import StatusCode
from harness import TIMEOUT, Stub, wait_for
from machine import installed, require

MEBIBYTE = 1 << 20


class Server:
    def __init__(self, w, flags, env):
        self.log = w.root / "echo.log"
        with open(self.log, "w") as log:
            self.process = w.start(f"kiln-echo --listen 127.0.0.1:0 {flags}", env=env, stderr=log)
        wait_for(lambda: " serves " in self.log.read_text() or self.process.poll(), "the server")
        self.address = re.search(r"listening on ([\d.:]+)", self.log.read_text())[1]
        self.channel = grpc.insecure_channel(
            self.address, [("grpc.max_receive_message_length", -1), ("grpc.http2.bdp_probe", 0)]
        )
        self.echo = Stub(self.channel, "libs/rpc/testing/kiln/testing/v1/echo.binpb")
        self.health = Stub(self.channel, "protos/grpc/health/v1/health.binpb")

    def call(self, **fields):
        return self.echo.Echo.future(self.echo.EchoRequest(**fields))

    def seen(self):
        return self.echo.Inspect(self.echo.InspectRequest())

    def at_rest(self, counter):
        """The counter's value once it has stopped growing."""
        last, now = -1, wait_for(lambda: getattr(self.seen(), counter))
        while now != last:
            time.sleep(0.3)
            last, now = now, getattr(self.seen(), counter)
        return now


class Chat:
    """A call that stays under way."""

    def __init__(self, server):
        self.echo, self.requests = server.echo, queue.SimpleQueue()
        self.responses = self.echo.Chat(iter(self.requests.get, None))
        self.say("hello")

    def say(self, text):
        self.requests.put(self.echo.ChatRequest(text=text))
        assert next(self.responses).text == text

    def close(self):
        self.requests.put(None)
        assert list(self.responses) == []


@pytest.fixture
def serve(w):
    with contextlib.ExitStack() as stack:

        def stop(server):
            server.channel.close()
            server.process.terminate()
            assert server.process.wait(TIMEOUT) == 0, server.log.read_text()

        def start(flags="", env=None):
            server = Server(w, flags, env)
            stack.callback(stop, server)
            return server

        yield start


@pytest.fixture
def s(serve):
    return serve()


def failure_of(call):
    with pytest.raises(grpc.RpcError) as raised:
        call()
    return raised.value.code(), raised.value.details()


def test_unary(s):
    text = "é" * 3 * MEBIBYTE
    assert s.call(text=text).result().text == text
    assert s.call().result().text == ""


def test_server_stream(s):
    for count in (0, 1000):
        responses = s.echo.Count(s.echo.CountRequest(count=count))
        assert [response.number for response in responses] == list(range(count))


def test_client_stream(s):
    for count in (0, 1000):
        requests = (s.echo.SumRequest(payload=b"x" * size) for size in range(count))
        assert s.echo.Sum(requests).total_bytes == sum(range(count))


def test_both_ways_in_turn(s):
    requests = queue.SimpleQueue()
    responses = s.echo.Chat(iter(requests.get, None))
    for text in ("one", "two"):
        requests.put(s.echo.ChatRequest(text=text))
        assert next(responses).text == text
    requests.put(None)
    assert list(responses) == []


@pytest.mark.parametrize(
    "number, code",
    [
        (errno.EINVAL, StatusCode.INVALID_ARGUMENT),
        (errno.ENOENT, StatusCode.NOT_FOUND),
        (errno.EACCES, StatusCode.PERMISSION_DENIED),
        (errno.ENOSPC, StatusCode.RESOURCE_EXHAUSTED),
        (errno.EAGAIN, StatusCode.UNAVAILABLE),
        (errno.ENOTTY, StatusCode.INTERNAL),
    ],
)
def test_an_errno_becomes_a_status(s, number, code):
    assert failure_of(s.call(text="the café", fail_with_errno=number).result) == (code, "the café")


def test_a_message_that_is_cut_short_stays_utf8(s):
    _, details = failure_of(s.call(text="é" * 600, fail_with_errno=errno.EINVAL).result)
    assert details == "é" * 511 + "?"


def test_calls_that_make_no_sense(s):
    raw = s.channel.unary_unary
    echo = "/kiln.testing.v1.EchoService/Echo"
    assert failure_of(lambda: raw("/no.Such/Method")(b""))[0] == StatusCode.UNIMPLEMENTED
    assert failure_of(lambda: s.echo.Absent(s.echo.AbsentRequest()))[0] == StatusCode.UNIMPLEMENTED
    assert failure_of(lambda: raw(echo)(b"\xff\xff\xff")) == (
        StatusCode.INVALID_ARGUMENT,
        "the request is not a kiln.testing.v1.EchoRequest",
    )
    no_request = s.channel.stream_unary(echo)
    assert failure_of(lambda: no_request(iter([])))[0] == StatusCode.INVALID_ARGUMENT
    with socket.create_connection(s.address.split(":")) as stranger:
        stranger.sendall(b"GET / HTTP/1.1\r\n\r\n")
    assert s.call(text="alive").result().text == "alive"


def test_a_deadline_reaches_the_handler(s):
    def is_interrupted():
        """On a busy machine the deadline may pass before the handler has begun."""
        call = s.echo.Echo.future(s.echo.EchoRequest(wait_ms=10**7), timeout=0.3)
        assert failure_of(call.result)[0] == StatusCode.DEADLINE_EXCEEDED
        return s.seen().interrupted_count

    wait_for(is_interrupted)


def test_a_cancellation_reaches_the_handler(s):
    call = s.call(wait_ms=10**7)
    wait_for(lambda: s.seen().waiting_count == 1)
    call.cancel()
    wait_for(lambda: s.seen().interrupted_count == 1)


def test_a_cancelled_upload_never_looks_complete(s):
    for done in range(1, 31):
        requests = queue.SimpleQueue()
        call = s.echo.Sum.future(iter(requests.get, None))
        requests.put(s.echo.SumRequest(payload=b"half"))
        wait_for(lambda: s.seen().received_count == done)
        call.cancel()
        wait_for(lambda: s.seen().interrupted_count + s.seen().complete_sum_count >= done)
        requests.put(None)
    assert s.seen().complete_sum_count == 0


def test_a_slow_reader_holds_the_handler_back(s):
    responses = s.echo.Count(s.echo.CountRequest(count=2000, payload_bytes=MEBIBYTE))
    next(responses)
    sent = s.at_rest("sent_count")
    assert sent < 50
    for _ in range(sent + 10):
        next(responses)
    responses.cancel()
    wait_for(lambda: s.seen().interrupted_count == 1)


def test_a_slow_handler_holds_the_writer_back(s):
    produced = []

    def requests():
        for number in range(2000):
            produced.append(number)
            yield s.echo.SumRequest(payload=bytes(MEBIBYTE), wait_ms=10**7)

    call = s.echo.Sum.future(requests())
    assert s.at_rest("received_count") == 1
    time.sleep(0.5)
    assert len(produced) < 100
    call.cancel()


def test_limits(serve):
    s = serve("--max-message-bytes 1000", env={"KILN_MAX_CALLS": "4"})
    assert failure_of(s.call(text="x" * 1001).result)[0] == StatusCode.RESOURCE_EXHAUSTED
    # A call keeps its place for a moment after its answer, so one of these may be turned away.
    held = []

    def is_refused():
        held.append(s.call(wait_ms=10**7))
        time.sleep(0.05)
        return sum(not call.done() for call in held) >= 4 and held[-1].done()

    wait_for(is_refused)
    code, details = failure_of(held[-1].result)
    assert code == StatusCode.RESOURCE_EXHAUSTED and "--max-calls" in details
    for call in held:
        call.cancel()
    wait_for(lambda: s.call().exception() is None)


def test_many_calls_at_once(s):
    calls = [s.call(text=str(number), wait_ms=50) for number in range(300)]
    assert [call.result().text for call in calls] == [str(number) for number in range(300)]


def test_health(s):
    def check(name):
        return s.health.Check(s.health.HealthCheckRequest(service=name)).status

    serving = s.health.HealthCheckResponse.SERVING
    assert check("") == check("kiln.testing.v1.EchoService") == serving
    assert failure_of(lambda: check("other"))[0] == StatusCode.NOT_FOUND
    unknown = s.health.Watch(s.health.HealthCheckRequest(service="other"))
    assert next(unknown).status == s.health.HealthCheckResponse.SERVICE_UNKNOWN


def test_the_health_port_serves_nothing_else_and_outlasts_a_drain(serve):
    s = serve("--health-listen 127.0.0.1:0 --drain-timeout-secs 100")
    port = re.search(r"health checks are on port (\d+)", s.log.read_text())[1]
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        health = Stub(channel, "protos/grpc/health/v1/health.binpb")
        echo = Stub(channel, "libs/rpc/testing/kiln/testing/v1/echo.binpb")
        request, statuses = health.HealthCheckRequest(), health.HealthCheckResponse
        assert health.Check(request).status == statuses.SERVING
        assert failure_of(lambda: echo.Echo(echo.EchoRequest()))[0] == StatusCode.UNIMPLEMENTED
        with contextlib.closing(Chat(s)):
            s.process.terminate()
            wait_for(lambda: health.Check(request).status == statuses.NOT_SERVING)


def test_a_call_outlasts_the_age_of_its_connection(serve):
    s = serve("--max-connection-age-ms 100")
    states = queue.SimpleQueue()
    s.channel.subscribe(states.put)
    with contextlib.closing(Chat(s)) as chat:
        while states.get(timeout=TIMEOUT) != grpc.ChannelConnectivity.READY:
            continue
        assert states.get(timeout=TIMEOUT) == grpc.ChannelConnectivity.IDLE
        chat.say("still there")


def test_sigterm_drains(serve):
    s = serve("--drain-timeout-secs 100")
    watch = s.health.Watch(s.health.HealthCheckRequest())
    assert next(watch).status == s.health.HealthCheckResponse.SERVING
    chat = Chat(s)

    s.process.send_signal(signal.SIGTERM)
    assert next(watch).status == s.health.HealthCheckResponse.NOT_SERVING
    assert failure_of(lambda: next(watch))[0] == StatusCode.UNAVAILABLE
    wait_for(lambda: (error := s.call().exception()) and error.code() == StatusCode.UNAVAILABLE)
    chat.say("during")
    chat.close()
    assert s.process.wait(TIMEOUT) == 0


def test_a_drain_cancels_what_outlasts_it(serve):
    s = serve("--drain-timeout-secs 1")
    call = s.call(wait_ms=10**7, outlast_drain=True)
    wait_for(lambda: s.seen().waiting_count == 1)
    s.process.terminate()
    assert s.process.wait(TIMEOUT) == 0
    assert failure_of(call.result)[0] == StatusCode.UNAVAILABLE
    assert "cancelling 1 unfinished calls" in s.log.read_text()


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection(s, version):
    stub = Stub(s.channel, f"protos/grpc/reflection/{version}/reflection.binpb")
    questions = [
        {"list_services": "*"},
        {"file_containing_symbol": "kiln.testing.v1.EchoService.Chat"},
        {"file_by_filename": "kiln/service/v1/service.proto"},
        {"file_containing_symbol": "no.Such"},
        {"all_extension_numbers_of_type": "kiln.testing.v1.EchoRequest"},
    ]
    listing, symbol, file, missing, extensions = stub.ServerReflectionInfo(
        stub.ServerReflectionRequest(**question) for question in questions
    )

    def files_in(answer):
        found = answer.file_descriptor_response.file_descriptor_proto
        return [descriptor_pb2.FileDescriptorProto.FromString(data).name for data in found]

    assert sorted(service.name for service in listing.list_services_response.service) == [
        "grpc.health.v1.Health",
        "grpc.reflection.v1.ServerReflection",
        "grpc.reflection.v1alpha.ServerReflection",
        "kiln.service.v1.ServerService",
        "kiln.testing.v1.EchoService",
    ]
    assert files_in(symbol) == ["kiln/testing/v1/echo.proto", "kiln/service/v1/service.proto"]
    assert files_in(file) == ["kiln/service/v1/service.proto"]
    assert missing.error_response.error_code == StatusCode.NOT_FOUND.value[0]
    assert extensions.WhichOneof("message_response") == "all_extension_numbers_response"


def test_grpcurl_describes_the_server_and_reads_its_statistics(w, s):
    s.call().result()
    failure_of(s.call(fail_with_errno=errno.EINVAL).result)
    command = [installed("grpcurl"), "-plaintext", s.address]
    assert b"rpc Chat ( stream" in w.must([*command, "describe"]).stdout
    stats = json.loads(w.must([*command, "kiln.service.v1.ServerService/GetStats"]).stdout)
    assert (stats["name"], stats["pid"]) == ("kiln-echo", s.process.pid)
    assert int(stats["residentBytes"]) > MEBIBYTE
    (echo,) = (row for row in stats["methods"] if row["path"].endswith("/Echo"))
    assert (echo["callCount"], echo["errorCount"]) == ("2", "1")


def test_json_logs(serve):
    s = serve("--log-format json", env={"KILN_LOG_LEVEL": "debug", "KILN_LOG_FORMAT": "text"})
    failure_of(s.call(text='a "line"\nbreak', fail_with_errno=errno.EIO).result)
    events = [json.loads(line) for line in s.log.read_text().splitlines()]
    assert all(sorted(event) == ["level", "message", "program", "time"] for event in events)
    (error,) = (event["message"] for event in events if event["level"] == "error")
    assert error == '/kiln.testing.v1.EchoService/Echo: a "line"\nbreak'


def test_the_local_socket_is_private_and_has_one_server(w, s):
    assert stat.S_IMODE((w.kiln_dir / "run").stat().st_mode) == 0o700
    second = w.run("kiln-echo")
    assert second.returncode == 1 and f"as process {s.process.pid}".encode() in second.stderr
    with grpc.insecure_channel(f"unix:{w.kiln_dir}/run/echo.sock") as channel:
        assert channel.unary_unary("/kiln.testing.v1.EchoService/Echo")(b"") == b""


def test_a_port_that_is_taken(w, s):
    done = w.run(f"kiln-echo --dir other --listen {s.address}")
    assert done.returncode == 1 and b"it is in use" in done.stderr


@pytest.mark.parametrize(
    "address, message",
    [
        ("0.0.0.0:0", "or else --insecure"),
        ("[::]:0", "or else --insecure"),
        ("8080", "is not HOST:PORT"),
        (":8080", "is not HOST:PORT"),
        ("127.0.0.1:65536", "is not HOST:PORT"),
    ],
)
def test_addresses_that_are_refused(w, address, message):
    done = w.run(f"kiln-echo --listen {address}")
    assert done.returncode == 1 and message in done.stderr.decode()


def test_insecure_allows_any_address(w):
    """In a network namespace of its own, which has no way out."""
    require("network namespaces")
    done = w.must("unshare -rn kiln-echo --listen 0.0.0.0:5000 --insecure --idle-timeout-secs 1")
    assert b"listening on 0.0.0.0:5000" in done.stderr and b"draining: idle" in done.stderr


def test_a_server_that_can_accept_no_more_leaves(w):
    server = Server(w, "", {})
    try:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (40, 40))
        host, port = server.address.split(":")
        with contextlib.ExitStack() as stack:
            for _ in range(40):
                stack.enter_context(socket.create_connection((host, port)))
            wait_for(lambda: "draining" in server.log.read_text(), "the server to notice")
        assert server.process.wait(TIMEOUT) == 1
        assert "could not accept a connection" in server.log.read_text()
    finally:
        server.process.kill()
