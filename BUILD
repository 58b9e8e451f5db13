exports_files([
    ".bazelversion",
    "docs/api.md",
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

# What tools/install puts in PREFIX/bin, PREFIX/lib and PREFIX/include.
filegroup(
    name = "programs",
    srcs = [
        "//cli:kiln",
        "//services/cache/daemon:kiln-cache",
        "//services/cache/launcher:kiln-cc",
        "//services/gateway:kiln-gateway",
        "//services/gpu:include/kiln/gpu.h",
        "//services/gpu:kiln-gpu",
        "//services/gpu/runtime:libkiln_gpu",
        "//services/heap:include/kiln/heap.h",
        "//services/heap:kiln-heap",
        "//services/heap/preload:libkiln_heap",
        "//services/heap/probe:kiln-heap-probe",
        "//services/store:kiln-store",
        "//services/trace:kiln-trace",
        "//services/trace/probe:kiln-probe",
    ],
    visibility = ["//integration_tests:__pkg__"],
)
