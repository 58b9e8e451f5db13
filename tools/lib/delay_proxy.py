"""A TCP proxy on loopback that puts a server far away, for tests and benchmarks.

Each piece of data is held for half of the round trip, in each direction. Pieces do not wait for one
another, so the bandwidth has no limit. A client's first bytes are held for one more round trip,
which stands for TCP's handshake.

    with DelayProxy(store.port, round_trip_seconds=0.05) as proxy:
        env["KILN_REMOTE"] = f"grpc://{proxy.address}"
"""

import asyncio
import threading
from collections import deque
from typing import Callable, Literal, cast

Fault = Literal["cut", "silent"]


class _End(asyncio.Protocol):
    """One of a connection's two sockets, and the data that is on its way to it."""

    def __init__(self, proxy: "DelayProxy", earliest_departure: float) -> None:
        self.proxy, self.earliest_departure = proxy, earliest_departure
        self.peer: _End = self
        self.transport: asyncio.Transport | None = None
        # The time of arrival, and the data. No data stands for the end of the stream.
        self.pieces: deque[tuple[float, bytes]] = deque()
        self.timer: asyncio.TimerHandle | None = None
        self.has_sent_end = False
        self.is_lost = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.proxy.ends.add(self)
        if self.proxy.fault == "cut":
            self.transport.abort()
        self.deliver()

    def data_received(self, data: bytes) -> None:
        self.peer.send(data)

    def eof_received(self) -> bool:
        self.peer.send(b"")
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self.proxy.ends.discard(self)
        self.is_lost = True
        self.peer.send(b"")

    def send(self, data: bytes) -> None:
        departure = max(self.proxy.loop.time(), self.earliest_departure)
        self.pieces.append((departure + self.proxy.round_trip_seconds / 2, data))
        if not self.timer:
            self.deliver()

    def deliver(self) -> None:
        if self.timer:
            self.timer.cancel()
        self.timer = None
        while self.pieces and self.transport and not self.proxy.fault:
            arrival, data = self.pieces[0]
            if self.transport.is_closing():
                return
            if arrival > self.proxy.loop.time():
                self.timer = self.proxy.loop.call_at(arrival, self.deliver)
                return
            self.pieces.popleft()
            if data:
                self.write(self.transport, data)
            else:
                self.end_stream(self.transport)

    def write(self, transport: asyncio.Transport, data: bytes) -> None:
        self.proxy.bytes_to_server += len(data)
        transport.write(data)

    def end_stream(self, transport: asyncio.Transport) -> None:
        self.has_sent_end = True
        if self.peer.is_lost or self.peer.has_sent_end:
            transport.close()
            return
        try:
            transport.write_eof()
        except OSError:
            transport.abort()


class _ClientEnd(_End):
    def __init__(self, proxy: "DelayProxy") -> None:
        # The handshake ends for the client after one round trip, and for the server after 1.5.
        now = proxy.loop.time()
        super().__init__(proxy, now + 1.5 * proxy.round_trip_seconds)
        self.peer = _End(proxy, now + proxy.round_trip_seconds)
        self.peer.peer = self
        proxy.connection_count += 1
        self.connecting = proxy.loop.create_task(self.connect())

    async def connect(self) -> None:
        port = self.proxy.server_port
        try:
            await self.proxy.loop.create_connection(lambda: self.peer, "127.0.0.1", port)
        except OSError as error:
            self.peer.connection_lost(error)

    def write(self, transport: asyncio.Transport, data: bytes) -> None:
        proxy, planned = self.proxy, self.proxy.planned_fault
        room = max(0, planned[0] - proxy.bytes_to_client) if planned else len(data)
        proxy.bytes_to_client += min(room, len(data))
        transport.write(data[:room])
        if len(data) > room:
            self.pieces.appendleft((0, data[room:]))
        if planned and len(data) >= room:
            proxy.set_fault(planned[1])


class DelayProxy:
    """Works on a thread of its own. The counts are of what has arrived, and can be read at any
    time. `round_trip_seconds` can be set at any time."""

    def __init__(self, server_port: int, round_trip_seconds: float = 0) -> None:
        self.server_port, self.round_trip_seconds = server_port, round_trip_seconds
        self.bytes_to_server = self.bytes_to_client = self.connection_count = 0
        self.fault: Fault | None = None
        self.planned_fault: tuple[int, Fault] | None = None
        self.ends: set[_End] = set()
        self.loop = asyncio.new_event_loop()
        self.listener = self.loop.run_until_complete(
            self.loop.create_server(lambda: _ClientEnd(self), "127.0.0.1", 0, backlog=1024)
        )
        self.port: int = self.listener.sockets[0].getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()

    def cut(self) -> None:
        """Ends every connection, and each new one at once, as a server that has died."""
        self._call(lambda: self.set_fault("cut"))

    def silence(self) -> None:
        """Takes connections and data, and passes nothing on, as a network that has failed."""
        self._call(lambda: self.set_fault("silent"))

    def restore(self) -> None:
        """Ends a fault. What the silence held back arrives now."""
        self._call(lambda: self.set_fault(None))

    def fail_after(self, byte_count: int, fault: Fault) -> None:
        """Has the fault begin once that many more bytes have reached the clients."""
        self.planned_fault = (self.bytes_to_client + byte_count, fault)

    def set_fault(self, fault: Fault | None) -> None:
        """Only for the proxy's own thread."""
        self.fault, self.planned_fault = fault, None
        for end in list(self.ends):
            if fault == "cut" and end.transport:
                end.transport.abort()
            end.deliver()

    def _call(self, action: Callable[[], None]) -> None:
        async def call() -> None:
            action()

        asyncio.run_coroutine_threadsafe(call(), self.loop).result()

    async def _shut_down(self) -> None:
        self.listener.close()
        self.set_fault("cut")
        while tasks := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(tasks)
        while self.ends:
            await asyncio.sleep(0)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._shut_down(), self.loop).result()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()

    def __enter__(self) -> "DelayProxy":
        return self

    def __exit__(self, *unused: object) -> None:
        self.close()
