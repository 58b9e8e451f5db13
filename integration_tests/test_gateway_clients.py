"""The example clients, in other languages, before a gateway."""

import sys

import pytest
from gateway_harness import PATIENT, node_env
from harness import RUNFILES
from machine import installed
from trace_harness import XRAY


def python_client(w):
    protos = sorted(
        path.relative_to(RUNFILES) for path in RUNFILES.glob("protos/kiln/*/v1/*.proto")
    )
    plugin = f"--plugin=protoc-gen-grpc={installed('grpc_python_plugin')}"
    outputs = f"--python_out={w.dir}", f"--grpc_out={w.dir}"
    w.must(["protoc", "-I", "protos", plugin, *outputs, *protos], cwd=RUNFILES)
    return [sys.executable, RUNFILES / "examples/python/client.py"], {"PYTHONPATH": str(w.dir)}


def node_client(w):
    return ["node", RUNFILES / "examples/node/client.cjs"], node_env()


@pytest.mark.parametrize("prepare", [python_client, node_client])
def test_the_example_clients_read_statistics_and_stream_a_run(w, farm, prepare):
    command, env = prepare(w)
    trace, cache = farm.add("trace"), farm.add("cache")
    w.write("a.c", "int a;")
    for _ in range(4):
        w.must("kiln-cc gcc -c a.c", env=cache.own)
    trace.t.build("shop", f"clang -O2 -g -pthread {XRAY} shop.c till.c")
    trace.t.record("-- ./shop")
    tokens = w.write("tokens", "read-only reader-secret")
    command.append(farm.gateway(f"{PATIENT} --auth-tokens {tokens}").address)
    lines = w.must(command, env=env | {"KILN_TOKEN": "reader-secret"}).stdout.decode().splitlines()
    assert lines[:3] == [
        "hit rate 75.0%, runs 1",
        f"cache {cache.address} HEALTH_UP",
        f"trace {trace.address} HEALTH_UP",
    ]
    assert lines[-3:] == ["200 descend", "2 serve", "1 main"]
    refused = w.run(command, env=env)
    assert refused.returncode == 1 and b"token" in refused.stderr
