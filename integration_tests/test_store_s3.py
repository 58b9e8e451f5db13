"""Replicas of kiln-store over one SeaweedFS bucket."""

import contextlib
import random
import re
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from harness import FULL, SANITIZED, TIMEOUT, needs_root, wait_for
from seaweed import KEY_ID, SECRET
from store_harness import MEBIBYTE, digest, fails_with, name, small_disk, upload_name

SMALL = b"a small blob"
BUSY = b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
LARGE = random.Random(1).randbytes(40 * MEBIBYTE)


class Bucket:
    """A prefix of the test's own."""

    def __init__(self, s3, start_store):
        self.s3, self.start_store = s3, start_store
        self.prefix = str(uuid.uuid4())

    def replica(self, flags="", **env):
        return self.start_store(f"--s3 s3://farm/{self.prefix} {flags}", self.s3.env | env)

    def path_of(self, data):
        return "farm/{}/v1/cas/{hash:.2}/{hash}-{size_bytes}".format(self.prefix, **digest(data))

    def times(self):
        listing = self.s3.request("GET", f"farm?list-type=2&prefix={self.prefix}")[1].decode()
        return dict(re.findall("<Key>(.*?)</Key>.*?<LastModified>(.*?)<", listing))

    def open_uploads(self):
        return self.s3.request("GET", "farm?uploads=")[1].decode().count(f"<Key>{self.prefix}")


@pytest.fixture
def bucket(s3, start_store):
    return Bucket(s3, start_store)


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


def test_use_keeps_objects_young_for_a_lifecycle_rule(bucket):
    one = bucket.replica()
    action = one.client.put_action()
    one.client.put_result(action, SMALL, LARGE)
    one.client.put(b"unused")
    before = bucket.times()
    time.sleep(3)
    one.client.result(action)
    assert bucket.times() == before
    two = bucket.replica("--s3-refresh-secs 2")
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


# --- Builds while things die.

SOURCES = 40


def prepare_build(machine, url):
    machine.env |= {"KILN_REMOTE": url}
    for i in range(SOURCES):
        machine.write(f"{i}.c", f'char table{i}[{3_000_000 if i % 4 else 100}] = "{i}";')
    machine.write("Makefile", "all: " + " ".join(f"{i}.o" for i in range(SOURCES)))


def build_while(machine, harm, chance):
    """Does the harm once some outputs are there, and returns them all."""
    for path in machine.dir.glob("*.o"):
        path.unlink()
    enough = chance.randrange(1, SOURCES // 2)

    def strike():
        wait_for(lambda: len(list(machine.dir.glob("*.o"))) >= enough)
        harm()

    striker = threading.Thread(target=strike)
    striker.start()
    machine.must(["make", "-j4", "CC=kiln-cc gcc"])
    striker.join()
    return [(machine / f"{i}.o").read_bytes() for i in range(SOURCES)]


@pytest.mark.parametrize("seed", range(4 if FULL else 1))
@pytest.mark.parametrize("victim", ["replica", "s3"])
def test_a_death_in_mid_build_fails_no_build(w, other, s3, bucket, start_proxy, victim, seed):
    chance = random.Random(seed)
    replicas = [bucket.replica("--s3-retry-secs 1") for _ in range(2)]
    balancer = start_proxy(*(replica.port for replica in replicas))
    for machine in (w, other):
        prepare_build(machine, f"grpc://127.0.0.1:{balancer.port}")
    w.must("make -j2 CC=gcc")
    expected = [(w / f"{i}.o").read_bytes() for i in range(SOURCES)]

    def in_use():
        return next(replica for replica in replicas if replica.port == balancer.ports[0])

    for machine in (w, other):
        harm = s3.kill if victim == "s3" else lambda: in_use().kill()
        assert build_while(machine, harm, chance) == expected
        if victim == "s3":
            s3.start("farm")
        for replica in replicas:
            if replica.process.poll() is not None:
                replica.start()
        wait_for(lambda: b"entries not uploaded" not in machine.run("kiln cache flush").stderr)

    fresh = bucket.replica()
    present = [data for data in expected if not fresh.client.missing(data)]
    assert len(present) >= SOURCES // 2
    assert all(fresh.client.read(name(data)) == data for data in present)
    other.kiln("cache clear"), other.kiln("cache zero")
    other.env |= {"KILN_REMOTE": fresh.url, "KILN_REMOTE_TIMEOUT_MS": "10000"}
    assert build_while(other, lambda: None, chance) == expected
    assert other.stats()["remote_hit_count"] >= SOURCES // 2
