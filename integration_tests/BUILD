# Each test_*.py drives the real programs. They run outside Bazel's sandbox, because they make
# namespaces and mounts, and change user, themselves.

load("//tools/rules:pytest.bzl", "pytest_test")

# They take the programs as they are released, so the sanitizers have nothing to add.
_OF_RELEASE = [
    "test_farm_drill.py",
    "test_k8s.py",
    "test_package.py",
]

_FOR_RELEASE = [
    "release_harness.py",
    "//:k8s",
    "//protos:gateway_descriptors",
    "//:manual",
    "//protos:all_sources",
    "//tools:release",
]

_FOR_GPU = [
    "//services/gpu:example/read_blob.c",
    "//services/gpu/check:kiln-gpu-check",
    "//services/gpu/check:mix.comp",
]

_FOR_GATEWAY = glob(["ui/*.cjs"]) + _FOR_GPU + [
    "//:docs/api.md",
    "//examples",
    "//protos:gateway_descriptors",
    "//tools:browser",
]

[
    pytest_test(
        name = test.removesuffix(".py"),
        size = "large",
        data = [
            "build_harness.py",
            "conftest.py",
            "foreign_cache.py",
            "gateway_harness.py",
            "gpu_harness.py",
            "harness.py",
            "heap_harness.py",
            "profile_harness.py",
            "store_harness.py",
            "trace_harness.py",
            "tsan.supp",
            "//:programs",
            "//libs/rpc/testing:echo_proto_descriptors",
            "//libs/rpc/testing:kiln-echo",
            "//protos:bytestream_descriptors",
            "//protos:cache_descriptors",
            "//protos:gpu_descriptors",
            "//protos:grpc_health_descriptors",
            "//protos:grpc_reflection_v1_descriptors",
            "//protos:grpc_reflection_v1alpha_descriptors",
            "//protos:heap_descriptors",
            "//protos:remote_execution_descriptors",
            "//protos:service_descriptors",
            "//protos:symbols_descriptors",
            "//protos:trace_descriptors",
            "//tools:farm",
            "//tools:setup",
        ] + glob(["testdata/**"]) + (["//services/{}/fuzz:fuzzer".format(test.split("_")[1])] if "fuzz" in test else []) + (_FOR_GPU if "gpu" in test else []) + (_FOR_GATEWAY if "gateway" in test or "clock" in test else []) + (_FOR_RELEASE if test in _OF_RELEASE else []),
        tags = ["no-sandbox"] + (["fuzz"] if "fuzz" in test else []) + (["release"] if test in _OF_RELEASE else []),
    )
    for test in glob(["test_*.py"])
]

test_suite(
    name = "fuzz",
    tags = ["fuzz"],
)

# What tools/test has the time to run again under the sanitizers without --full.
test_suite(
    name = "quick",
    tests = [
        ":test_build_report",
        ":test_cache_stats",
        ":test_cache_uncached",
        ":test_cache_why",
        ":test_gateway_farm",
        ":test_gateway_http",
        ":test_gateway_proxy",
        ":test_gpu_blobs",
        ":test_gpu_sessions",
        ":test_heap_service",
        ":test_rpc",
        ":test_store_protocol",
        ":test_trace_formats",
        ":test_trace_perf",
        ":test_trace_queries",
        ":test_trace_summaries",
    ],
)
