"""kiln-cache with a bucket for its shared store. `w` and `other` are two machines."""

import contextlib
import json
import re
import ssl
import threading

import pytest
from aws_harness import Front, refusal
from harness import PATIENT_REMOTE, TIMEOUT, large_source, wait_for
from seaweed import READER_KEY_ID, SECRET
from store_harness import Authority, digest

COMPILE = "gcc -c m.c -o m.o"
LARGE_BYTES = 1_500_000


def join(env, *machines):
    for machine in machines:
        machine.env |= PATIENT_REMOTE | {"HOME": str(machine.root)} | env
        machine.write("Makefile")
        machine.write("m.c", "int v = 1;")


def remote_counts(machine):
    stats = machine.stats()
    names = ("hit", "miss", "error", "upload", "upload_failed")
    counts = {name: stats.get(f"remote_{name}_count") for name in names}
    machine.zero()
    return {name: count for name, count in counts.items() if count}


def publish(machine, command=COMPILE):
    effect = machine.same_as_bare(command)
    machine.kiln("cache flush")
    assert remote_counts(machine) == {"miss": 1, "upload": 1}
    return effect


def fetch(machine, command=COMPILE):
    machine.same_as_bare(command)
    assert remote_counts(machine) == {"hit": 1}, machine.why()


@pytest.fixture
def direct(w, other, s3, bucket):
    join(s3.env | {"KILN_REMOTE": f"s3://farm/{bucket.prefix}"}, w, other)
    return bucket


@pytest.fixture
def front(w, other, s3, direct):
    with contextlib.closing(Front(s3)) as front:
        w.env["AWS_ENDPOINT_URL"] = other.env["AWS_ENDPOINT_URL"] = front.url
        yield front


@pytest.mark.parametrize("through_server", ["neither", "writer", "reader"])
def test_the_bucket_and_kiln_store_read_each_others_entries(w, other, direct, through_server):
    if through_server != "neither":
        (w if through_server == "writer" else other).env["KILN_REMOTE"] = direct.replica().url
    # Above 16 MiB, an object goes in parts.
    size = 17 << 20 if through_server == "neither" else LARGE_BYTES
    for machine in w, other:
        machine.write("large.c", large_source(size=size))
    publish(w, "gcc -c m.c large.c")
    fetch(other, "gcc -c m.c large.c")


def test_a_miss_is_one_request_on_a_connection_that_is_kept(w, front):
    w.env |= {"KILN_READ_ONLY": "1"}
    for flags in "-O0", "-O1", "-O2":
        w.must(f"kiln-cc {COMPILE} {flags}")
    assert [(r.method, "/v1/ac/" in r.path) for r in front.requests] == [("GET", True)] * 3
    assert len({request.port for request in front.requests}) == 1


def test_blobs_come_side_by_side_by_one_request_each(w, other, front):
    names = [f"{i}.c" for i in range(12)]
    for machine in w, other:
        for name in names:
            machine.write(name, large_source(name, 400_000))
    publish(w, ["gcc", "-c", *names])
    all_have_come = threading.Barrier(len(names), timeout=TIMEOUT)

    def is_object(request):
        return request.method == "GET" and int(request.path.rpartition("-")[2]) > 400_000

    front.before = lambda request: is_object(request) and all_have_come.wait() and None
    front.requests.clear()
    other.env["KILN_REMOTE_READ_ONLY"] = "1"
    fetch(other, ["gcc", "-c", *names])
    assert sum(map(is_object, front.requests)) == len(names)


@pytest.mark.parametrize("harm", ["gone", "damaged", "cut off"])
def test_a_bad_blob_is_a_miss_and_is_replaced(w, other, s3, direct, harm):
    for machine in w, other:
        machine.write("m.c", large_source(size=LARGE_BYTES))
    path = direct.path_of(publish(w).files["m.o"][2])
    stored = s3.request("GET", path)[1]
    if harm == "gone":
        s3.request("DELETE", path)
    else:
        s3.request(
            "PUT", path, stored[:-1] if harm == "cut off" else stored.replace(b"ONE", b"TWO")
        )
    other.check(COMPILE, "miss")
    other.kiln("cache flush")
    assert s3.request("GET", path)[1] == stored


def test_read_only_credentials_upload_nothing_and_fail_nothing(w, other, direct):
    publish(w)
    other.env["AWS_ACCESS_KEY_ID"] = READER_KEY_ID
    before = direct.times()
    other.same_as_bare(f"{COMPILE} -O2")
    other.kiln("cache flush")
    assert remote_counts(other) == {"miss": 1}
    fetch(other)
    assert direct.times() == before
    assert b"takes no uploads" in other.run("kiln doctor").stdout


def test_each_command_goes_by_its_own_variables(w, other, direct):
    publish(w)
    wrong = {"AWS_SECRET_ACCESS_KEY": "a-wrong-secret", "http_proxy": "http://127.0.0.1:1"}
    other.must("kiln cache stats", env=wrong)
    done = other.must(f"kiln-cc {COMPILE} -O1", env=wrong | {"no_proxy": "127.0.0.1"})
    assert "SignatureDoesNotMatch" in done.stderr.decode()
    other.zero()
    fetch(other)
    other.settle()
    for path in other.kiln_dir.rglob("*"):
        text = path.read_bytes() if path.is_file() else b""
        assert b"a-wrong-secret" not in text and SECRET.encode() not in text, path


def test_a_step_that_lists_its_variables_reaches_the_bucket(w, other, direct):
    other.dir = w.dir
    w.script("step", 'echo "[$AWS_ACCESS_KEY_ID$KILN_CARRIED_HOME]" >out')
    for machine, counts in (w, {"miss": 1, "upload": 1}), (other, {"hit": 1}):
        machine.must("kiln run --env PATH -- ./step")
        machine.kiln("cache flush")
        assert ((w / "out").read_text(), remote_counts(machine)) == ("[]\n", counts)
        (w / "out").unlink()
    assert b"KILN_CARRIED" not in w.must("kiln run -- env").stdout


def test_a_build_that_clears_its_environment_reaches_the_bucket(w, other, direct):
    publish(w)
    keys = other.env.pop("AWS_ACCESS_KEY_ID"), other.env.pop("AWS_SECRET_ACCESS_KEY")
    (other.root / ".aws").mkdir()
    (other.root / ".aws/credentials").write_text(
        "[default]\naws_access_key_id={}\naws_secret_access_key={}\n".format(*keys)
    )
    other.must(f"kiln build -- env -i PATH=/usr/bin:/bin LANG=C.UTF-8 {COMPILE}")
    assert remote_counts(other) == {"hit": 1}


def test_use_keeps_objects_young_even_if_the_job_ends_at_once(w, other, front):
    for machine in w, other:
        machine.write("m.c", large_source(size=LARGE_BYTES))
    output = publish(w).files["m.o"][2]
    assert not any("x-amz-copy-source" in request.headers for request in front.requests)
    front.clock_skew = 2 * 24 * 3600
    front.requests.clear()
    fetch(other)
    other.kiln("down")
    copied = {r.path for r in front.requests if "x-amz-copy-source" in r.headers}
    assert any("/ac/" in path for path in copied)
    assert any(digest(output)["hash"] in path for path in copied)


def test_a_bucket_that_hangs_costs_one_timeout_and_does_not_hold_up_the_end(w, front):
    is_over = threading.Event()
    front.before = lambda request: is_over.wait(TIMEOUT) and None
    w.env |= {"KILN_REMOTE_TIMEOUT_MS": "100", "KILN_TEST_PATIENCE_MS": "1"}
    done = w.must(f"kiln-cc {COMPILE}")
    assert (w / "m.o").exists()
    wait_for(lambda: "it took too long" in done.stderr.decode() + w.log())
    w.must("kiln down")
    is_over.set()


def test_uploads_outlast_a_bucket_that_is_busy(w, other, front):
    answers = [refusal(503, "SlowDown")] * 3
    front.before = lambda request: request.method == "PUT" and answers and answers.pop()
    publish(w)
    fetch(other)


@pytest.mark.parametrize(
    "env, words",
    [
        ({"KILN_REMOTE": "s3://"}, "is not s3://BUCKET"),
        ({"KILN_REMOTE": "s3://key:secret@farm"}, "takes no keys"),
        ({"KILN_REMOTE": "s3://absent"}, "NoSuchBucket"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}, "S3 is out of reach"),
        ({"AWS_SECRET_ACCESS_KEY": ""}, "set both"),
        ({"AWS_CA_BUNDLE": "ca.pem"}, "AWS_CA_BUNDLE must be an absolute path"),
    ],
)
def test_wrong_settings_are_named_and_break_no_build(w, direct, env, words):
    assert words in w.must(f"kiln-cc {COMPILE}", env=env).stderr.decode()
    assert (w / "m.o").exists()
    findings = json.loads(w.run("kiln doctor --json", env=env).stdout)["findings"]
    assert findings[-1]["status"] == "problem" and words in findings[-1]["detail"]


def test_a_build_prefetches_from_the_bucket(w, other, direct):
    command = f"kiln build -- sh -c '{COMPILE} && {COMPILE} -O1'"
    w.must(command)
    w.kiln("cache flush")
    report = other.must(command, env={"KILN_REMOTE_READ_ONLY": "1"}).stderr.decode()
    assert remote_counts(other) == {"hit": 2} and re.search("Prefetched: [12]", report)


def test_tls_needs_a_known_authority(w, s3, direct):
    authority = Authority(w.root)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.issue("bucket"))
    with contextlib.closing(Front(s3, context)) as front:
        w.env["AWS_ENDPOINT_URL"] = front.url
        assert b"certificate" in w.run("kiln doctor").stdout and not front.requests
        w.env["AWS_CA_BUNDLE"] = str(authority.certificate)
        assert b"takes uploads" in w.run("kiln doctor").stdout


def test_doctor_and_store_stats(w, direct):
    assert b"answers, and takes uploads" in w.run("kiln doctor").stdout
    done = w.run("kiln store stats")
    assert done.returncode != 0 and "kiln cache stats" in done.stderr.decode()


def test_libcurl_is_loaded_only_for_a_bucket(w):
    w.write("m.c", "int v;")
    w.must(f"kiln-cc {COMPILE}")
    with open(f"/proc/{w.daemon_pid()}/maps") as maps:
        assert "libcurl" not in maps.read()
    assert b"libcurl" not in w.must(f"ldd {w.bin}/kiln").stdout


def test_a_build_that_clears_its_environment_keeps_its_keys(w, front):
    assert "AWS_SECRET_ACCESS_KEY" in w.env
    w.must(f"kiln build -- env -i PATH=/usr/bin:/bin {COMPILE}")
    assert w.stats()["remote_upload_count"] == 1
