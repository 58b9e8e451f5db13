# Each test_*.py drives the real programs. They run outside Bazel's sandbox, because they make
# namespaces and mounts, and change user, themselves.
#
# A suite depends only on `kiln` and the services that it runs, so that a change to another service
# leaves its cached result valid. It fails if it runs a program that it does not list.

load("//tools/rules:clang_tidy.bzl", "loose_c_sources")
load("//tools/rules:pytest.bzl", "pytest_test")

_EVERY_SERVICE = "cache gateway gpu heap store trace"

# A suite that is not here runs only the service in its name, as test_heap_probe runs heap.
_SERVICES = {
    "test_build_advice": "cache trace",
    "test_build_hidden": "cache trace",
    "test_build_paths": "cache heap store trace",
    "test_build_programs": "cache trace",
    "test_build_project_file": "cache trace",
    "test_build_report": "cache store trace",
    "test_build_store": "cache store trace",
    "test_build_summary": "cache trace",
    "test_build_systems": "cache trace",
    "test_cache_archive": "cache store trace",
    "test_cache_archive_files": "cache gateway",
    "test_cache_ci_jobs": "cache store trace",
    "test_cache_cuda": "cache store trace",
    "test_cache_audit": "cache trace",
    "test_cache_headers": "cache trace",
    "test_cache_machines": "cache store",
    "test_cache_nested_steps": "cache store trace",
    "test_cache_other_tools": "cache store trace",
    "test_cache_path_leaks": "cache store",
    "test_cache_probes": "cache trace",
    "test_cache_step_kinds": "cache trace",
    "test_cache_reasons": "cache store trace",
    "test_cache_prefetch": "cache store trace",
    "test_cache_remap": "cache trace",
    "test_cache_remote": "cache store",
    "test_cache_s3": "cache store trace",
    "test_cache_stamps": "cache store",
    "test_cache_store": "cache store",
    "test_cache_toolchains": "cache trace",
    "test_clock_jump": "gateway heap trace",
    "test_counting": "",
    "test_delay_proxy": "",
    "test_demo": "cache trace",
    "test_farm_drill": _EVERY_SERVICE,
    "test_formats": "cache heap store trace",
    "test_gateway_clients": "cache gateway trace",
    "test_gateway_farm": _EVERY_SERVICE,
    "test_gateway_http": _EVERY_SERVICE,
    "test_gateway_local": _EVERY_SERVICE,
    "test_gateway_proxy": "gateway heap trace",
    "test_gateway_revocation": "gateway trace",
    "test_gateway_silence": "cache gateway gpu heap trace",
    "test_gateway_ui": _EVERY_SERVICE,
    "test_gateway_ui_profiles": "gateway heap trace",
    "test_gateway_users": _EVERY_SERVICE,
    "test_gpu_absent": "cache gpu",
    "test_gpu_blobs": "gpu store",
    "test_gpu_bucket": "gpu store",
    "test_gpu_fuzz": "",
    "test_gpu_sessions": "gpu trace",
    "test_heap_build": "cache heap trace",
    "test_heap_surroundings": "cache heap trace",
    "test_k8s": "gateway gpu heap store trace",
    "test_k8s_monitoring": _EVERY_SERVICE,
    "test_package": _EVERY_SERVICE,
    "test_rpc": "",
    "test_rpc_security": "cache store",
    "test_secrets": "cache heap trace",
    "test_setup": "",
    "test_store_credentials": "cache heap store trace",
    "test_store_deaths": "cache store",
}

_FOR_ALL = glob([
    "*harness.py",
    "testdata/**",
]) + [
    "cache_socket.py",
    "conftest.py",
    "foreign_cache.py",
    "machine.py",
    "tsan.supp",
    "//libs/rpc/testing:echo_proto_descriptors",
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
    "//protos:gateway_descriptors",
    "//tools:farm",
]

_FOR_GPU = [
    "//services/gpu:example/read_blob.c",
    "//services/gpu/check:kiln-gpu-check",
    "//services/gpu/check:mix.comp",
]

_FOR_RELEASE = [
    "//:k8s",
    "//:manual",
    "//protos:all_sources",
    "//tools:release",
]

_FOR_UI = glob(["ui/*.cjs"]) + ["//tools:browser"]

_OTHER_FILES = {
    "test_cache_archive_files": ["//protos:archive_descriptors"],
    "test_cache_ci_jobs": ["//:docs/ci.md"],
    "test_counting": ["//tools:count_tests"],
    "test_demo": ["//tools:demo_steps"],
    "test_farm_drill": _FOR_RELEASE,
    "test_gateway_clients": ["//examples"],
    "test_gateway_http": [
        "//:docs/api.md",
        "//protos:sources",
    ],
    "test_gateway_silence": ["//services/gpu:example/read_blob.c"],
    "test_gateway_ui": _FOR_UI,
    "test_gateway_ui_profiles": _FOR_UI,
    "test_gpu_blobs": _FOR_GPU,
    "test_gpu_bucket": _FOR_GPU,
    "test_gpu_fuzz": _FOR_GPU + ["//services/gpu/fuzz:fuzzer"],
    "test_gpu_run": _FOR_GPU,
    "test_gpu_sessions": _FOR_GPU,
    "test_heap_fuzz": ["//services/heap/fuzz:fuzzer"],
    "test_k8s": [
        "//:docs/deployment.md",
        "//:k8s",
    ],
    "test_k8s_monitoring": ["//:k8s"],
    "test_package": _FOR_RELEASE,
    "test_setup": ["//tools:setup"],
    "test_trace_fuzz": ["//services/trace/fuzz:fuzzer"],
}

# They take the programs as they are released, so the sanitizers have nothing to add.
_OF_RELEASE = [
    "test_demo",
    "test_farm_drill",
    "test_k8s",
    "test_k8s_monitoring",
    "test_package",
]

# The path of the npm packages differs between checkouts, which can share the other suites' results.
_WITH_NPM_PACKAGES = [
    "test_farm_drill",
    "test_gateway_clients",
    "test_gateway_ui",
    "test_gateway_ui_profiles",
    "test_package",
]

# Only a few of their tests run the cache. Those are marked `with_cache`, and have a target of their
# own, so that a change to the cache leaves the results of the others valid.
_MOSTLY_WITHOUT_CACHE = [
    "test_gateway_farm",
    "test_gateway_http",
    "test_gateway_silence",
    "test_gateway_users",
    "test_heap_surroundings",
    "test_rpc_security",
]

[
    pytest_test(
        name = name + suffix,
        size = "large",
        src = name + ".py",
        data = _FOR_ALL + _OTHER_FILES.get(name, []),
        env_inherit = ["KILN_TEST_NODE_MODULES"] if name in _WITH_NPM_PACKAGES else [],
        programs = ["//:cli_programs"] + [
            "//:{}_programs".format(service)
            for service in _SERVICES.get(
                name,
                name.split("_")[1],
            ).split(" ")
            if service and service != left_out
        ] + (["//libs/rpc/testing:kiln-echo"] if name == "test_rpc" else []),
        tags = ["no-sandbox"] + (["fuzz"] if "fuzz" in name else []) + (["release"] if name in _OF_RELEASE else []),
    )
    for name in [file.removesuffix(".py") for file in glob(["test_*.py"])]
    for suffix, left_out in ([
        ("", "cache"),
        ("_with_cache", ""),
    ] if name in _MOSTLY_WITHOUT_CACHE else [("", "")])
]

loose_c_sources(
    name = "loose_c_sources",
    srcs = glob([
        "testdata/**/*.c",
        "testdata/**/*.cc",
        "testdata/**/.clang-tidy",
    ]) + ["//:heap_header"],
)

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
        ":test_gateway_clients",
        ":test_gateway_farm",
        ":test_gateway_farm_with_cache",
        ":test_gateway_http",
        ":test_gateway_http_with_cache",
        ":test_gateway_proxy",
        ":test_gpu_absent",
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
