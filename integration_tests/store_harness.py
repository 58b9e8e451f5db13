"""What the tests of the shared store have in common: its servers, a client, and a bad network."""

import contextlib
import hashlib
import json
import re
import socket
import subprocess
import threading
import time
import uuid

import grpc
import pytest
import zstandard
from harness import TIMEOUT, Stub, wait_for
from machine import require
from seaweed import free_ports

MEBIBYTE = 1 << 20
REAPI = "protos/build/bazel/remote/execution/v2/remote_execution.binpb"
BYTESTREAM = "protos/google/bytestream/bytestream.binpb"


def digest(data):
    return {"hash": hashlib.sha256(data).hexdigest(), "size_bytes": len(data)}


def name(data, kind="blobs"):
    return "{}/{hash}/{size_bytes}".format(kind, **digest(data))


def zstd_name(data):
    return name(data, "compressed-blobs/zstd")


def upload_name(blob_name):
    return f"uploads/{uuid.uuid4()}/{blob_name}"


def compress(data):
    return zstandard.ZstdCompressor().compress(data)


def decompress(data):
    return zstandard.ZstdDecompressor().decompressobj().decompress(data)


@contextlib.contextmanager
def fails_with(status, words=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code() == grpc.StatusCode[status], caught.value.details()
    assert words in caught.value.details()


class Client:
    def __init__(self, channel):
        self.channel = channel
        self.re = Stub(channel, REAPI)
        self.bs = Stub(channel, BYTESTREAM)

    def call(self, method, **fields):
        stub = self.re if hasattr(self.re, method) else self.bs
        return getattr(stub, method)(getattr(stub, f"{method}Request")(**fields), timeout=TIMEOUT)

    def pieces(self, resource, data, offset=0, finish=True, size=MEBIBYTE):
        for at in range(0, max(len(data), 1), size):
            yield self.bs.WriteRequest(
                resource_name="" if at else resource,
                write_offset=offset + at,
                data=data[at : at + size],
                finish_write=finish and at + size >= len(data),
            )

    def write(self, resource, data, **options):
        return self.bs.Write(self.pieces(resource, data, **options), timeout=TIMEOUT).committed_size

    def read(self, resource, **fields):
        return b"".join(part.data for part in self.call("Read", resource_name=resource, **fields))

    def put(self, data, instance=""):
        data = data if isinstance(data, bytes) else data.SerializeToString()
        assert self.write(f"{instance}/{upload_name(name(data))}".lstrip("/"), data) == len(data)
        return digest(data)

    def missing(self, *blobs, **fields):
        answer = self.call("FindMissingBlobs", blob_digests=map(digest, blobs), **fields)
        hashes = {item.hash for item in answer.missing_blob_digests}
        return [blob for blob in blobs if digest(blob)["hash"] in hashes]

    def put_action(self, word="cc", instance=""):
        command = self.put(self.re.Command(arguments=[word]), instance)
        return self.put(self.re.Action(command_digest=command), instance)

    def put_result(self, action, *outputs):
        files = [{"path": str(i), "digest": self.put(data)} for i, data in enumerate(outputs)]
        result = {"output_files": files}
        return self.call("UpdateActionResult", action_digest=action, action_result=result)

    def result(self, action, **fields):
        return self.call("GetActionResult", action_digest=action, **fields)


class Store:
    """A kiln-store on a port that it keeps across restarts."""

    program = "kiln-store"

    def __init__(self, w, flags="", env=None, dir=None, host="127.0.0.1", port=None):
        self.w, self.flags, self.env = w, flags, env
        self.port = port or free_ports(1)[0]
        self.address = f"{host}:{self.port}"
        self.url = f"grpc://{self.address}"
        self.dir = dir or w.root / f"store{host}-{self.port}"
        self.log = w.root / f"store{host}-{self.port}.log"
        self.channels = []
        self.start()

    def start(self):
        with open(self.log, "w") as log:
            command = f"{self.program} --listen {self.address} --dir '{self.dir}' {self.flags}"
            self.process = self.w.start(command, env=self.env, stdout=None, stderr=log)
        wait_for(lambda: " serves " in self.log.read_text() or self.process.poll(), "the store")
        assert self.process.poll() is None, self.log.read_text()
        self.client = self.connect()

    def connect(self, options=()):
        own = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
        self.channels.append(grpc.insecure_channel(self.address, [*own, *options]))
        return Client(self.channels[-1])

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        while self.channels:
            self.channels.pop().close()
        if self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(TIMEOUT) == 0, self.log.read_text()
        assert self.process.returncode in (0, -9), self.log.read_text()
        assert not re.search("Sanitizer|runtime error", self.log.read_text()), self.log.read_text()

    def stats(self):
        env = {"KILN_DIR": str(self.dir), "KILN_REMOTE": ""}
        return json.loads(self.w.must("kiln store stats --json", env=env).stdout)

    def file_of(self, data):
        (path,) = self.dir.glob(f"store/v1/objects/cas/*/{digest(data)['hash']}-*")
        return path

    def peak_bytes(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) * 1024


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


class Proxy:
    """Passes TCP connections on to ports of this machine, in turn; or does them harm."""

    def __init__(self, *ports):
        self.ports = ports
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.flowing = threading.Event()
        self.flowing.set()
        self.delay = 0
        self.edit_answer = bytes  # is given each piece from the server
        self.answers = []  # each is all that one new connection gets
        self.sent = bytearray()  # the start of what each piece from a client held
        self.byte_count = 0
        self.sockets = []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while client := self.listener.accept()[0]:
                threading.Thread(target=self.serve, args=(client,), daemon=True).start()

    def serve(self, client):
        self.sockets.append(client)
        if self.answers:
            answer = self.answers.pop()
            client.recv(65536)
            return client.sendall(answer), client.shutdown(socket.SHUT_WR)
        self.ports = self.ports[1:] + self.ports[:1]
        for port in self.ports:
            with contextlib.suppress(OSError):
                server = socket.create_connection(("127.0.0.1", port))
                self.sockets.append(server)
                threading.Thread(target=self.pump, args=(server, client), daemon=True).start()
                return self.pump(client, server, self.sent)
        client.close()

    def pump(self, source, target, record=None):
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(MEBIBYTE):
                if record is not None:
                    record += data[:1000]
                else:
                    data = self.edit_answer(data)
                self.byte_count += len(data)
                self.flowing.wait()
                time.sleep(self.delay)
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def cut(self):
        for connection in self.sockets:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.flowing.set()
        self.cut()


class Authority:
    """Issues certificates, as NAME.pem and NAME.key."""

    def __init__(self, directory, name="authority"):
        self.directory = directory
        self.certificate, self.key = self.issue(name, [])

    def issue(self, name, flags=None, host="IP:127.0.0.1,DNS:localhost"):
        certificate, key = self.directory / f"{name}.pem", self.directory / f"{name}.key"
        if flags is None:
            flags = ["-CA", self.certificate, "-CAkey", self.key]
            flags += ["-addext", f"subjectAltName={host}", "-addext", "basicConstraints=CA:FALSE"]
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        names = ["-subj", f"/CN={name}", "-out", certificate, "-keyout", key]
        subprocess.run(command.split() + names + flags, check=True, capture_output=True)
        return certificate, key


def secure_flags(w):
    """For a server whose tokens are "reader-secret" and "writer-secret"; and its authority."""
    authority = Authority(w.root)
    certificate, key = authority.issue("server")
    (w.root / "tokens").write_text("read-only reader-secret\nread-write writer-secret\n")
    return f"--tls-cert {certificate} --tls-key {key} --auth-tokens {w.root}/tokens", authority


@contextlib.contextmanager
def small_disk(w, size):
    disk = w.root / "small"
    disk.mkdir()
    require("mounts")
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", disk], check=True)
    try:
        yield disk
    finally:
        subprocess.run(["umount", "-l", disk], check=True)
