"""Prints a farm's statistics, and streams a run's events to count its calls.

From the repository's root, with protoc, its gRPC plug-in and grpcio:

    mkdir /tmp/generated
    protoc -I protos --python_out=/tmp/generated --grpc_out=/tmp/generated \\
        --plugin=protoc-gen-grpc=/usr/bin/grpc_python_plugin protos/kiln/*/v1/*.proto
    PYTHONPATH=/tmp/generated python3 examples/python/client.py 127.0.0.1:8991 latest
"""

import os
import sys
from collections import Counter

import grpc
from kiln.gateway.v1 import gateway_pb2, gateway_pb2_grpc
from kiln.trace.v1 import run_pb2, trace_pb2, trace_pb2_grpc

TOKEN = os.environ.get("KILN_TOKEN")
METADATA = [("authorization", f"Bearer {TOKEN}")] if TOKEN else []


def print_statistics(channel: grpc.Channel) -> None:
    gateway = gateway_pb2_grpc.GatewayServiceStub(channel)
    overview = gateway.GetOverview(gateway_pb2.GetOverviewRequest(), metadata=METADATA).overview
    print(f"hit rate {overview.hit_rate:.1%}, runs {overview.totals.trace.run_count}")
    for instance in overview.instances:
        print(instance.service, instance.address, gateway_pb2.Health.Name(instance.health))


def print_calls(channel: grpc.Channel, run_id: str) -> None:
    """Holds one page of events at a time, however long the run is."""
    trace = trace_pb2_grpc.TraceServiceStub(channel)
    symbols: list[str] = []
    calls: Counter[str] = Counter()
    for page in trace.ReadRun(trace_pb2.ReadRunRequest(run_id=run_id), metadata=METADATA):
        symbols += [function.symbol for function in page.functions]
        entries = (event for event in page.events if event.kind == run_pb2.EVENT_KIND_ENTER)
        calls.update(symbols[event.function_index] for event in entries)
    for symbol, count in calls.most_common(10):
        print(count, symbol)


def main(address: str = "127.0.0.1:8991", run_id: str = "latest") -> None:
    # For TLS: grpc.secure_channel(address, grpc.ssl_channel_credentials())
    with grpc.insecure_channel(address) as channel:
        try:
            print_statistics(channel)
            print_calls(channel, run_id)
        except grpc.RpcError as error:
            sys.exit(error.details())


if __name__ == "__main__":
    main(*sys.argv[1:])
