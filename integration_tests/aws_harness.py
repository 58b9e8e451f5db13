"""Stand-ins for AWS on loopback: what stands before a bucket, and what hands out credentials."""

import datetime
import hashlib
import hmac
import http.client
import json
import re
import threading
import time
import urllib.parse
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from seaweed import KEY_ID, SECRET

Request = namedtuple("Request", "method path headers body port")


class Server(ThreadingHTTPServer):
    """`answer` takes a Request, and gives a status, headers and a body."""

    request_queue_size = 256

    def __init__(self, answer, tls=None):
        self.requests = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(self.command, self.path, headers, body, self.client_address[1])
                self.server.requests.append(request)
                status, headers, body = answer(request)
                self.send_response_only(status)
                for name, value in ({"Content-Length": len(body)} | headers).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A client may hang up."""

    def close(self):
        self.shutdown()
        self.server_close()


def signature(request, names, scope, secret):
    path, _, query = request.path.partition("?")
    lines = [request.method, path, query, *(f"{n}:{request.headers[n]}" for n in names), ""]
    lines += [";".join(names), request.headers["x-amz-content-sha256"]]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    text = f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{digest}"
    return hmac.new(key, text.encode(), "sha256").hexdigest()


def refusal(status, code):
    return status, {}, f"<Error><Code>{code}</Code><Message>no</Message></Error>".encode()


class Front(Server):
    """Checks each request's credentials as Amazon does, and passes it on to SeaweedFS."""

    def __init__(self, s3, tls=None):
        super().__init__(self.answer, tls)
        self.s3 = s3
        self.keys = {KEY_ID: (SECRET, None)}
        self.expired = set()
        self.used = []  # the key of each request that was let through
        self.before = lambda request: None  # may wait, or give an answer of its own
        self.clock_skew = 0

    def issue(self, seconds=3600):
        """New credentials, as a container's endpoint gives them."""
        key = f"short-{len(self.keys)}"
        self.keys[key] = f"secret/of+{key}", f"token/of+{key}=="
        expiry = datetime.datetime.fromtimestamp(time.time() + seconds, datetime.timezone.utc)
        return {
            "AccessKeyId": key,
            "SecretAccessKey": self.keys[key][0],
            "Token": self.keys[key][1],
            "Expiration": expiry.strftime("%Y-%m-%dT%H:%M:%SZ"),
        }

    def expire_all(self):
        self.expired |= set(self.keys)

    def answer(self, request):
        form = r"Credential=([^/]*)/(\S*), SignedHeaders=(\S*), Signature=(\S*)"
        key, scope, names, signed = re.search(form, request.headers["authorization"]).groups()
        names = names.split(";")
        secret, token = self.keys.get(key, (None, None))
        if not secret or token != request.headers.get("x-amz-security-token"):
            return refusal(403, "InvalidAccessKeyId")
        if signed != signature(request, names, scope, secret):
            return refusal(403, "SignatureDoesNotMatch")
        if key in self.expired:
            return refusal(400, "ExpiredToken")
        self.used.append(key)
        return self.before(request) or self.pass_on(request, names, scope)

    def pass_on(self, request, names, scope):
        names = [name for name in names if name != "x-amz-security-token"]
        headers = {name: request.headers[name] for name in names}
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{scope}, SignedHeaders={';'.join(names)}, "
            f"Signature={signature(request, names, scope, SECRET)}"
        )
        connection = http.client.HTTPConnection("127.0.0.1", self.s3.ports[0])
        connection.request(request.method, request.path, request.body, headers)
        response = connection.getresponse()
        kept = ("Content-Length", "Content-Range", "ETag", "Last-Modified")
        headers = {name: response.headers[name] for name in kept if name in response.headers}
        now = time.gmtime(time.time() + self.clock_skew)
        headers["Date"] = time.strftime("%a, %d %b %Y %H:%M:%S GMT", now)
        body = response.read()
        connection.close()
        return response.status, headers, body


class Issuer(Server):
    """STS at /, a container's endpoint at /container, and GitHub's tokens at /github."""

    def __init__(self, front):
        super().__init__(self.answer)
        self.front = front
        self.seconds = 3600
        self.identity = "header.payload.signature"  # that STS takes
        self.password = "container-password"
        self.failure = None

    def answer(self, request):
        if self.failure:
            return self.failure
        path, _, query = request.path.partition("?")
        if path == "/container":
            if request.headers.get("authorization") != self.password:
                return 401, {}, b'{"code": "Unauthorized", "message": "who are you"}'
            return 200, {}, json.dumps(self.front.issue(self.seconds)).encode()
        if path == "/github":
            is_right = query == "api-version=2.0&audience=sts.amazonaws.com"
            if not is_right or request.headers.get("authorization") != "Bearer job-password":
                return 403, {}, b"{}"
            return 200, {}, json.dumps({"count": 1, "value": self.identity}).encode()
        form = dict(urllib.parse.parse_qsl(request.body.decode()))
        if (form["Action"], form["WebIdentityToken"]) != (
            "AssumeRoleWithWebIdentity",
            self.identity,
        ):
            return refusal(400, "InvalidIdentityToken")
        issued = self.front.issue(self.seconds)
        issued["SessionToken"] = issued.pop("Token")
        elements = "".join(f"<{name}>{value}</{name}>\n" for name, value in issued.items())
        return 200, {}, f"<Response><Credentials>{elements}</Credentials></Response>".encode()
