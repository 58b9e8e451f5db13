exports_files([
    ".bazelversion",
    ".clang-tidy",
    "docs/api.md",
    "docs/ci.md",
    "docs/deployment.md",
])

filegroup(
    name = "manual",
    srcs = glob([
        "*.md",
        "docs/**",
    ]),
    visibility = ["//integration_tests:__pkg__"],
)

filegroup(
    name = "k8s",
    srcs = glob(["k8s/**"]),
    visibility = ["//integration_tests:__pkg__"],
)

# The files of each service. A suite of integration_tests lists the services that it runs.
_SERVICES = {
    "cache": [
        "//services/cache/daemon:kiln-cache",
        "//services/cache/launcher:kiln-cc",
    ],
    "gateway": [
        "//services/gateway:kiln-gateway",
    ],
    "gpu": [
        "//services/gpu:include/kiln/gpu.h",
        "//services/gpu:kiln-gpu",
        "//services/gpu/runtime:libkiln_gpu",
    ],
    "heap": [
        "//services/heap:include/kiln/heap.h",
        "//services/heap:kiln-heap",
        "//services/heap/preload:libkiln_heap",
        "//services/heap/probe:kiln-heap-probe",
    ],
    "store": [
        "//services/store:kiln-store",
    ],
    "trace": [
        "//services/trace:kiln-trace",
        "//services/trace/probe:kiln-probe",
    ],
}

[
    filegroup(
        name = service + "_programs",
        srcs = files,
        visibility = ["//integration_tests:__pkg__"],
    )
    for service, files in _SERVICES.items()
]

# What tools/install puts in PREFIX/bin, PREFIX/lib and PREFIX/include.
filegroup(
    name = "programs",
    srcs = [":cli_programs"] + [service + "_programs" for service in _SERVICES],
)

filegroup(
    name = "cli_programs",
    srcs = ["//cli:kiln"],
    visibility = ["//integration_tests:__pkg__"],
)

filegroup(
    name = "heap_header",
    srcs = ["//services/heap:include/kiln/heap.h"],
    visibility = ["//integration_tests:__pkg__"],
)
