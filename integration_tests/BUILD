# Each test_*.py drives the real programs. They run outside Bazel's sandbox, because they make
# namespaces and mounts, and change user, themselves.

load("//tools/rules:pytest.bzl", "pytest_test")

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
            "//protos:symbols_descriptors",
            "//protos:trace_descriptors",
            "//tools:farm",
            "//tools:setup",
        ] + glob(["testdata/**"]) + (["//services/{}/fuzz:fuzzer".format(test.split("_")[1])] if "fuzz" in test else []) + (_FOR_GPU if "gpu" in test else []) + (_FOR_GATEWAY if "gateway" in test else []),
        tags = ["no-sandbox"] + (["fuzz"] if "fuzz" in test else []),
    )
    for test in glob(["test_*.py"])
]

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
