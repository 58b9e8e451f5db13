load("//tools/rules:c.bzl", "c_binary", "c_library", "c_test")

_EDGES = [
    "archive_service.c",
    "archive_service.h",
    "cache_service.c",
    "cache_service.h",
    "launcher_server.c",
    "launcher_server.h",
    "main.c",
]

# What the core and its sources of entries agree on.
c_library(
    name = "entry_source",
    hdrs = ["entry_source.h"],
    visibility = [":__subpackages__"],
    deps = [
        "//libs/base",
        "//services/cache/action",
        "//services/cache/daemon/store",
    ],
)

c_library(
    name = "core",
    srcs = glob(
        ["*.c"],
        exclude = _EDGES,
    ),
    hdrs = glob(
        ["*.h"],
        exclude = _EDGES + ["entry_source.h"],
    ),
    deps = [
        ":entry_source",
        "//libs/base",
        "//libs/base:sha256",
        "//services/cache/action",
        "//services/cache/daemon/archive",
        "//services/cache/daemon/checkouts",
        "//services/cache/daemon/explain",
        "//services/cache/daemon/remote",
        "//services/cache/daemon/store",
        "//services/cache/daemon/validate",
        "//services/cache/tools",
    ],
)

c_binary(
    name = "kiln-cache",
    srcs = _EDGES,
    visibility = ["//:__pkg__"],
    deps = [
        ":core",
        "//libs/base",
        "//libs/base:log",
        "//libs/local",
        "//libs/rpc",
        "//protos:archive",
        "//protos:cache",
        "//services/cache/action",
        "//services/cache/daemon/archive",
        "//services/cache/daemon/explain:why",
        "//services/cache/daemon/remote",
    ],
)

c_test(
    name = "cache_test",
    deps = [
        ":core",
        "//libs/testing:scratch",
        "//services/cache/observer",
    ],
)
