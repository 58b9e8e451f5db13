"""kiln-gateway and its web UI, on a run of 10 M events. See docs/benchmarks.md."""

import contextlib
import http.client
import json
import os
import random
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Callable, Iterator

import grpc
from harness import Verdicts, parse_options, peak_megabytes, run
from trace_costs import measure
from trace_recordings import build_program, record_xray, timeline_request

VIEWERS = 200
TRACE = "/kiln.trace.v1.TraceService"
LATEST = b"\x0a\x06latest"
ENV = {"KILN_DIR": "kiln"}


class Gateway:
    """Freshly started, with all services behind it."""

    def __init__(self) -> None:
        run(["kiln", "down"], ENV)
        addresses = json.loads(run(["kiln", "up", "--json"], ENV))
        self.url, self.address = addresses["gateway_http"], addresses["gateway_grpc"]
        self.pid = int(
            re.findall(r"as process (\d+)", Path("kiln/run/gateway.log").read_text())[-1]
        )
        (self.run,) = json.loads(run(["kiln", "trace", "list", "--json"], ENV))["runs"]

    @contextlib.contextmanager
    def get(self, method: str, accept: str = "*/*") -> Iterator[http.client.HTTPResponse]:
        connection = http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=300)
        with contextlib.closing(connection):
            connection.request("GET", f"/api/v1/{method}", headers={"Accept": accept})
            with connection.getresponse() as response:
                assert response.status == 200, response.read()
                yield response

    def ranges(self, seed: int) -> list[tuple[int, int]]:
        """From the whole run to single calls, by steps of four."""
        rng, whole = random.Random(seed), self.run["duration_ns"]
        lengths = [whole // 4**zoom for zoom in range(11)]
        return [(start := rng.randrange(whole - size + 1), start + size) for size in lengths]

    def zoom(self, start: int, end: int) -> None:
        query = f"run_id={self.run['id']}&start_ns={start}&end_ns={end}&resolution=2000"
        with self.get(f"trace/GetTimeline?{query}") as response:
            assert response.read().splitlines()[-1].startswith(b'{"lanes"')


def connect(address: str) -> grpc.Channel:
    return grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])


def milliseconds(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return 1000 * (time.monotonic() - start)


def medians(rounds: list[list[float]]) -> list[float]:
    return [median(column) for column in zip(*rounds)]


def bench_screen(verdicts: Verdicts) -> None:
    print("\nA run of 10 M events in Chromium, 1920 pixels wide; medians of 5 cold starts")
    script = Path(__file__).with_name("gateway_screen.cjs")
    visits = []
    for _ in range(5):
        gateway = Gateway()
        command = ["node", str(script), f"{gateway.url}/#/runs/{gateway.run['id']}"]
        visits.append(json.loads(run(command, {})))
    first, *zooms = medians(visits)
    peer = measure("llvm-xray convert log --instr_map=program -y -f trace_event -o /dev/null")
    print(f"  llvm-xray takes {peer.seconds:.1f} s to convert it for a viewer")
    ratio = f"1/{1000 * peer.seconds / first:.0f} of that"
    verdicts.add(first < 1000, f"on screen after {first:.0f} ms, {ratio} (target: 1,000 ms)")
    print("  from a key to its picture, in ms:", *(f"{ms:.0f}" for ms in zooms))
    verdicts.add(max(zooms) < 100, f"{max(zooms):.0f} ms at the slowest zoom (target: 100 ms)")


def slowest_zoom(gateway: Gateway, zoom: Callable[[int, int], object]) -> float:
    rounds = [[milliseconds(lambda: zoom(*r)) for r in gateway.ranges(seed)] for seed in range(9)]
    return max(medians(rounds))


def bench_zoom(verdicts: Verdicts) -> None:
    print("\nThe answer to a zoom of 2,000 pixels, at its slowest depth")
    gateway = Gateway()
    with connect(f"unix:{Path('kiln/run/trace.sock').absolute()}") as channel:
        call = channel.unary_stream(f"{TRACE}/GetTimeline")
        direct = slowest_zoom(gateway, lambda *r: list(call(timeline_request(*r))))
    through = slowest_zoom(gateway, gateway.zoom)
    text = (
        f"{through:.1f} ms as JSON, {through / direct:.1f} times kiln-trace's own {direct:.1f} ms"
    )
    verdicts.add(through < 100, f"{text} (target: 100 ms)")


def browse(gateway: Gateway, stack: contextlib.ExitStack) -> None:
    """Each follows the overview, and zooms as fast as it is answered."""

    def view(seed: int) -> None:
        for start, end in gateway.ranges(seed):
            gateway.zoom(start, end)

    for _ in range(VIEWERS):
        stack.enter_context(gateway.get("gateway/WatchOverview", "text/event-stream")).readline()
    with ThreadPoolExecutor(VIEWERS) as pool:
        list(pool.map(view, range(VIEWERS)))


def stall_over_http(gateway: Gateway, stack: contextlib.ExitStack) -> None:
    for _ in range(VIEWERS):
        response = stack.enter_context(gateway.get("trace/ReadRun?run_id=latest&only_events"))
        assert response.readline()


def stall_over_grpc(gateway: Gateway, stack: contextlib.ExitStack) -> None:
    for _ in range(VIEWERS):
        stream = stack.enter_context(connect(gateway.address)).unary_stream(f"{TRACE}/ReadRun")(
            LATEST
        )
        stack.callback(stream.cancel)
        assert next(stream)


def wait_until_idle(pid: int) -> None:
    """Until the buffers of all stalled viewers are full."""
    ticks, before = 0, -1
    while ticks - before > 2 or before < 0:
        time.sleep(0.5)
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
        before, ticks = ticks, int(fields[11]) + int(fields[12])


def read_whole_run(gateway: Gateway) -> float:
    with connect(gateway.address) as channel:
        call = channel.unary_stream(f"{TRACE}/ReadRun")
        return median(milliseconds(lambda: sum(map(len, call(LATEST)))) for _ in range(3))


def bench_viewers(verdicts: Verdicts) -> None:
    for crowd, doing in (
        (browse, "zoom at once"),
        (stall_over_http, "stop reading a run, over HTTP"),
        (stall_over_grpc, "stop reading a run, over gRPC"),
    ):
        print(f"\n{VIEWERS} viewers {doing}")
        gateway = Gateway()
        alone = read_whole_run(gateway)
        with contextlib.ExitStack() as stack:
            crowd(gateway, stack)
            if crowd != browse:
                wait_until_idle(gateway.pid)
                ratio = read_whole_run(gateway) / alone
                text = f"another reads it in {ratio:.2f} times the {alone:.0f} ms it takes alone"
                verdicts.add(ratio < 1.25, f"{text} (target: 1.25)")
            peak = peak_megabytes(gateway.pid)
        verdicts.add(peak < 200, f"the gateway has {peak:.0f} MB at its peak (target: 200 MB)")


PARTS = {"screen": bench_screen, "zoom": bench_zoom, "viewers": bench_viewers}


def main() -> int:
    options = parse_options("gateway", __doc__, parts=list(PARTS))
    print(f"{os.cpu_count()} cores")
    os.chdir(options.scratch)
    build_program("-fxray-instrument -fxray-instruction-threshold=1")
    record_xray(10_000_000)
    verdicts = Verdicts()
    try:
        run("kiln trace import log --binary program".split(), ENV)
        for name, bench in PARTS.items():
            if options.only in (None, name):
                bench(verdicts)
    finally:
        run(["kiln", "down"], ENV)
    return verdicts.status()


if __name__ == "__main__":
    sys.exit(main())
