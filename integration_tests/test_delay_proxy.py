"""The proxy with which tests and benchmarks put a store far away."""

import contextlib
import random
import socket
import socketserver
import threading

import pytest
from delay_proxy import DelayProxy
from harness import TIMEOUT, wait_for


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            while data := self.request.recv(65536):
                self.request.sendall(data)


@pytest.fixture(scope="module")
def server_port():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.fixture
def proxy(server_port):
    with DelayProxy(server_port, 0.01) as proxy:
        yield proxy


def connect(proxy):
    return socket.create_connection(("127.0.0.1", proxy.port), TIMEOUT)


def read_to_the_end(client):
    data = bytearray()
    with contextlib.suppress(ConnectionResetError):
        while piece := client.recv(1 << 20):
            data += piece
    return data


def test_it_passes_on_and_counts_every_byte_in_order(proxy):
    data = random.randbytes(5_000_000)
    with connect(proxy) as client:
        client.sendall(data)
        client.shutdown(socket.SHUT_WR)
        assert read_to_the_end(client) == data
    assert (proxy.bytes_to_server, proxy.bytes_to_client) == (len(data), len(data))
    assert proxy.connection_count == 1
    wait_for(lambda: not proxy.ends, "the sockets to be closed")


def test_a_cut_ends_old_and_new_connections(proxy):
    proxy.fail_after(3, "cut")
    with connect(proxy) as client:
        client.sendall(b"abcdef")
        assert read_to_the_end(client) == b"abc"
    with connect(proxy) as client:
        assert read_to_the_end(client) == b""
    proxy.restore()
    with connect(proxy) as client:
        client.sendall(b"x")
        assert client.recv(1) == b"x"


def test_silence_holds_the_data_back(proxy):
    proxy.fail_after(3, "silent")
    with connect(proxy) as client:
        client.sendall(b"abcdef")
        client.shutdown(socket.SHUT_WR)
        wait_for(lambda: proxy.fault, "the silence")
        assert client.recv(6) == b"abc"
        proxy.restore()
        assert read_to_the_end(client) == b"def"
