"""kiln-store against the Remote Execution API's and ByteStream's specifications."""

import queue
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_for
from machine import installed
from store_harness import (
    MEBIBYTE,
    compress,
    decompress,
    digest,
    fails_with,
    name,
    upload_name,
    zstd_name,
)

OK, INVALID_ARGUMENT, NOT_FOUND, RESOURCE_EXHAUSTED = 0, 3, 5, 8
ZSTD, BLAKE3 = 1, 9
BLOCK = 256 * 1024
DATA = random.Random(1).randbytes(3 * BLOCK + 17)
# core_test.cc has the other faults of a digest.
BAD_DIGEST = {"hash": "AB" * 32, "size_bytes": 1}


@pytest.fixture
def c(store):
    return store.client


def codes(answer):
    return [item.status.code for item in answer.responses]


def test_capabilities(c):
    found = c.call("GetCapabilities", instance_name="any/name")
    cache = found.cache_capabilities
    assert cache.digest_functions == [1] and cache.action_cache_update_capabilities.update_enabled
    assert cache.supported_compressors == cache.supported_batch_update_compressors == [ZSTD]
    assert 0 < cache.max_batch_total_size_bytes < 4 * MEBIBYTE
    assert [(v.major, v.minor) for v in (found.low_api_version, found.high_api_version)] == [
        (2, 0),
        (2, 3),
    ]


def test_reflection_lists_its_services(w, store):
    listed = w.must([installed("grpcurl"), "-plaintext", store.address, "list"]).stdout.decode()
    assert "v2.ActionCache" in listed and "google.bytestream.ByteStream" in listed


# --- ByteStream.


@pytest.mark.parametrize("size", [1, BLOCK - 1, BLOCK, BLOCK + 1, len(DATA)])
def test_a_blob_comes_back_in_either_form_whichever_it_went_in(c, size):
    plain, packed = DATA[:size], bytes(size - 1) + b"z"
    assert c.write(upload_name(name(plain)), plain, size=100_000) == size
    assert c.write(upload_name(zstd_name(packed)), compress(packed), size=7) == len(
        compress(packed)
    )
    for data in (plain, packed):
        assert c.read(name(data)) == decompress(c.read(zstd_name(data))) == data


def test_the_empty_blob_is_always_there(c):
    assert c.missing(b"") == [] and c.read(name(b"")) == b""
    assert decompress(c.read(zstd_name(b""))) == b""
    assert codes(c.call("BatchReadBlobs", digests=[digest(b"")])) == [OK]
    assert c.write(upload_name(name(b"")), b"") == 0
    with fails_with("NOT_FOUND"):
        c.read(f"blobs/{'0' * 64}/0")
    with fails_with("INVALID_ARGUMENT"):
        c.write(upload_name(f"blobs/{'0' * 64}/0"), b"")


def test_ranges(c):
    c.put(DATA)
    for offset in (0, 1, BLOCK - 1, BLOCK, len(DATA) - 1, len(DATA)):
        for limit in (0, 1, BLOCK, 2**63 - 1):
            found = c.read(name(DATA), read_offset=offset, read_limit=limit)
            assert found == DATA[offset:][: limit or None]
        assert decompress(c.read(zstd_name(DATA), read_offset=offset)) == DATA[offset:]


def test_errors_of_read(c):
    with fails_with("NOT_FOUND", digest(DATA)["hash"]):
        c.read(name(DATA))
    c.put(DATA)
    with fails_with("NOT_FOUND"):
        c.read(name(DATA) + "0")
    for offset in (-1, len(DATA) + 1):
        with fails_with("OUT_OF_RANGE"):
            c.read(name(DATA), read_offset=offset)
    with fails_with("INVALID_ARGUMENT"):
        c.read(name(DATA), read_limit=-1)
    with fails_with("INVALID_ARGUMENT"):
        c.read(zstd_name(DATA), read_limit=1)


def test_each_method_refuses_a_malformed_resource_name(c):
    """core_test.cc has the other ways to be malformed."""
    good = name(b"x")
    with fails_with("INVALID_ARGUMENT"):
        c.read(upload_name(good))
    with fails_with("INVALID_ARGUMENT"):
        c.write(good, b"x")
    with fails_with("INVALID_ARGUMENT"):
        c.call("QueryWriteStatus", resource_name=good)
    assert c.write(upload_name(good) + "/any/metadata", b"x") == 1


def test_data_that_is_not_the_blob_is_refused(store, c):
    wrong = b"x" + DATA[1:]
    with fails_with("INVALID_ARGUMENT"):
        c.write(upload_name(name(DATA)), wrong)
    with fails_with("INVALID_ARGUMENT"):
        c.write(upload_name(zstd_name(DATA)), compress(wrong))
    assert c.missing(DATA) == [DATA] and not list(store.dir.glob("store/v1/staging/*"))


def test_errors_of_write(c):
    def write(*requests):
        c.bs.Write(iter([c.bs.WriteRequest(**fields) for fields in requests]))

    first = {"resource_name": upload_name(name(b"ab")), "data": b"a"}
    last = {"data": b"b", "finish_write": True}
    for requests in (
        [],
        [first | {"write_offset": -1}],
        [first | {"write_offset": 1}],
        [first, last | {"write_offset": 0}],
        [first, last | {"write_offset": 2}],
        [first, last | {"write_offset": 1, "resource_name": upload_name(name(b"ab"))}],
    ):
        with fails_with("INVALID_ARGUMENT"):
            write(*requests)
    assert c.missing(b"ab") == [b"ab"]


def test_an_upload_of_what_is_there_ends_early(c):
    c.put(DATA)
    assert c.write(upload_name(name(DATA)), DATA[:1], finish=False) == len(DATA)
    assert c.write(upload_name(zstd_name(DATA)), compress(DATA)[:1], finish=False) == -1


def status_of(c, resource):
    found = c.call("QueryWriteStatus", resource_name=resource)
    return found.committed_size, found.complete


def begin_write(c, resource, data):
    """Returns the call, and the queue of its further requests, once the data has arrived."""
    requests = queue.Queue()
    c.write(resource, b"", finish=False)
    requests.put(next(c.pieces(resource, data, finish=False)))
    call = c.bs.Write.future(iter(requests.get, None))
    wait_for(lambda: status_of(c, resource) == (len(data), False))
    return call, requests


def test_an_upload_that_failed_or_is_unknown_has_no_bytes_and_can_start_again(c):
    resource = upload_name(name(DATA))
    assert status_of(c, resource) == (0, False)
    with fails_with("INVALID_ARGUMENT"):
        c.write(resource, DATA[::-1])
    assert status_of(c, resource) == (0, False)
    assert c.write(resource, DATA) == len(DATA)


def test_an_upload_that_broke_off_goes_on(store, c):
    resource = upload_name(name(DATA))
    call, requests = begin_write(c, resource, DATA[:1000])
    with fails_with("ABORTED"):
        c.write(resource, DATA[1000:], offset=1000)
    call.cancel()
    requests.put(None)
    wait_for(lambda: any(m["error_count"] == 2 for m in store.stats()["methods"]))
    assert c.missing(DATA) == [DATA]
    with fails_with("INVALID_ARGUMENT", "is at 1000"):
        c.write(resource, DATA[999:], offset=999)
    assert c.write(resource, DATA[1000:5000], offset=1000, finish=False) == 5000
    assert c.write(resource, DATA[5000:], offset=5000) == len(DATA)
    assert status_of(c, resource) == (len(DATA), True) and c.read(name(DATA)) == DATA


def test_a_compressed_upload_goes_on_from_a_plain_offset(c):
    resource = upload_name(zstd_name(DATA))
    c.write(resource, compress(DATA)[: 2 * BLOCK], finish=False)
    offset, _ = status_of(c, resource)
    assert 0 < offset < len(DATA)
    c.write(resource, compress(DATA[offset:]), offset=offset, size=1000)
    assert c.read(name(DATA)) == DATA


def test_an_upload_ends_when_another_has_stored_the_blob(c):
    call, requests = begin_write(c, upload_name(name(DATA)), DATA[:10])
    c.put(DATA)
    requests.put(c.bs.WriteRequest(write_offset=10, data=DATA[10:20]))
    assert call.result().committed_size == len(DATA)
    requests.put(None)


def test_many_writers_of_one_blob(store):
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda _: store.client.put(DATA), range(32)))
    assert store.client.read(name(DATA)) == DATA and store.stats()["object_count"] == 1


# --- ContentAddressableStorage.


def test_find_missing_blobs(c):
    blobs = [b"%d" % i for i in range(2000)]
    requests = [{"digest": digest(data), "data": data} for data in blobs[::2]]
    assert set(codes(c.call("BatchUpdateBlobs", requests=requests))) == {OK}
    assert c.missing(*blobs) == blobs[1::2] and c.missing() == []


def test_each_blob_of_a_batch_has_its_own_status(c):
    text = b"text " * 1000
    requests = [
        {"digest": digest(b"a"), "data": b"a"},
        {"digest": digest(text), "data": compress(text), "compressor": ZSTD},
        {"digest": digest(b"b"), "data": b"c"},
        {"digest": digest(b"b"), "data": b"b", "compressor": 2},
        {"data": b"b"},
        {"digest": BAD_DIGEST, "data": b"b"},
    ]
    answer = c.call("BatchUpdateBlobs", requests=requests)
    assert codes(answer) == [OK, OK] + [INVALID_ARGUMENT] * (len(requests) - 2)
    assert answer.responses[2].digest.hash == digest(b"b")["hash"]

    wanted = [digest(b"a"), digest(text), digest(b"b"), BAD_DIGEST]
    answer = c.call("BatchReadBlobs", digests=wanted)
    assert codes(answer) == [OK, OK, NOT_FOUND, INVALID_ARGUMENT]
    assert [item.data for item in answer.responses[:3]] == [b"a", text, b""]
    small, large = c.call(
        "BatchReadBlobs", digests=wanted[:2], acceptable_compressors=[ZSTD]
    ).responses
    assert (small.compressor, small.data) == (0, b"a")
    assert (large.compressor, decompress(large.data)) == (ZSTD, text)


def test_a_batch_has_the_limit_that_the_server_names(c):
    limit = c.call("GetCapabilities").cache_capabilities.max_batch_total_size_bytes
    requests = [{"digest": digest(data), "data": data} for data in (bytes(limit), b"x")]
    digests = [request["digest"] for request in requests]
    assert codes(c.call("BatchUpdateBlobs", requests=requests[:1])) == [OK]
    assert codes(c.call("BatchReadBlobs", digests=digests[:1])) == [OK]
    with fails_with("INVALID_ARGUMENT"):
        c.call("BatchUpdateBlobs", requests=requests)
    packed = {
        "digest": digest(bytes(limit + 1)),
        "data": compress(bytes(limit + 1)),
        "compressor": ZSTD,
    }
    with fails_with("INVALID_ARGUMENT"):
        c.call("BatchUpdateBlobs", requests=[packed])
    for too_much in (digests, [digest(b"x") | {"size_bytes": 2**63 - 1}] * 3):
        with fails_with("INVALID_ARGUMENT"):
            c.call("BatchReadBlobs", digests=too_much)


def test_no_room_is_resource_exhausted(start_store):
    c = start_store("--max-size 8K").client
    with fails_with("RESOURCE_EXHAUSTED", "size limit"):
        c.put(DATA)
    requests = [{"digest": digest(DATA), "data": DATA}]
    assert codes(c.call("BatchUpdateBlobs", requests=requests)) == [RESOURCE_EXHAUSTED]
    result = c.re.ActionResult.FromString(b"\x2a\x80\x80\x01" + bytes(16384))  # stdout_raw
    with fails_with("RESOURCE_EXHAUSTED"):
        c.call("UpdateActionResult", action_digest=c.put_action(), action_result=result)


def directory(c, files=(), directories=()):
    return c.re.Directory(
        files=[{"name": f"f{i}", "digest": item} for i, item in enumerate(files)],
        directories=[{"name": f"d{i}", "digest": item} for i, item in enumerate(directories)],
    )


def test_get_tree(c):
    leaves = [directory(c, [digest(b"%d" % i)]) for i in range(5)]
    # With a symbolic link, of which the server knows nothing.
    leaves[0].MergeFromString(b"\x1a\x06\x0a\x01l\x12\x01t")
    middle = directory(c, directories=[*map(c.put, leaves), digest(b"absent"), digest(b"")])
    root = directory(c, directories=[c.put(middle), c.put(leaves[0]), c.put(middle)])
    expected = sorted(d.SerializeToString() for d in (root, middle, *leaves, directory(c)))

    def pages(**fields):
        return list(c.call("GetTree", root_digest=c.put(root), **fields))

    def listed(found):
        return [d.SerializeToString() for page in found for d in page.directories]

    assert sorted(listed(pages())) == expected
    small = pages(page_size=3)
    assert [len(page.directories) for page in small] == [3, 3, 2]
    assert sorted(listed(small)) == expected and not small[-1].next_page_token
    assert listed(pages(page_token=small[0].next_page_token)) == listed(small[1:])


def test_errors_of_get_tree(c):
    with fails_with("NOT_FOUND"):
        list(c.call("GetTree", root_digest=digest(b"absent")))
    root = {"root_digest": digest(b"")}
    for fields in ({}, root | {"page_size": -1}, root | {"page_token": "x"}):
        with fails_with("INVALID_ARGUMENT"):
            list(c.call("GetTree", **fields))
    with fails_with("INVALID_ARGUMENT", "Directory"):
        list(c.call("GetTree", root_digest=c.put(b"\xff no directory")))


# --- ActionCache.


def test_a_result_comes_back_with_the_fields_that_the_server_does_not_know(c):
    action = c.put_action()
    with fails_with("NOT_FOUND"):
        c.result(action)
    result = c.re.ActionResult(output_files=[{"path": "é", "digest": c.put(b"o")}], exit_code=3)
    result.output_files[0].MergeFromString(b"\x20\x01")
    result.MergeFromString(b"\x4a\x03\x0a\x01w\xf8\x07\x2a")
    answer = c.call("UpdateActionResult", action_digest=action, action_result=result)
    assert (
        answer.SerializeToString()
        == c.result(action).SerializeToString()
        == result.SerializeToString()
    )
    assert c.put_result(action, b"newer") == c.result(action) != result


def test_a_result_goes_in_and_comes_out_only_with_its_blobs(store, c):
    """core_test.cc has each place where a result can name a blob."""
    action = c.put_action()
    result = {"stderr_digest": digest(b"output")}
    with fails_with("FAILED_PRECONDITION", digest(b"output")["hash"]):
        c.call("UpdateActionResult", action_digest=action, action_result=result)
    with fails_with("INVALID_ARGUMENT"):
        c.call("UpdateActionResult", action_digest=action)
    c.put_result(action, b"output")
    store.file_of(b"output").unlink()
    with fails_with("NOT_FOUND", digest(b"output")["hash"]):
        c.result(action)
    assert store.stats()["action_incomplete_count"] == 1


def test_bad_digests_and_digest_functions(c):
    for fields in {"action_digest": BAD_DIGEST}, {}:
        for method in ("GetActionResult", "UpdateActionResult"):
            with fails_with("INVALID_ARGUMENT"):
                c.call(method, **fields)
    with fails_with("INVALID_ARGUMENT"):
        c.call("FindMissingBlobs", blob_digests=[BAD_DIGEST])
    for method in ("GetActionResult", "FindMissingBlobs", "BatchReadBlobs", "BatchUpdateBlobs"):
        with fails_with("INVALID_ARGUMENT", "SHA-256"):
            c.call(method, digest_function=BLAKE3)


def test_instances_share_nothing(c):
    instance = "main/é ../x"
    c.put(b"blob", instance)
    action = c.put_action(instance=instance)
    c.call("UpdateActionResult", instance_name=instance, action_digest=action, action_result={})
    assert c.read(f"{instance}/{name(b'blob')}") == b"blob"
    assert c.missing(b"blob", instance_name=instance) == []
    c.result(action, instance_name=instance)
    for other in ("", "main"):
        assert c.missing(b"blob", instance_name=other) == [b"blob"]
        with fails_with("NOT_FOUND"):
            c.result(action, instance_name=other)


def test_statistics(w, store, c):
    action = c.put_action()
    written = store.stats()["written_bytes"]
    with fails_with("NOT_FOUND"):
        c.result(action)
    c.put_result(action, DATA)
    for _ in range(3):
        c.result(action)
    c.read(name(DATA), read_limit=10)
    c.call("BatchReadBlobs", digests=[digest(b"absent")])
    stats = store.stats()
    expected = {"action_hit_count": 3, "action_miss_count": 1, "action_write_count": 1}
    expected |= {"blob_hit_count": 1, "blob_miss_count": 1, "blob_write_count": 3, "read_bytes": 10}
    expected |= {"written_bytes": written + len(DATA), "object_count": 4, "backend": "disk"}
    assert {key: stats[key] for key in expected} == expected
    (method,) = (row for row in stats["methods"] if row["path"].endswith("/GetActionResult"))
    assert sum(bucket["count"] for bucket in method["latency"]) == method["call_count"] == 4
    bound = sum(bucket["count"] * bucket["max_ns"] for bucket in method["latency"])
    assert bound >= method["total_ns"] > bound / 2 - 4 * 32000
    text = w.must("kiln store stats", env={"KILN_REMOTE": store.url}).stdout.decode()
    assert "3 hits, 1 misses" in text and "GetActionResult" in text
