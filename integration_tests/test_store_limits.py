"""kiln-store's disk, and clients that would use it up."""

import contextlib
import hashlib
import os
import queue
import random
import time

import grpc
import pytest
import zstandard
from harness import FULL, SANITIZED, TIMEOUT, needs_root, wait_for
from store_harness import MEBIBYTE, compress, digest, fails_with, name, small_disk, upload_name

FIND_MISSING = "/build.bazel.remote.execution.v2.ContentAddressableStorage/FindMissingBlobs"


def blob(seed, size=100_000):
    return random.Random(seed).randbytes(size)


def assert_peak(store, mebibytes):
    """A sanitizer's own memory says nothing of the server's."""
    assert SANITIZED or store.peak_bytes() < mebibytes * MEBIBYTE


def test_the_least_recently_used_go_first(start_store):
    store = start_store("--max-size 1M")
    c = store.client
    action = c.put_action()
    c.put_result(action, blob("output"))
    c.put(blob("read")), c.put(blob("asked for"))
    for i in range(30):
        c.put(blob(i))
        c.result(action), c.read(name(blob("read")))
        assert c.missing(blob("asked for")) == []
        on_disk = sum(path.stat().st_size for path in store.dir.glob("store/v1/objects/*/*/*"))
        assert on_disk <= store.stats()["size_bytes"] <= MEBIBYTE
    assert c.missing(*map(blob, range(30))) == [*map(blob, range(23))]
    assert store.stats()["evicted_bytes"] > 23 * 100_000


def test_a_restart_keeps_the_objects_and_their_order(start_store):
    store = start_store()
    for i in range(5):
        store.client.put(blob(i))
        os.utime(store.file_of(blob(i)), (i + 1000, i + 1000))
    store.client.write(upload_name(name(blob(9))), blob(9)[:500], finish=False)
    store.kill()
    store.start()
    assert store.client.read(name(blob(0))) == blob(0)
    assert not list(store.dir.glob("store/v1/staging/*"))
    store.stop()
    store.flags = "--max-size 320K"
    store.start()
    assert store.client.missing(*map(blob, range(5))) == [blob(1), blob(2)]


def test_no_damaged_byte_is_served(store):
    """core_test.cc has the other kinds of damage."""
    data = blob(1, 600_000)
    store.client.put(data)
    path = store.file_of(data)
    stored = bytearray(path.read_bytes())
    stored[300_000] ^= 1
    path.write_bytes(stored)
    received = b""
    with fails_with("NOT_FOUND", "damaged"):
        for part in store.client.call("Read", resource_name=name(data)):
            received += part.data
    assert data.startswith(received) and store.stats()["damaged_count"] == 1
    assert store.client.missing(data) == [data]
    store.client.put(data)
    assert store.client.read(name(data)) == data


@pytest.fixture
def disk(w):
    with small_disk(w, "2m") as path:
        yield path


@needs_root
def test_a_disk_that_fills_before_the_limit(disk, start_store):
    store = start_store(dir=disk)
    for i in range(60):
        store.client.put(blob(i))
        assert store.client.read(name(blob(i))) == blob(i)
    half = blob("half", MEBIBYTE)
    store.client.put(half)
    assert store.client.missing(half, blob(59)) == []


@needs_root
@pytest.mark.parametrize("size", [2 * MEBIBYTE - 10_000, 3 * MEBIBYTE])
def test_an_upload_too_large_for_the_disk_evicts_nothing(disk, start_store, size):
    c = start_store(dir=disk).client
    kept, large = [blob(i, 10_000) for i in range(100)], blob("large", size)
    for data in kept:
        c.put(data)
    with fails_with("RESOURCE_EXHAUSTED", "No space"):
        c.put(large)
    if size < 3_000_000:
        answer = c.call("BatchUpdateBlobs", requests=[{"digest": digest(large), "data": large}])
        assert answer.responses[0].status.code == grpc.StatusCode.RESOURCE_EXHAUSTED.value[0]
    c.put(b"after")
    assert c.missing(*kept) == []


@needs_root
def test_an_upload_whose_room_is_taken_meanwhile_evicts_nothing(disk, start_store):
    c = start_store(dir=disk).client
    kept, large = blob("kept"), blob("large", MEBIBYTE)
    c.put(kept)
    resource = upload_name(name(large))
    c.write(resource, large[:10], finish=False)
    (disk / "other").write_bytes(bytes(3 * MEBIBYTE // 2))
    with fails_with("RESOURCE_EXHAUSTED", "No space"):
        c.write(resource, large[10:], offset=10)
    assert c.missing(kept) == []


def test_an_upload_that_is_not_stored_evicts_nothing(start_store):
    store = start_store("--max-size 1M")
    c, large = store.client, blob("large", 900_000)
    kept = [blob(i) for i in range(9)]
    for data in kept:
        c.put(data)
    for wrong in large[:-1] + b"?", large[:-1], large + b"?":
        with fails_with("INVALID_ARGUMENT"):
            c.write(upload_name(name(large)), wrong, size=100_000)
    with fails_with("RESOURCE_EXHAUSTED", "size limit"):
        c.put(large * 2)
    resource = upload_name(name(large))
    c.write(resource, large[:-1], finish=False)
    assert c.missing(*kept) == []
    c.write(resource, large[-1:], offset=len(large) - 1)
    assert c.missing(large) == [] and store.stats()["size_bytes"] <= MEBIBYTE


def test_a_large_blob_takes_little_memory(store):
    piece, count = blob(1, MEBIBYTE), 4100 if FULL and not SANITIZED else 300
    sha = hashlib.sha256()
    for _ in range(count):
        sha.update(piece)
    resource = f"blobs/{sha.hexdigest()}/{count * MEBIBYTE}"
    requests = (
        store.client.bs.WriteRequest(
            resource_name="" if i else upload_name(resource),
            write_offset=i * MEBIBYTE,
            data=piece,
            finish_write=i == count - 1,
        )
        for i in range(count)
    )
    assert store.client.bs.Write(requests).committed_size == count * MEBIBYTE
    back = hashlib.sha256()
    for part in store.client.call("Read", resource_name=resource):
        back.update(part.data)
    assert back.digest() == sha.digest()
    assert_peak(store, 100)


def test_stalled_calls_are_ended(start_store):
    # On a busy machine this upload could itself stall for too long.
    store, large = start_store(), blob(1, 30 * MEBIBYTE)
    store.client.put(large)
    store.stop()
    store.flags = "--stall-timeout-ms 500 --max-calls 20"
    store.start()
    c = store.connect([("grpc.http2.bdp_probe", 0)])
    silence = queue.Queue()
    unary = c.channel.stream_unary(FIND_MISSING)

    def half_upload(i):
        yield from c.pieces(upload_name(name(blob(i))), b"start", finish=False)
        silence.get()

    calls = [c.bs.Write.future(half_upload(i)) for i in range(6)]
    calls += [unary.future(iter(silence.get, None)) for _ in range(6)]
    readers = [c.call("Read", resource_name=name(large)) for _ in range(6)]
    assert {call.exception(TIMEOUT).code() for call in calls} == {grpc.StatusCode.DEADLINE_EXCEEDED}
    wait_for(lambda: sum(row["error_count"] for row in store.stats()["methods"]) == 18)
    for _ in calls:
        silence.put(None)
    for reader in readers:
        reader.cancel()
    assert store.client.missing(large) == []
    assert_peak(store, 100)


def test_one_connection_cannot_take_every_thread(start_store):
    store = start_store("--max-calls 300")
    greedy, silence = store.connect(), queue.Queue()
    greedy.call("GetCapabilities")
    calls = [greedy.bs.Write.future(iter(silence.get, None)) for _ in range(320)]
    time.sleep(0.5)
    assert store.client.missing(b"x") == [b"x"] and not any(call.done() for call in calls)
    for call in calls:
        call.cancel()
        silence.put(None)


def test_abandoned_uploads_give_way_when_room_is_short(start_store):
    c = start_store("--max-size 1M").client
    c.write(upload_name(name(blob(1, 900_000))), bytes(800_000), finish=False)
    with contextlib.suppress(grpc.RpcError):
        c.put(blob(2, 500_000))
    c.put(blob(2, 500_000))


def test_oversized_requests(start_store):
    store = start_store("--max-buffer-size 64M")
    huge = bytes(400 * MEBIBYTE)
    for size in (17 * MEBIBYTE, len(huge)):
        with pytest.raises(grpc.RpcError) as caught:
            store.connect().channel.unary_unary(FIND_MISSING)(huge[:size], timeout=TIMEOUT)
        assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert store.client.missing(b"x") == [b"x"]
    assert_peak(store, 200)


def test_requests_that_would_swell(start_store):
    store = start_store("--max-buffer-size 64M")
    find_missing = store.client.channel.unary_unary(FIND_MISSING)
    with fails_with("RESOURCE_EXHAUSTED", "--max-buffer-size"):
        find_missing(b"\x12\x00" * (7 * MEBIBYTE))
    with fails_with("UNIMPLEMENTED"):
        find_missing(bytes(200 * MEBIBYTE), compression=grpc.Compression.Gzip)
    resource = upload_name(name(b"x", "compressed-blobs/zstd"))
    with fails_with("INVALID_ARGUMENT", "longer"):
        store.client.write(resource, compress(bytes(200 * MEBIBYTE)))
    wide = zstandard.ZstdCompressor(
        compression_params=zstandard.ZstdCompressionParameters(window_log=27)
    )
    stream = wide.compressobj()
    with fails_with("INVALID_ARGUMENT", "window"):
        store.client.write(resource, stream.compress(b"x") + stream.flush())
    assert store.client.missing(b"x") == [b"x"]
    assert_peak(store, 200)


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--max-size lots", "not a size"),
        ("--s3 bucket", "s3://BUCKET"),
        ("--s3 s3://bucket --s3-endpoint 127.0.0.1:1", "http://"),
        ("--s3 s3://bucket --s3-endpoint http://127.0.0.1:1", "AWS_ACCESS_KEY_ID"),
        ("--s3-endpoint http://127.0.0.1:1", "--s3 "),
    ],
)
def test_wrong_settings_are_named(w, flags, words):
    done = w.run(f"kiln-store {flags}", env={"HOME": str(w.root)})
    assert done.returncode != 0 and words in done.stderr.decode()
