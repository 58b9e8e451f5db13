"""Headers and Basic authentication, for a cache that is not kiln-store."""

import base64
import contextlib
import json

import grpc
import pytest
from foreign_cache import ForeignCache
from harness import PATIENT_REMOTE, large_source, wait_for

COMPILE = "gcc -c m.c -o m.o"
PASSWORD = "hush p@ss:w/ord%é"
ESCAPED = "hush%20p@ss:w%2Ford%25é"
BASIC = "Basic " + base64.b64encode(f"ci:{PASSWORD}".encode()).decode()


class GuardedCache(ForeignCache):
    """Refuses each call that lacks the wanted headers, and quotes what it got."""

    def __init__(self):
        self.wanted = {}
        self.refusal_count = 0
        super().__init__()

    def add(self, service, *methods):
        for method in methods:
            setattr(self, method, self.guarded(getattr(self, method)))
        super().add(service, *methods)

    def guarded(self, method):
        def call(request, context):
            headers = [tuple(h) for h in context.invocation_metadata() if h[0] != "user-agent"]
            if sorted(headers) != sorted(self.wanted.items()):
                self.refusal_count += 1
                context.abort(grpc.StatusCode.UNAUTHENTICATED, f"who is {headers}")
            return method(request, context)

        return call


@pytest.fixture
def cache(w, other):
    with contextlib.closing(GuardedCache()) as cache:
        for machine in w, other:
            machine.env |= PATIENT_REMOTE | {"KILN_REMOTE": cache.url}
            machine.write("Makefile")
            machine.write("m.c", large_source())
        yield cache


def with_user(cache, user):
    return cache.url.replace("//", f"//{user}@")


def diagnose(w, env):
    return json.loads(w.run("kiln doctor --json", env=env).stdout)["findings"][-1]["detail"]


def assert_nothing_holds_a_secret(w, *texts):
    w.settle()
    files = [path.read_bytes() for path in w.kiln_dir.rglob("*") if path.is_file()]
    assert not [text for text in [*texts, *files] if b"hush" in text or BASIC[6:].encode() in text]


def test_every_call_has_the_headers_and_the_password(w, other, cache):
    cache.wanted = {"x-buildbuddy-api-key": "hush=1", "x-org": "hush, inc", "authorization": BASIC}
    w.env["KILN_REMOTE"] = with_user(cache, f"ci:{ESCAPED}")
    w.env["KILN_REMOTE_HEADERS"] = "X-BuildBuddy-API-Key=hush=1\nx-org: hush, inc\n"
    w.env["KILN_TOKEN"] = "for-the-gateway"
    key = other.write("key é", "hush=1")
    lines = "\ufeff# ours\r", f"x-buildbuddy-api-key: @{key}\r", "\r", "  x-org = hush, inc\r"
    other.env["KILN_REMOTE"] = with_user(cache, "ci")
    other.env["KILN_REMOTE_HEADERS_FILE"] = str(other.write("headers", *lines))
    other.env["KILN_REMOTE_PASSWORD_FILE"] = str(other.write("password", PASSWORD))
    # The build's own settings are on the disk only while it runs.
    copy = f"cp -r $KILN_BUILD_DIR {w.kiln_dir}/copy"
    built = w.must(["kiln", "build", "--", "sh", "-c", f"{COMPILE} && {copy}"])
    w.kiln("cache flush")
    # Files are no secrets, so they reach a build that clears its environment.
    other.must(f"kiln build -- env -i PATH=/usr/bin:/bin LANG=C.UTF-8 {COMPILE}")
    assert (other.stats()["remote_hit_count"], cache.refusal_count) == (1, 0)
    shown = [w.run(f"kiln {words}") for words in ("doctor", "cache stats", "store stats")]
    assert all(with_user(cache, "***").encode() in done.stdout for done in shown[:2])
    assert_nothing_holds_a_secret(w, *(done.stdout + done.stderr for done in [built, *shown]))


def test_a_refusal_shows_no_secret_and_a_changed_file_is_taken_up(w, cache):
    cache.wanted = {"x-nativelink-api-key": "hush-new", "authorization": BASIC}
    w.env["KILN_REMOTE"] = with_user(cache, "ci")
    w.env["KILN_REMOTE_PASSWORD"] = PASSWORD
    w.env["KILN_REMOTE_HEADERS"] = f"x-nativelink-api-key: @{w.write('key', 'hush-old')}"
    refused = w.must(f"kiln-cc {COMPILE}")
    wait_for(lambda: "who is" in w.log())
    assert_nothing_holds_a_secret(w, refused.stderr)
    w.write("key", "hush-new")
    wait_for(lambda: cache.results)


def test_other_headers_cost_no_local_hit(w, cache):
    for value, outcome in ("one", "miss"), ("two", "hit"):
        cache.wanted = {"x-api-key": value}
        w.check(COMPILE, outcome, env={"KILN_REMOTE_HEADERS": f"x-api-key={value}"})


def test_wrong_settings_are_named_and_not_quoted(w, cache):
    def headers(text):
        return {"KILN_REMOTE_HEADERS": text}

    login = {"KILN_REMOTE": with_user(cache, "ci:hush")}
    user = {"KILN_REMOTE": with_user(cache, "hush")}
    lines = str(w.write("lines", "hush", "hush"))
    for env, words in [
        (headers("a: b\nhush"), "line 2 of KILN_REMOTE_HEADERS: it is not NAME: VALUE"),
        (headers("hush hush: b"), "a header's name has only"),
        (headers("grpc-timeout: hush"), "gRPC sets that header"),
        (headers("a:"), "is empty"),
        (headers("a: hushé"), "printable ASCII"),
        (headers(f"a: @{lines}"), "one line"),
        (headers("a: @hush"), "absolute path"),
        (headers("a: hush\n" * 17), "16 headers at most"),
        ({"KILN_REMOTE_HEADERS_FILE": "/absent"}, "/absent: No such file"),
        ({"KILN_REMOTE_HEADERS_FILE": str(w.write("empty"))}, "has no header"),
        (login | headers("authorization: hush"), "one authorization header or a password"),
        (login | {"KILN_REMOTE_PASSWORD": "hush"}, "needs one password"),
        (user, "needs one password"),
        (user | {"KILN_REMOTE_PASSWORD_FILE": lines}, "must hold one line"),
        ({"KILN_REMOTE_PASSWORD": "hush"}, "needs a user"),
        ({"KILN_REMOTE": with_user(cache, "ci:hush%")}, "as %25"),
        ({"KILN_REMOTE": with_user(cache, "ci:hush hush")}, "as %20"),
        ({"KILN_REMOTE": with_user(cache, "ci:hush/hush")}, "***@127.0.0.1"),
        ({"KILN_REMOTE": "https://ci:hush@127.0.0.1"}, "is not grpc://"),
    ]:
        detail = diagnose(w, env)
        assert words in detail and "hush" not in detail, env


def test_secrets_cross_no_network_in_the_clear(w, cache):
    """Kiln does not take this name of loopback for loopback."""
    url = cache.url.replace("127.0.0.1", "[::ffff:127.0.0.1]")
    cache.wanted = {"x-api-key": "hush"}
    env = {"KILN_REMOTE": url, "KILN_REMOTE_HEADERS": "x-api-key: hush"}
    assert "the headers would cross the network in the clear" in diagnose(w, env)
    login = {"KILN_REMOTE": url.replace("//", "//ci:hush@")}
    assert "the password would cross the network in the clear" in diagnose(w, login)
    assert cache.refusal_count == 0
    assert "answers" in diagnose(w, env | {"KILN_INSECURE": "1"})


def test_a_build_that_clears_its_environment_keeps_its_headers(w, cache):
    cache.wanted = {"x-api-key": "hush-one"}
    w.env["KILN_REMOTE_HEADERS"] = "x-api-key=hush-one"
    w.must(f"kiln build -- env -i PATH=/usr/bin:/bin {COMPILE}")
    assert (w.stats()["remote_upload_count"], cache.refusal_count) == (1, 0)
