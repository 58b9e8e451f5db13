load("//tools/rules:c.bzl", "c_binary", "c_library", "c_test")

_CORE = [
    "actions",
    "cas",
    "resource",
    "store",
    "trees",
    "uploads",
]

c_library(
    name = "core",
    srcs = [name + ".c" for name in _CORE],
    hdrs = [name + ".h" for name in _CORE],
    deps = [
        "//libs/base",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/blobstore",
        "//libs/blobstore:backends",
        "//libs/reapi",
        "//libs/store_layout",
    ],
)

c_binary(
    name = "kiln-store",
    srcs = glob(["*_service.c"]) + [
        "main.c",
        "services.h",
    ],
    visibility = ["//:__pkg__"],
    deps = [
        ":core",
        "//libs/base",
        "//libs/base:log",
        "//libs/base:threads",
        "//libs/blobstore:serving",
        "//libs/rpc",
        "//protos:bytestream",
        "//protos:store",
    ],
)

c_test(
    name = "core_test",
    deps = [
        ":core",
        "//libs/testing:scratch",
    ],
)
