"""Resident blobs, and the commands of `kiln gpu`."""

import concurrent.futures
import mmap
import os
import threading

import pytest
from gpu_harness import CHECK, DISCRETE, MIB, NO_DRIVER, NO_FDS, fill, node, noise, sha256
from harness import RUNFILES, not_sanitized, process_state, wait_for
from store_harness import fails_with


@pytest.mark.parametrize("size", [0, 1, 20 * MIB + 1])
def test_put_once_and_get(g, size):
    w, data = g.w, noise(size)
    (w / "in put é").write_bytes(data)
    for _ in range(2):
        assert w.must("kiln gpu put 'in put é'").stdout.decode() == sha256(data) + "\n"
    assert w.must("kiln gpu put -", input=data).stdout.decode() == sha256(data) + "\n"
    stats = g.stats()
    assert (stats.uploaded_bytes, stats.live_bytes, stats.blob_hit_count) == (size, size, 2)
    w.must(f"kiln gpu get {sha256(data)} -o 'out put'")
    assert (w / "out put").read_bytes() == data
    assert w.must(f"kiln gpu get sha256:{sha256(data).upper()}/{size}").stdout == data
    assert sha256(data) in w.kiln("gpu list")


def test_mistakes_are_named_and_harm_no_file(g):
    w, digest = g.w, g.put(b"four")
    w.write("precious", "kept")
    for command, words in [
        (f"get {sha256(b'')} -o precious", "is not resident"),
        ("get 1234 -o precious", '"1234" is no digest'),
        (f"get {digest}/5 -o precious", "has 4 bytes, not 5"),
        (f"get {digest} -o missing/file", "write to missing/file: No such file"),
        (f"get {digest} -o /dev/full", "No space left"),
        (f"put {sha256(b'x')}/1", "started without KILN_REMOTE"),
        ("put missing", "open missing: No such file"),
        ("put .", "Is a directory"),
        ("put", "name a file or a digest"),
        (f"rm {sha256(b'')}", "is not resident"),
    ]:
        done = w.run(f"kiln gpu {command}")
        assert (done.returncode, done.stdout) == (1, b"") and words in done.stderr.decode(), done
    assert os.listdir(w.dir) == ["precious"] and (w / "precious").read_text() == "kept\n"
    for data, status in (
        (b"fivE", "INVALID_ARGUMENT"),
        (b"fiv", "INVALID_ARGUMENT"),
        (b"fives", "OUT_OF_RANGE"),
    ):
        with fails_with(status):
            g.send("PutBlob", data, digest=f"{sha256(b'five')}/4")
    assert g.resident() == [digest] and g.stats().live_bytes == 4


def test_racing_clients_upload_it_once(g):
    data = noise(30 * MIB)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert set(pool.map(g.put, [data] * 4)) == {sha256(data)}
    assert (g.stats().uploaded_bytes, g.stats().blob_load_count) == (len(data), 1)


def test_an_upload_that_stalls_is_overtaken(g):
    data, resumes = noise(4 * MIB), threading.Event()

    def requests():
        yield g.request("PutBlob", digest=f"{sha256(data)}/{len(data)}", data=data[:MIB])
        resumes.wait()
        yield g.request("PutBlob", data=data[MIB:])

    stalled = g.stub.PutBlob.future(requests())
    try:
        g.wait_for(live_bytes=len(data))
        assert g.put(data) == sha256(data) and not stalled.done()
    finally:
        resumes.set()
    assert stalled.result().blob.digest == sha256(data)
    g.wait_for(live_bytes=len(data), blob_count=1)


def test_blobs_go_only_for_what_they_can_make_room_for(start_gpu):
    g = start_gpu(layer=DISCRETE, budget="6150K", client_quota="9M")
    s, blobs = g.session(), [g.put(noise(MIB, i)) for i in range(5)]
    s.buffer(1000, "HOST")
    # Its size would fit, but not the whole pages that it takes.
    with fails_with("RESOURCE_EXHAUSTED", "too little"):
        s.buffer(g.stats().free_bytes + 5 * MIB, "SHARED")
    # Now it is the driver that has no more.
    g.control.max_allocation_count = 1
    with fails_with("RESOURCE_EXHAUSTED", "out of memory"):
        s.buffer(300_000, "HOST")
    assert g.resident() == blobs
    with fails_with("RESOURCE_EXHAUSTED", "out of memory"):
        s.buffer(300_000)
    assert g.resident() == blobs[1:]


def test_eviction_takes_the_least_recently_used_that_is_neither_pinned_nor_in_use(start_gpu):
    g = start_gpu(budget="10M", client_quota="10M", pin_limit="3M")
    s = g.session()
    pinned, used, old, touched, young = (g.put(noise(2 * MIB, i), pins=i == 0) for i in range(5))
    buffer = s.call("OpenBlob", digest=used).buffer_id
    for digest in old, young, touched:
        g.w.kiln(f"gpu put {digest}")
    new = g.put(noise(MIB, 9))
    assert g.resident() == [pinned, used, young, touched, new]
    # Nothing goes for what cannot fit anyway.
    with fails_with("RESOURCE_EXHAUSTED", "the budget of 10.0 MiB is exhausted"):
        s.buffer(7 * MIB)
    with fails_with("RESOURCE_EXHAUSTED", "--gpu-pin-limit is 3.0 MiB"):
        g.put(noise(2 * MIB, 7), pins=True)
    assert len(g.resident()) == 5
    s.buffer(5 * MIB)
    assert g.resident() == [pinned, used, new]
    rows = g.json("list")["blobs"]
    assert [(row["is_pinned"], row["is_in_use"]) for row in rows] == [(1, 0), (0, 1), (0, 0)]
    g.w.kiln(f"gpu unpin {pinned}")
    s.call("FreeBuffer", buffer_id=buffer)
    s.buffer(5 * MIB)
    assert g.resident() == [] and g.stats().blob_eviction_count == 6


def test_a_session_reads_a_blob_with_no_copy_and_cannot_change_it(g):
    data = noise(MIB)
    s = g.session(quota_bytes=4096)
    blob = s.call("OpenBlob", digest=g.put(data)).buffer_id
    with fails_with("PERMISSION_DENIED", "read-only"):
        s.upload(blob, b"x")
    with fails_with("PERMISSION_DENIED", "read-only"):
        s.graph(fill({"buffer_id": blob, "size_bytes": 4}, 0))
    g.w.kiln(f"gpu rm {sha256(data)}")
    back = s.buffer(100, "HOST")
    s.run(node("download", {"buffer_id": blob, "offset_bytes": MIB - 100}, back))
    assert s.download(back) == data[-100:]
    assert (g.stats().device_copied_bytes, g.stats().live_bytes, g.resident()) == (0, MIB + 100, [])


def test_a_digest_of_the_shared_store(w, store, start_gpu):
    w.env["KILN_REMOTE"] = store.url
    g = start_gpu(budget="20M")
    g.build_example()
    names = {}
    for data in noise(100), noise(9 * MIB), noise(200):
        names["{hash}/{size_bytes}".format(**store.client.put(data))] = data
    small, large, third = names
    for name in small, large, large:
        assert w.kiln(f"gpu put {name}") == name[:64] + "\n"
    assert store.stats()["blob_hit_count"] == 2
    assert w.must(f"kiln gpu get {large}").stdout == names[large]
    assert w.must(f"./read_blob {third}").stdout == names[third]
    done = w.run(f"kiln gpu put {sha256(b'absent')}/{15 * MIB}")
    assert done.returncode == 1 and f"from the store at {store.address}" in done.stderr.decode()
    assert len(g.resident()) == 3


@pytest.mark.parametrize("layer", [None, DISCRETE, NO_FDS])
@pytest.mark.parametrize("directly", [0, 1])
def test_the_example_reads_a_blob_through_its_descriptor(start_gpu, layer, directly):
    g = start_gpu(layer=layer, share_directly=directly)
    g.build_example()
    data = noise(17 * MIB + 5)
    assert g.w.must(f"./read_blob {g.put(data)}", env=g.env).stdout == data
    assert g.w.must(f"./read_blob {g.put(b'')}").stdout == b""
    g.wait_for(live_bytes=len(data))
    stats = g.stats()
    assert (stats.downloaded_bytes, stats.device_copied_bytes) == (0, 0 if directly else len(data))
    assert b"is not resident" in g.w.run(f"./read_blob {sha256(b'x')}").stderr
    g.w.kiln("down")
    assert b"no kiln-gpu runs in" in g.w.run(f"./read_blob {sha256(data)}").stderr


@pytest.mark.parametrize("directly", [0, 1])
def test_what_a_client_writes_to_its_descriptor(start_gpu, directly):
    g = start_gpu(layer=NO_FDS, share_directly=directly)
    digest = g.put(b"original")
    with mmap.mmap(g.link().ask(1, text=digest)["fds"][0], 8) as memory:
        assert memory[:] == b"original"
        memory[:] = b"scribble"
    done = g.w.run(f"kiln gpu get {digest} -o out")
    if directly:
        assert b"has been changed on the device" in done.stderr and os.listdir(g.w.dir) == []
    else:
        assert (g.w / "out").read_bytes() == b"original"


@pytest.mark.parametrize("directly", [0, 1])
def test_a_client_chooses_the_kind_of_descriptor(start_gpu, directly):
    g = start_gpu(layer=DISCRETE, share_directly=directly)
    digest, link = g.put(b"blob"), g.link()
    assert [link.ask(1, text=digest, sharing=n)["sharing"] for n in range(4)] == [1, 1, 2, 3]
    assert g.stats().device_copied_bytes == (8 if directly else 16)


def test_copies_count_against_the_clients_quota(start_gpu):
    g = start_gpu(client_quota="3M")
    digest, link = g.put(noise(2 * MIB)), g.link()
    assert link.ask(1, text=digest)["code"] == 0
    assert "the quota of 3.0 MiB is exhausted" in link.ask(1, text=digest)["text"]
    link.socket.close()
    g.wait_for(live_bytes=2 * MIB)


def test_a_pin_keeps_an_idle_service(w, other, start_gpu):
    w.env["KILN_IDLE_TIMEOUT_SECS"] = "1"
    g = start_gpu()
    digest = w.must("kiln gpu put --pin -", input=b"pinned").stdout.decode().strip()
    pid = w.daemon_pids("gpu")[-1]
    # A service that is started later, and is more patient, shows that the time has passed.
    other.must("kiln gpu stats", env=NO_DRIVER | {"KILN_IDLE_TIMEOUT_SECS": "2"})
    wait_for(lambda: "draining: idle" in other.log("gpu"), "the service without a pin to leave")
    assert [row["digest"] for row in g.json("list")["blobs"]] == [digest]
    w.kiln(f"gpu unpin {digest}")
    wait_for(lambda: not process_state(pid), "the idle service to leave")


def test_info(start_gpu):
    g = start_gpu(layer=DISCRETE, device="LLVMpipe")
    (device,) = [each for each in g.json("info")["devices"] if each["is_in_use"]]
    assert device["sharing"] == ["SHARING_DMA_BUF", "SHARING_OPAQUE_FD", "SHARING_HOST_MEMORY"]
    assert [family["queue_count"] for family in device["queue_families"]] == [1, 1, 2]
    assert (device["memory_bytes"], g.stats().budget_bytes) == (1 << 30, (1 << 30) // 10 * 9)
    text = g.w.kiln("gpu info")
    for words in (
        "Family 2   2 queues, transfer\n",
        "download on queue 1 of family 2",
        "dma-buf, opaque fd, host memory",
        "host memory is not coherent",
        "shaders are refused",
    ):
        assert words in text


@not_sanitized  # the sanitizers bring libraries, and make it slow
def test_the_check_program_stands_alone_and_times_cuda_where_it_is(g):
    w = g.w
    needed = [line for line in w.must(["readelf", "-d", CHECK]).stdout.split() if b".so" in line]
    assert set(needed) <= {b"[libc.so.6]", b"[libm.so.6]", b"[ld-linux-x86-64.so.2]"}
    uuid = g.json("info")["devices"][0]["uuid"].replace("-", "")
    source = RUNFILES / "integration_tests/testdata/gpu/cuda.c"
    literal = "".join(f"\\x{uuid[i : i + 2]}" for i in range(0, 32, 2))
    w.must(["cc", "-shared", "-fPIC", f'-DUUID="{literal}"', source, "-o", "libcuda.so.1"])
    w.link("libcudart.so", "libcuda.so.1")
    done = w.run([CHECK, "bench", "1"], env={"LD_LIBRARY_PATH": str(w.dir)})
    assert done.returncode in (0, 1), done.stderr
    assert done.stdout.count(b" as fast ") == 11 and done.stdout.count(b"cudaMemcpyAsync") == 2
    assert done.stderr == b"up 536870912 down 536870912\n"
