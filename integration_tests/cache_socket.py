"""Talks to a running kiln-cache directly, for what the tests ask of it thousands of times.

Starting `kiln` for each question would take a fifth of the cache suites' time. grpcio is no help,
since its threads make it unsafe for a test to run Python between fork and exec. So this speaks just
enough HTTP/2 for one call with an empty request.
"""

import contextlib
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, END_HEADERS = 1, 4
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
# gRPC puts this many bytes before a message. All are zero for an empty one.
MESSAGE_PREFIX_BYTES = 5


@contextlib.contextmanager
def connect(kiln_dir: Path, timeout: float) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(timeout)
        # The whole path may be longer than a socket's address.
        directory = os.open(kiln_dir / "run", os.O_PATH)
        try:
            connection.connect(f"/proc/self/fd/{directory}/cache.sock")
        finally:
            os.close(directory)
        yield connection


def daemon_pid(kiln_dir: Path, timeout: float) -> int | None:
    """Unlike a number in its log, this is sure to be the daemon's now, in our pid namespace."""
    with contextlib.suppress(OSError), connect(kiln_dir, timeout) as connection:
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return struct.unpack("3i", credentials)[0] or None
    return None


def frame(kind: int, flags: int, stream: int, body: bytes) -> bytes:
    return len(body).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + body


def request(method: str) -> bytes:
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":authority": "localhost",
        ":path": f"/kiln.cache.v1.CacheService/{method}",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items()).encode()
    greeting = PREFACE + frame(SETTINGS, 0, 0, b"")
    message = frame(DATA, END_STREAM, 1, bytes(MESSAGE_PREFIX_BYTES))
    return greeting + frame(HEADERS, END_HEADERS, 1, block) + message


def call(kiln_dir: Path, method: str, timeout: float) -> bytes | None:
    """Gives the response, or None if no daemon is there to give one."""
    received = b""
    with contextlib.suppress(OSError), connect(kiln_dir, timeout) as connection:
        connection.sendall(request(method))
        with connection.makefile("rb") as frames:
            while len(head := frames.read(9)) == 9:
                body = frames.read(int.from_bytes(head[:3], "big"))
                if head[3] == DATA:
                    received += body
                elif head[3] == HEADERS and head[4] & END_STREAM:
                    return received[MESSAGE_PREFIX_BYTES:] if received else None
    return None
