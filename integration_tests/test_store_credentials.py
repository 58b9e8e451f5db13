"""Short-lived credentials for S3, from stand-ins on loopback. Each test names every endpoint."""

import contextlib
import json
import urllib.parse

import pytest
from aws_harness import Front, Issuer, refusal
from harness import PATIENT_REMOTE, TIMEOUT, process_state, wait_for
from seaweed import KEY_ID, SECRET
from store_harness import fails_with

ROLE = "arn:aws:iam::123456789012:role/ci+cache"
SOURCES = ["token file", "github", "container", "container token file", "process", "profile role"]
KEYS = f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"


class Aws:
    """A machine that has a bucket for its shared store, and no credentials yet."""

    def __init__(self, w, front, issuer, bucket):
        self.w, self.front, self.issuer = w, front, issuer
        self.url = f"s3://farm/{bucket.prefix}"
        w.env |= PATIENT_REMOTE | {"KILN_REMOTE": self.url, "HOME": str(w.dir)}
        w.env |= {"AWS_ENDPOINT_URL": front.url, "AWS_ENDPOINT_URL_STS": issuer.url}

    def use(self, source):
        w, issuer = self.w, self.issuer
        identity = w.write("identity é", issuer.identity)
        container = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuer.url}/container"}
        if source == "token file":
            w.env |= {"AWS_ROLE_ARN": ROLE, "AWS_WEB_IDENTITY_TOKEN_FILE": str(identity)}
        elif source == "github":
            w.env["ACTIONS_ID_TOKEN_REQUEST_URL"] = f"{issuer.url}/github?api-version=2.0"
            w.env |= {"AWS_ROLE_ARN": ROLE, "ACTIONS_ID_TOKEN_REQUEST_TOKEN": "job-password"}
        elif source == "container":
            w.env |= container | {"AWS_CONTAINER_AUTHORIZATION_TOKEN": issuer.password}
        elif source == "container token file":
            w.env |= container | {"AWS_CONTAINER_AUTHORIZATION_TOKEN": "the file goes first"}
            w.env["AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"] = str(w.write("pod", issuer.password))
        elif source == "process":
            w.script(
                "my helper",
                'curl -sf -H "Authorization: $HELPER_PASSWORD" "$1" |',
                """sed 's/"Token"/"Version": 1, "SessionToken"/'""",
            )
            w.env |= {"HELPER_PASSWORD": issuer.password, "AWS_PROFILE": "ci"}
            command = f'"{w.dir}/my helper" {issuer.url}/container'
            w.write(".aws/config", "[profile ci]", f"credential_process = {command}")
        else:
            lines = f"role_arn = {ROLE}", f"web_identity_token_file = {identity}"
            w.write(".aws/config", "[default]", *lines)

    def diagnose(self, **env):
        done = self.w.run("kiln doctor --json", env=env)
        return json.loads(done.stdout)["findings"][-1]["detail"]

    def compile(self, number):
        self.w.write(f"{number}.c", f"int v = {number};")
        assert self.w.must(f"kiln-cc gcc -c {number}.c").stderr == b""


@pytest.fixture
def aws(w, s3, bucket):
    with contextlib.closing(Front(s3)) as front, contextlib.closing(Issuer(front)) as issuer:
        yield Aws(w, front, issuer, bucket)


@pytest.mark.parametrize("source", SOURCES)
def test_each_source_gives_credentials_once(aws, source):
    aws.use(source)
    assert "takes uploads" in aws.diagnose()
    assert set(aws.front.used) == {"short-1"} and len(aws.front.keys) == 2


def test_what_sts_is_asked(aws):
    aws.use("token file")
    aws.diagnose(AWS_ROLE_SESSION_NAME="job=7")
    (request,) = aws.issuer.requests
    assert (request.method, "authorization" in request.headers) == ("POST", False)
    assert dict(urllib.parse.parse_qsl(request.body.decode())) == {
        "Action": "AssumeRoleWithWebIdentity",
        "Version": "2011-06-15",
        "RoleArn": ROLE,
        "RoleSessionName": "job=7",
        "WebIdentityToken": aws.issuer.identity,
    }


def test_the_order_of_the_sources(aws):
    def asked(**env):
        aws.issuer.requests.clear()
        assert "takes uploads" in aws.diagnose(**env)
        return [request.path for request in aws.issuer.requests]

    aws.use("container")
    aws.w.write(".aws/config", "[default]", "region = us-east-1")
    assert asked() == ["/container"]
    aws.w.write(".aws/config", "[default]", KEYS)
    assert asked() == []
    aws.w.write(".aws/config", "[default]", "credential_process = false")
    aws.w.write(".aws/credentials", "[default]", KEYS)
    assert asked() == []
    aws.use("token file")
    assert asked() == ["/"]
    assert asked(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET) == []


def test_files_as_people_write_them(aws):
    aws.w.write(
        "settings",
        "\ufeff# ours\r",
        "[ci]\r\naws_access_key_id = not-a-profile-here\r",
        '[ profile  "ci" ] ; the one\r',
        f"\tAWS_ACCESS_KEY_ID={KEY_ID} # since May\r",
        "s3 =\r\n  max_concurrent_requests = 4\r",
        ";aws_session_token = old\r",
        f"aws_secret_access_key: {SECRET}\r",
        "[profile ci2]\r\naws_access_key_id = other",
    )
    assert "takes uploads" in aws.diagnose(AWS_CONFIG_FILE="~/settings", AWS_PROFILE="ci")


@pytest.mark.parametrize("source", ["token file", "github", "container token file", "process"])
def test_credentials_that_expire_in_mid_build_cost_no_upload(aws, source):
    """The bucket calls them expired between a look-up and its upload, long before their date."""
    aws.use(source)
    front, issuer = aws.front, aws.issuer

    def expire_at_the_first_upload(request):
        if request.method != "PUT" or "short-1" not in request.headers["authorization"]:
            return None
        if source != "process":
            issuer.identity, issuer.password = "a.later.identity", "a-later-password"
            aws.w.write("identity é", issuer.identity), aws.w.write("pod", issuer.password)
        front.expired.add("short-1")
        return refusal(400, "ExpiredToken")

    front.before = expire_at_the_first_upload
    aws.compile(1)
    aws.w.kiln("cache flush")
    aws.compile(2)
    aws.w.kiln("cache flush")
    stats = aws.w.stats()
    assert (stats["remote_upload_count"], stats["remote_upload_failed_count"]) == (2, 0)
    assert front.used[0] == "short-1" != front.used[-1]
    secrets = [issuer.identity, issuer.password, "job-password", "secret/of", "token/of"]
    for path in filter(lambda path: path.is_file(), aws.w.kiln_dir.rglob("*")):
        assert not any(secret.encode() in path.read_bytes() for secret in secrets), path


def test_kiln_store_renews_in_the_background_and_outlasts_its_source(aws, start_store):
    aws.use("container")
    front, issuer = aws.front, aws.issuer
    issuer.seconds = 2
    store = start_store(f"--s3 {aws.url} --s3-retry-secs 1")
    issuer.seconds = 3600
    # No request has been refused, so only their date can have brought the new ones.
    wait_for(lambda: store.client.missing(b"x") and front.used[-1] != "short-1")
    issuer.failure = 503, {}, b""
    front.expire_all()
    with fails_with("UNAVAILABLE"):
        store.client.put(b"later")
    issuer.failure = None

    def takes_uploads():
        with contextlib.suppress(Exception):
            return store.client.put(b"later")

    wait_for(takes_uploads)


@pytest.mark.parametrize("service", ["trace", "heap"])
def test_the_other_services_use_them_too(aws, service):
    aws.use("token file")
    process = aws.w.start(f"kiln-{service} --s3 {aws.url} --s3-required")
    wait_for(lambda: aws.front.used or process.poll() is not None)
    process.terminate()
    process.communicate(timeout=TIMEOUT)
    assert set(aws.front.used) == {"short-1"}


def test_a_source_that_hangs_costs_one_timeout_and_is_ended(aws):
    w = aws.w
    w.write(".aws/config", "[default]", f"credential_process = echo $$ >{w.dir}/pid; sleep 100")
    w.env |= {"KILN_REMOTE_TIMEOUT_MS": "100", "KILN_TEST_PATIENCE_MS": "1"}
    w.write("m.c", "int v;")
    w.must("kiln-cc gcc -c m.c")
    pid = wait_for(lambda: (w / "pid").exists() and (w / "pid").read_text().strip())
    w.kiln("down")
    assert not process_state(pid) and not aws.front.requests


def test_wrong_settings_are_named_and_show_no_secret(aws):
    w, issuer = aws.w, aws.issuer
    role = {"AWS_ROLE_ARN": ROLE}
    container = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuer.url}/container"}
    github = {"ACTIONS_ID_TOKEN_REQUEST_URL": f"{issuer.url}/github"}
    answer = '{"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "hush", "Expiration": "soon"}'
    w.write(
        ".aws/config",
        "[profile fails]\ncredential_process = echo hush >&2; exit 3",
        "[profile prose]\ncredential_process = echo hush",
        "[profile old]\ncredential_process = echo {}",
        f"[profile vague]\ncredential_process = echo '{answer}'",
        "[profile half]\naws_secret_access_key = hush",
        '[profile quoted]\naws_access_key_id = "a"\naws_secret_access_key = "hush"',
        f"[profile chained]\nrole_arn = {ROLE}\nsource_profile = half",
    )
    wrong = str(w.write("wrong", "hush"))
    for env, words in [
        ({}, "S3 needs credentials"),
        (role, "id-token: write"),
        ({"AWS_WEB_IDENTITY_TOKEN_FILE": wrong}, "needs AWS_ROLE_ARN"),
        (role | {"AWS_WEB_IDENTITY_TOKEN_FILE": wrong}, "400 InvalidIdentityToken"),
        (role | container | {"AWS_WEB_IDENTITY_TOKEN_FILE": "~/absent"}, "absent: No such file"),
        (role | github | {"ACTIONS_ID_TOKEN_REQUEST_TOKEN": "hush"}, "GitHub Actions: it answered"),
        (container | {"AWS_CONTAINER_AUTHORIZATION_TOKEN": "hush"}, "it answered with 401"),
        (container | {"AWS_CONTAINER_AUTHORIZATION_TOKEN": "hush\nX: y"}, "more than one line"),
        ({"AWS_PROFILE": "absent"}, "no [profile absent]"),
        ({"AWS_PROFILE": "fails"}, "exited with 3"),
        ({"AWS_PROFILE": "prose"}, "not a JSON object"),
        ({"AWS_PROFILE": "old"}, '"Version": 1'),
        ({"AWS_PROFILE": "vague"}, "Expiration is not a time"),
        ({"AWS_PROFILE": "half"}, "needs both"),
        ({"AWS_PROFILE": "quoted"}, "without quotation marks"),
        ({"AWS_PROFILE": "chained"}, "export-credentials"),
    ]:
        detail = aws.diagnose(**env)
        assert words in detail and "hush" not in detail, env
    assert not aws.front.requests
    done = w.run(f"kiln-store --s3 {aws.url}", env={"AWS_PROFILE": "fails"})
    assert done.returncode == 1 and b"exited with 3" in done.stderr
