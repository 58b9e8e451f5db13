"""Replicas of kiln-store over one SeaweedFS bucket."""

import contextlib
import email.utils
import random
import re
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from harness import FULL, SANITIZED, TIMEOUT, needs_root, wait_for
from seaweed import KEY_ID, SECRET
from store_harness import MEBIBYTE, digest, fails_with, name, small_disk, upload_name

SMALL = b"a small blob"
BUSY = b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
LARGE = random.Random(1).randbytes(40 * MEBIBYTE)


def test_what_goes_into_one_replica_comes_out_of_the_other(bucket):
    one, two = bucket.replica(), bucket.replica()
    blobs = [SMALL, LARGE, LARGE[: 16 * MEBIBYTE - 9 - 16 * 64], LARGE[: 3 * MEBIBYTE]]
    action = one.client.put_action()
    assert one.client.put_result(action, *blobs) == two.client.result(action)
    assert (
        two.client.read(name(LARGE), read_offset=35 * MEBIBYTE + 1, read_limit=9)
        == LARGE[35 * MEBIBYTE + 1 :][:9]
    )
    assert [two.client.read(name(data)) == data for data in blobs] == [True] * 4
    # A newer result is seen at once, also by a replica that has served the older.
    assert two.client.put_result(action, b"newer") == one.client.result(action)
    assert one.client.put_result(action, b"newest") == two.client.result(action)
    many = [b"%d" % i for i in range(100)]
    one.client.call(
        "BatchUpdateBlobs", requests=[{"digest": digest(b), "data": b} for b in many[::2]]
    )
    assert two.client.missing(*many) == many[1::2]
    assert bucket.open_uploads() == 0
    assert SANITIZED or max(one.peak_bytes(), two.peak_bytes()) < 100 * MEBIBYTE


def test_the_disk_is_a_read_through_tier(bucket):
    one, two = bucket.replica(), bucket.replica()
    one.client.put(LARGE)
    assert two.client.read(name(LARGE)) == LARGE
    requests = two.stats()["s3_request_count"]
    assert two.client.read(name(LARGE)) == LARGE
    stats = two.stats()
    assert (stats["tier_miss_count"], stats["tier_hit_count"], stats["s3_request_count"]) == (
        1,
        1,
        requests,
    )
    with open(two.file_of(LARGE), "r+b") as file:
        file.seek(20 * MEBIBYTE)
        file.write(b"damage")
    assert two.client.read(name(LARGE)) == LARGE and two.stats()["damaged_count"] == 1


def test_a_blob_larger_than_the_tier(bucket):
    replica = bucket.replica("--max-size 1M")
    replica.client.put(SMALL)
    replica.client.put(LARGE)
    assert replica.client.read(name(LARGE)) == LARGE and replica.stats()["object_count"] == 1


@needs_root
def test_a_blob_larger_than_the_tiers_disk_evicts_nothing(w, s3, bucket, start_store):
    with small_disk(w, "24m") as disk:
        replica = start_store(f"--s3 s3://farm/{bucket.prefix}", s3.env, dir=disk)
        replica.client.put(SMALL)
        replica.client.put(LARGE)
        assert replica.client.read(name(LARGE)) == LARGE
        assert (replica.stats()["object_count"], replica.stats()["evicted_count"]) == (1, 0)


@pytest.mark.parametrize("harm", ["expired", "damaged"])
def test_the_bucket_is_the_truth(s3, bucket, harm):
    one = bucket.replica()
    action = one.client.put_action()
    one.client.put_result(action, SMALL)
    stored = s3.request("GET", bucket.path_of(SMALL))[1]
    assert stored.startswith(b"KILNBLOB\1" + SMALL)
    if harm == "expired":
        s3.request("DELETE", bucket.path_of(SMALL))
    else:
        s3.request("PUT", bucket.path_of(SMALL), stored.replace(b"small", b"wrong"))
        with fails_with("NOT_FOUND", "damaged"):
            bucket.replica().client.read(name(SMALL))
    one.stop(), one.start()
    assert one.client.missing(SMALL) == [SMALL]
    with fails_with("NOT_FOUND"):
        one.client.result(action)


def test_use_keeps_objects_young_for_a_lifecycle_rule(s3, bucket, start_proxy):
    one = bucket.replica()
    action = one.client.put_action()
    one.client.put_result(action, SMALL, LARGE)
    one.client.put(b"unused")
    before = bucket.times()
    # The bucket's times are whole seconds.
    second = int(time.time())
    wait_for(lambda: time.time() > second + 1)
    one.client.result(action)
    assert bucket.times() == before
    # An object's age goes by the bucket's clock, which is an hour ahead for this replica.
    proxy = start_proxy(s3.ports[0])
    later = f"\r\nDate: {email.utils.formatdate(second + 3600, usegmt=True)}".encode()
    proxy.edit_answer = lambda data: re.sub(rb"\r\nDate: [^\r]*", later, data)
    two = bucket.replica(f"--s3-endpoint http://127.0.0.1:{proxy.port} --s3-refresh-secs 1800")
    two.client.result(action)
    wait_for(lambda: two.stats()["s3_refresh_count"] >= 3)
    renewed = {key for key, modified in bucket.times().items() if modified > before[key]}
    assert {key.split("/")[-1][:64] for key in renewed} == {
        d["hash"] for d in (action, digest(SMALL), digest(LARGE))
    }
    assert len(renewed) == two.stats()["s3_refresh_count"] == 3
    assert [bucket.replica().client.read(name(data)) == data for data in (SMALL, LARGE)] == [1, 1]


def test_an_upload_that_does_not_end_well_leaves_nothing(bucket):
    one, two = bucket.replica(), bucket.replica()
    with fails_with("INVALID_ARGUMENT"):
        one.client.write(upload_name(name(LARGE)), LARGE[:-1] + b"x")
    assert bucket.open_uploads() == 0
    one.client.write(upload_name(name(LARGE)), LARGE[:-1], finish=False)
    assert bucket.open_uploads() == 1
    one.kill(), one.start()
    for replica in (one, two):
        assert replica.client.missing(LARGE) == [LARGE]
        with fails_with("NOT_FOUND"):
            replica.client.read(name(LARGE))


def test_two_writers_of_one_key(bucket):
    replicas = [bucket.replica(), bucket.replica()]
    action = replicas[0].client.put_action()

    def write(index):
        client = replicas[index % 2].client
        client.put_result(action, LARGE[: 17 * MEBIBYTE], b"%d" % index, b"%d again" % index)
        files = client.result(action).output_files
        large, first, second = (
            client.read(f"blobs/{f.digest.hash}/{f.digest.size_bytes}") for f in files
        )
        assert large == LARGE[: 17 * MEBIBYTE] and second == first + b" again"

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(8)))


def test_requests_are_retried(s3, bucket, start_proxy):
    proxy = start_proxy(s3.ports[0])
    replica = bucket.replica(f"--s3-endpoint http://127.0.0.1:{proxy.port} --s3-retry-secs 2")
    cut_short = b"HTTP/1.1 206 OK\r\nContent-Range: bytes 0-36/37\r\nContent-Length: 37\r\n\r\nKILN"
    bucket.replica().client.put(SMALL)
    proxy.answers += [BUSY, cut_short, b""]
    proxy.cut()
    assert replica.client.read(name(SMALL)) == SMALL
    proxy.answers += [BUSY, BUSY]
    proxy.cut()
    answer = replica.client.call(
        "BatchUpdateBlobs", requests=[{"digest": digest(b"x"), "data": b"x"}]
    )
    assert answer.responses[0].status.code == 0 and bucket.replica().client.read(name(b"x")) == b"x"
    assert (replica.stats()["s3_retry_count"] >= 5, replica.stats()["s3_error_count"]) == (True, 0)
    proxy.answers += [BUSY] * 5
    proxy.cut()
    with fails_with("UNAVAILABLE", "503"):
        replica.client.missing(b"y")
    assert replica.client.missing(b"y") == [b"y"]


def test_retries_outlast_an_outage(s3, bucket, start_proxy):
    proxy = start_proxy(s3.ports[0])
    replica = bucket.replica(f"--s3-endpoint http://127.0.0.1:{proxy.port}")
    proxy.answers += [BUSY] * (4 if FULL else 2)
    proxy.cut()
    start = time.monotonic()
    assert replica.client.missing(b"x") == [b"x"]
    assert time.monotonic() - start > (22 if FULL else 1.7)


def test_retries_end_with_their_caller_and_with_the_server(s3, bucket):
    replica = bucket.replica("--s3-endpoint http://127.0.0.1:1 --s3-retry-secs 100000")
    stub = replica.client.re
    request = stub.FindMissingBlobsRequest(blob_digests=[digest(b"%d" % i) for i in range(40)])
    with fails_with("DEADLINE_EXCEEDED"):
        stub.FindMissingBlobs(request, timeout=1)
    wait_for(lambda: any(row["error_count"] for row in replica.stats()["methods"]))
    before = replica.stats()["s3_request_count"]
    call = stub.FindMissingBlobs.future(request)
    wait_for(lambda: replica.stats()["s3_request_count"] > before)
    replica.process.terminate()
    assert "S3 is out of reach" in call.exception(TIMEOUT).details()
    assert replica.process.wait(TIMEOUT) == 0


def test_a_client_that_has_gone_costs_no_more_requests(s3, bucket, start_proxy):
    proxy = start_proxy(s3.ports[0])
    replica = bucket.replica(f"--s3-endpoint http://127.0.0.1:{proxy.port}")
    proxy.delay = 0.1
    request = replica.client.re.FindMissingBlobsRequest(
        blob_digests=[digest(b"%d" % i) for i in range(2000)]
    )
    call = replica.client.re.FindMissingBlobs.future(request)
    wait_for(lambda: replica.stats()["s3_request_count"] > 10)
    call.cancel()
    wait_for(lambda: any(row["error_count"] for row in replica.stats()["methods"]))
    assert replica.stats()["s3_request_count"] < 1000


def test_the_usual_variables(w, s3, bucket, start_proxy, start_store):
    proxy = start_proxy(s3.ports[0])
    file = w.write(
        "credentials é", "\ufeff[default]\r\naws_access_key_id=other\r\n\r\n; ours\r\n[farm]\r"
    )
    with open(file, "a") as text:
        text.write(f"aws_access_key_id = {KEY_ID}\r\naws_secret_access_key = {SECRET}")
    env = {
        "AWS_SHARED_CREDENTIALS_FILE": str(file),
        "AWS_PROFILE": "farm",
        "AWS_DEFAULT_REGION": "eu-west-9",
    }
    env |= {
        "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{proxy.port}/",
    }
    replica = start_store(f"--s3 's3://farm/{bucket.prefix}/a b+é/'", env)
    replica.client.put(SMALL)
    assert b"/eu-west-9/s3/aws4_request" in proxy.sent
    assert [key.split("/v1/")[0] for key in bucket.times()] == [f"{bucket.prefix}/a b+é"]
    with open(file, "a") as text:
        text.write("\naws_session_token = renewed\n")

    def sends_the_token():
        with contextlib.suppress(grpc.RpcError):
            replica.client.missing(b"x")
        return b"x-amz-security-token: renewed" in proxy.sent

    wait_for(sends_the_token)


def test_a_bucket_that_is_not_fit_stops_the_start_and_one_that_is_away_does_not(w, s3, start_store):
    for url, env, words in (
        ("s3://absent", {}, "NoSuchBucket"),
        ("s3://farm", {"AWS_SECRET_ACCESS_KEY": "wrong"}, "SignatureDoesNotMatch"),
    ):
        done = w.run(f"kiln-store --s3 {url}", env=s3.env | env)
        assert done.returncode == 1 and words in done.stderr.decode()
    replica = start_store(
        "--s3 s3://farm --s3-endpoint http://127.0.0.1:1 --s3-retry-secs 1", s3.env
    )
    assert "S3 is out of reach" in replica.log.read_text()
    with fails_with("UNAVAILABLE"):
        replica.client.put(SMALL)
