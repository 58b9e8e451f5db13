"""kiln-gpu's buffers and graphs, through gRPC."""

import concurrent.futures
import errno
import itertools
import json
import mmap
import os
import resource
import struct
import sys

import grpc
import pytest
from gpu_harness import (
    DISCRETE,
    EVERY_FAMILY,
    MIB,
    PLAIN,
    PROTO,
    compile_shader,
    fill,
    node,
    noise,
    view,
)
from harness import RUNFILES, Stub
from store_harness import Store, fails_with


@pytest.mark.parametrize("layer", [None, DISCRETE])
def test_a_graph_on_all_lanes_and_its_counters(start_gpu, layer):
    g = start_gpu(layer=layer, allow_spirv=1)
    s = g.session()
    numbers = range(1000)
    host = s.buffer_of(struct.pack("1000I", *numbers), "HOST")
    source, target, copy, back = (
        s.buffer(4000),
        s.buffer(4000),
        s.buffer(4000),
        s.buffer(4000, "HOST"),
    )
    compute = {
        "shader_id": s.call("CreateShader", spirv=compile_shader(g.w)).shader_id,
        "bindings": [view(source), view(target)],
        "group_counts": [16],
        "constants": struct.pack("II", 1000, 3),
    }
    graph = s.graph(
        node("upload", host, source),
        fill(target, 5),
        {"compute": compute},
        node("copy", target, copy),
        node("download", view(copy, 400), view(back, 400)),
    )
    s.call("Release", id=compute["shader_id"])
    completions = [s.submit(graph) for _ in range(3)]
    # It waits for them by itself.
    assert s.download(back) == bytes(400) + struct.pack("900I", *(n + 15 for n in numbers[100:]))
    assert [s.state(each, 0)[0] for each in completions] == ["SUCCEEDED"] * 3
    expected = {
        "native_graphs_prepared": 1,
        "copy_streams_created": 3,
        "allocations": 5,
        "imports": 0,
        "submissions": 3,
        "completions": 3,
        "copied_bytes": 3 * 11600,
        "uploaded_bytes": 3 * 4000,
        "downloaded_bytes": 3 * 3600,
        "device_copied_bytes": 3 * 4000,
        # Two buffers zeroed, a write both ways, and a read, in atoms of 64 bytes.
        "cache_maintenance_bytes": 2 * 4096 + 3 * 4032 if layer else 0,
        "live_bytes": 20000,
        "peak_bytes": 20000,
    }
    assert dict(list(g.json("stats").items())[:13]) == expected
    assert "3 submitted, 3 ended" in g.w.kiln("gpu stats")


@pytest.mark.parametrize("memory", ["DEVICE", "HOST", "SHARED"])
def test_streams_of_any_size_at_any_offset(g, memory):
    s = g.session()
    data = noise(20 * MIB + 11)
    buffer = s.buffer(len(data) + 10, memory)
    assert s.upload(view(buffer, 7), data, piece=3 * MIB + 1) == len(data)
    assert s.download(buffer) == bytes(7) + data + bytes(3)
    assert s.download(view(buffer, 8, 2)) == data[1:3]


def test_each_mistake_has_its_error(start_gpu):
    g = start_gpu(budget="16M", client_quota="12M")
    s = g.session()
    a, b = s.buffer(1000), s.buffer(1000)
    with fails_with(
        "OUT_OF_RANGE", "1 bytes at the offset 1000 are out of range for a buffer of 1000"
    ):
        s.download(view(a, 1000, 1))
    with fails_with("OUT_OF_RANGE", "node 1: 8 bytes at the offset 18446744073709551612"):
        s.graph(fill(a, 0), fill(view(a, 2**64 - 4, 8), 0))
    with fails_with("OUT_OF_RANGE", "more than the expected 10 bytes"):
        s.upload(view(a, 0, 10), bytes(11))
    with fails_with("INVALID_ARGUMENT", "make a cycle, each to run before the next: 0 -> 1 -> 0"):
        s.graph(fill(a, 1, after=[1]), node("copy", a, b))
    with fails_with("INVALID_ARGUMENT", "node 0: it is no upload"):
        s.graph({})
    with fails_with("INVALID_ARGUMENT", "node 0: a view is missing"):
        s.graph({"copy": {"source": view(a)}})
    with fails_with("INVALID_ARGUMENT", "no Memory with the number 9"):
        s.call("CreateBuffer", size_bytes=1, memory=9)
    with fails_with("NOT_FOUND", f"this session has no graph {a}"):
        s.submit(a)
    with fails_with("RESOURCE_EXHAUSTED", "the quota of 12.0 MiB is exhausted"):
        s.buffer(12 * MIB)
    s.buffer(10 * MIB)
    other = g.session(quota_bytes=8 * MIB)
    assert (s.first.quota_bytes, other.first.quota_bytes) == (12 * MIB, 8 * MIB)
    with fails_with("RESOURCE_EXHAUSTED", "the budget of 16.0 MiB is exhausted"):
        other.buffer(7 * MIB)
    s.call("FreeBuffer", buffer_id=a)
    with fails_with("NOT_FOUND", f"no buffer {a}"):
        s.call("FreeBuffer", buffer_id=a)
    assert (g.stats().allocations, g.stats().live_bytes) == (3, 10 * MIB + 1000)


@pytest.mark.parametrize("memory", ["DEVICE", "HOST", "SHARED"])
def test_no_client_sees_the_bytes_of_another(g, memory):
    first, second = g.session(), g.session()
    secret = first.buffer_of(b"\xee" * 70000, memory)
    graph = first.graph(fill(secret, 0xEEEEEEEE))
    completion = first.submit(graph)
    own = second.buffer(70000, "HOST")
    for attempt in (
        lambda: second.download(secret),
        lambda: second.upload(secret, b"x"),
        lambda: second.graph(node("copy", secret, own)),
        lambda: second.call("FreeBuffer", buffer_id=secret),
        lambda: second.submit(graph),
        lambda: second.state(completion),
        lambda: second.call("Cancel", completion_id=completion),
        lambda: second.call("Release", id=graph),
    ):
        with fails_with("NOT_FOUND", "this session has no"):
            attempt()
    for guess in "", first.name[:-1], first.name + "0":
        with fails_with("NOT_FOUND", "no such session"):
            list(g.call("Download", session=guess, source=view(secret)))
    assert first.download(secret) == b"\xee" * 70000
    first.close()
    g.wait_for(live_bytes=70000)
    assert second.download(second.buffer(70000, memory)) == bytes(70000)


def test_work_in_flight(start_gpu):
    g = start_gpu(layer=PLAIN)
    s = g.session()
    buffer = s.buffer(1000)
    graph = s.graph(fill(buffer, 0x01010101), slot_count=2)
    g.control.held_families = EVERY_FAMILY
    running, waiting = s.submit(graph), s.submit(graph)
    assert s.submit(graph) is None
    assert s.state(running, 0) == s.state(waiting, 150) == ("PENDING", "")
    with fails_with("ABORTED", "the buffer is in use by work in flight"):
        s.call("FreeBuffer", buffer_id=buffer)
    with fails_with("ABORTED", "in use"):
        s.download(buffer, refuses_to_wait=True)
    with fails_with("ABORTED", "in use"):
        s.upload(buffer, b"x", refuses_to_wait=True)
    assert not s.call("Cancel", completion_id=running).is_cancelled
    assert s.call("Cancel", completion_id=waiting).is_cancelled
    assert s.state(waiting, 0) == ("CANCELLED", "")
    s.call("Release", id=running)
    s.call("Release", id=graph)
    assert (g.stats().submissions, g.stats().completions) == (2, 1)
    g.control.held_families = 0
    assert s.download(buffer) == b"\1" * 1000
    s.call("FreeBuffer", buffer_id=buffer)
    g.wait_for(live_bytes=0)


def test_no_session_takes_all_that_there_is(start_gpu):
    g = start_gpu(layer=PLAIN, client_quota="8M")
    greedy, modest = g.session(), g.session()
    buffer = greedy.buffer(MIB)
    with fails_with("RESOURCE_EXHAUSTED", "writes at most 4 times its session's quota of 8.0 MiB"):
        greedy.graph(*[fill(buffer, 0)] * 33)
    for _ in range(255):
        greedy.buffer(1, "SHARED")
    with fails_with("RESOURCE_EXHAUSTED", "a shared one counts as 64"):
        greedy.buffer(1, "SHARED")
    graphs = [greedy.graph(fill(buffer, 1), slot_count=64) for _ in range(5)]
    own = modest.graph(fill(modest.buffer(4), 1))
    g.control.held_families = EVERY_FAMILY
    accepted = list(filter(None, map(greedy.submit, graphs * 64)))
    assert len(accepted) == 256 and modest.submit(own)
    # They are cancelled with the session even if it has forgotten them.
    for completion in accepted:
        greedy.call("Release", id=completion)
    greedy.close()
    g.wait_for(completions=255)


def test_shared_buffers_leave_the_service_descriptors(g):
    resource.prlimit(g.w.daemon_pids("gpu")[-1], resource.RLIMIT_NOFILE, (200, 200))
    s = g.session()
    for _ in range(100):
        s.buffer(1, "SHARED")
    with fails_with("RESOURCE_EXHAUSTED", "100 shared buffers at most"):
        s.buffer(1, "SHARED")
    assert g.json("stats")["live_bytes"] == 100


CLIENT = f"""
import sys; sys.path.append("{RUNFILES}/integration_tests")
import grpc, gpu_harness as h
g = h.Gpu.__new__(h.Gpu)
g.stub = h.Stub(grpc.insecure_channel(sys.argv[1]), h.PROTO)
s = g.session()
graph = s.graph(h.node("upload", s.buffer(3 << 20, "HOST"), s.buffer(3 << 20, "SHARED")))
print(flush=True), input()
print([s.submit(graph) for _ in range(3)], flush=True), input()
"""


def test_a_killed_client_leaves_nothing(start_gpu):
    g = start_gpu(layer=PLAIN)
    stays = g.session()
    buffer = stays.buffer_of(b"stays")
    before = g.stats()
    env = {name: os.environ[name] for name in ("TEST_SRCDIR", "KILN_TEST_TOOLS")}
    client = g.spawn([sys.executable, "-Bc", CLIENT, g.address], env=env, stdin=-1)
    assert client.stdout.readline(), client.stderr.read()
    g.control.held_families = EVERY_FAMILY
    client.stdin.write(b"\n"), client.stdin.flush()
    assert client.stdout.readline()
    client.kill()
    # Two replays are cancelled. The first is on the device, and keeps its buffers.
    g.wait_for(session_count=1, completions=before.completions + 2)
    assert g.stats().live_bytes == before.live_bytes + 6 * MIB
    g.control.held_families = 0
    g.wait_for(live_bytes=before.live_bytes, free_bytes=before.free_bytes)
    assert g.stats().uploaded_bytes == before.uploaded_bytes + 3 * MIB
    assert stays.download(buffer) == b"stays"


def test_spirv_is_refused_by_default(g):
    with fails_with("PERMISSION_DENIED", "--gpu-allow-spirv"):
        g.session().call("CreateShader", spirv=compile_shader(g.w))


def test_only_valid_shaders_of_storage_buffers_are_taken(start_gpu):
    g = start_gpu(allow_spirv=1)
    s = g.session()
    good = compile_shader(g.w)
    # It is whole, but lacks the end of its function.
    with fails_with("INVALID_ARGUMENT", "not valid SPIR-V for Vulkan 1.2"):
        s.call("CreateShader", spirv=good[:-4])
    with fails_with("INVALID_ARGUMENT", "not a SPIR-V module"):
        s.call("CreateShader", spirv=good[:-1])
    start = "#version 450\nlayout(local_size_x = 1) in;\n"
    for declaration, status, words in [
        ("layout(binding = 2) uniform U { uint x; };", "UNIMPLEMENTED", "binding 2 is not"),
        ("layout(binding = 0, set = 1) buffer B { uint x; };", "UNIMPLEMENTED", "in set 0"),
        ("layout(binding = 0) buffer B { uint x; } b[2];", "UNIMPLEMENTED", "one storage buffer"),
        ("layout(binding = 0, r32f) uniform image2D i;", "UNIMPLEMENTED", "storage buffer"),
        ("shared uint s[65536];", "RESOURCE_EXHAUSTED", "shared variables exceed"),
        ("layout(push_constant) uniform P { uint a; vec4 b[8]; };", "RESOURCE_EXHAUSTED", "128"),
        ("layout(local_size_y = 64, local_size_z = 64) in;", "RESOURCE_EXHAUSTED", "1 x 64 x 64"),
        ("layout(binding = 16) buffer B { uint x; };", "RESOURCE_EXHAUSTED", "highest can be 15"),
    ]:
        with fails_with(status, words):
            s.call(
                "CreateShader", spirv=compile_shader(g.w, start + declaration + "void main() {}")
            )
    most = "layout(push_constant) uniform P { uint a; mat3 m; vec4 b[4]; }; shared vec4 s[1024];"
    s.call("CreateShader", spirv=compile_shader(g.w, start + most + "void main() {}"))
    # One for Vulkan 1.0 declares its buffers in another way. Neither can write to a blob.
    blob = s.call("OpenBlob", digest=g.put(struct.pack("I", 7))).buffer_id
    target = s.buffer(4)
    for spirv in good, compile_shader(g.w, flags="-V"):
        compute = {"shader_id": s.call("CreateShader", spirv=spirv).shader_id}
        compute["constants"] = struct.pack("II", 1, 1)
        s.run({"compute": compute | {"bindings": [view(blob), view(target)]}})
        with fails_with("PERMISSION_DENIED", "binding 1: the buffer is read-only"):
            s.graph({"compute": compute | {"bindings": [view(target), view(blob)]}})
    assert s.download(target) == struct.pack("I", 14)


def test_shared_buffers_pass_to_and_from_a_process(g):
    s, link = g.session(), g.link()
    buffer = s.buffer(5000, "SHARED", sharing="SHARING_HOST_MEMORY")
    reply = link.ask(2, owner=s.name, buffer_id=buffer)
    assert (reply["code"], reply["sharing"], reply["size"]) == (0, 3, 5000)
    s.run(fill(buffer, 0x03030303))
    with mmap.mmap(reply["fds"][0], reply["allocation"]) as memory:
        assert memory[:] == b"\3" * 5000 + bytes(8192 - 5000)

    fd = os.memfd_create("", os.MFD_ALLOW_SEALING)
    os.write(fd, noise(8192))
    imported = link.ask(3, [fd], owner=s.name, sharing=3, size=8000)["buffer_id"]
    device = s.buffer(8000)
    s.run(node("upload", imported, device))
    assert s.download(device) == noise(8192)[:8000]
    assert g.stats().imports == 1

    descriptors = f"/proc/{g.w.daemon_pids('gpu')[-1]}/fd"
    before = len(os.listdir(descriptors))
    pipe = os.pipe()
    for code, fds, fields, error, words in [
        (2, [], {"buffer_id": device}, errno.EINVAL, "only a shared buffer"),
        (3, [], {"sharing": 3, "size": 1}, errno.EINVAL, "no descriptor"),
        (3, [fd, fd, fd], {"sharing": 3, "size": 9000}, errno.ERANGE, "the memfd has 8192 bytes"),
        (3, pipe, {"sharing": 3, "size": 1}, errno.EINVAL, "must be a memfd"),
        (3, pipe, {"sharing": 2, "size": 1}, errno.EINVAL, "not one of memory"),
        (3, [fd], {"sharing": 2, "size": 1}, errno.EINVAL, "of another device or driver"),
        (3, [fd], {"sharing": 1, "size": 1}, errno.ENOSYS, "dma-buf"),
        (3, [fd], {"sharing": 77, "size": 1}, errno.EINVAL, "no way of sharing"),
        (9, [fd], {}, errno.ENOSYS, "no request with the number 9"),
    ]:
        reply = link.ask(code, fds, owner=s.name, **fields)
        assert (reply["code"], words in reply["text"]) == (-error, True), reply["text"]
    assert link.ask(2, owner="")["code"] == -errno.ENOENT
    assert len(os.listdir(descriptors)) <= before
    assert link.ask(1, magic=b"GET ")["code"] == -errno.EPROTO


def test_the_service_recovers_from_a_lost_device(start_gpu):
    g = start_gpu(layer=PLAIN, validates=False)
    s = g.session()
    link = g.link()
    assert link.ask(1, text=g.put(b"pinned", pins=True))["code"] == 0
    reservation = g.call("Reserve", size_bytes=MIB)
    assert next(reservation).is_admitted
    buffer = s.buffer(1000)
    graph = s.graph(fill(buffer, 1))
    g.control.held_families = EVERY_FAMILY
    completions = [s.submit(graph), s.submit(graph)]
    g.control.refuses_devices = 1
    g.control.loss_count += 1
    for completion in completions:
        assert s.state(completion) == ("FAILED", "replay the graph: the device is lost")
    assert next(s.stream).device_loss_count == 1
    with fails_with("UNAVAILABLE", "the device is lost, and not back yet"):
        s.buffer(1)

    g.control.held_families = g.control.refuses_devices = 0
    with fails_with("NOT_FOUND", "the device was lost"):
        s.download(buffer)
    g.wait_for(live_bytes=0, free_bytes=g.stats().budget_bytes - MIB)
    stats = g.stats()
    assert (stats.device_loss_count, stats.live_bytes, stats.blob_count) == (1, 0, 0)
    assert (stats.submissions, stats.completions, stats.allocations) == (4, 4, 3)
    assert s.download(s.buffer_of(b"again")) == b"again"
    assert len(g.w.daemon_pids("gpu")) == 1


def test_many_clients_at_once_while_the_device_is_lost_again_and_again(start_gpu):
    g = start_gpu(layer=DISCRETE, validates=False, budget="24M")

    def work(seed):
        s, done = g.session(), 0
        # Any number of rounds can fail while the device is away.
        rounds = itertools.takewhile(lambda round: round < 25 or done < 10, itertools.count())
        for round in rounds:
            data = noise(1000 + 70000 * (round % 25), round % 5)
            g.control.loss_count += seed == 0 and round in (7, 15, 23)
            assert round < 10_000
            try:
                blob = s.call("OpenBlob", digest=g.put(data)).buffer_id
                back = s.buffer(len(data), "HOST")
                graph = s.graph(node("download", blob, back))
                if s.state(s.submit(graph))[0] == "SUCCEEDED":
                    assert s.download(back) == data
                    done += 1
                s.call("Release", id=graph)
                s.call("FreeBuffer", buffer_id=blob), s.call("FreeBuffer", buffer_id=back)
            except grpc.RpcError as error:
                assert "lost" in error.details() or "not resident" in error.details()
        s.close()
        return done

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert min(pool.map(work, range(4))) >= 10
    g.wait_for(session_count=0, live_bytes=g.stats().blob_bytes, completions=g.stats().submissions)
    assert g.stats().peak_bytes <= 24 * MIB


@pytest.mark.parametrize("layer", [None, DISCRETE])
def test_the_lanes_become_a_run(start_gpu, layer):
    g = start_gpu(layer=layer)
    s = g.session()
    host, device = s.buffer(8 * MIB, "HOST"), s.buffer(8 * MIB)
    nodes = (
        node("upload", host, device),
        fill(device, 1),
        node("download", device, host),
    )
    graph = s.graph(*nodes, label="step é")
    for _ in range(5):
        assert s.state(s.submit(graph))[0] == "SUCCEEDED"
    run = g.w.kiln("gpu trace").strip()
    top = json.loads(g.w.kiln(f"trace top {run} --json"))
    lanes = g.w.kiln(f"trace export {run} --format chrome")
    assert len(top["threads"]) == 3
    assert all(f'"{name}"' in lanes for name in ("upload", "compute", "download"))
    assert {f["symbol"]: f["calls"] for f in top["functions"]} == {"step é": 15, "zero": 1}
    assert json.loads(g.w.kiln(f"trace show {run} --json"))["run"]["warnings"] == []
    events = [e for e in json.loads(g.w.kiln("gpu trace -o -"))["traceEvents"] if e["ph"] == "X"]
    assert sum(event["args"]["bytes"] for event in events) == g.stats().copied_bytes
    # Each waited for the one before it.
    events.sort(key=lambda event: (event["ts"], event["dur"]))
    assert all(a["ts"] + a["dur"] < b["ts"] + 0.01 for a, b in zip(events, events[1:]))


class Server(Store):
    program = "kiln-gpu"


def test_over_tcp_with_tokens(g):
    w = g.w
    tokens = w.write("tokens", "read-only reader-secret", "read-write writer-secret")
    server = Server(w, f"--auth-tokens {tokens}")
    try:
        writer = {"KILN_GPU": server.url, "KILN_TOKEN": "writer-secret"}
        reader = writer | {"KILN_TOKEN": "reader-secret"}
        digest = w.must("kiln gpu put -", input=b"far", env=writer).stdout.decode().strip()
        assert w.must(f"kiln gpu get {digest}", env=reader).stdout == b"far"
        assert w.must("kiln gpu run --reserve 1M echo ran", env=writer).stdout == b"ran\n"
        assert w.run("kiln gpu run --reserve 1M true", env=reader).returncode == 125
        stub = Stub(server.client.channel, PROTO)
        with fails_with("PERMISSION_DENIED"):
            metadata = [("authorization", "Bearer reader-secret")]
            next(stub.OpenSession(stub.OpenSessionRequest(), metadata=metadata))
        assert g.resident() == []
    finally:
        server.stop()
