load("//tools/rules:c.bzl", "c_binary", "c_library", "c_test")

_EDGES = [
    "cache_service.c",
    "cache_service.h",
    "explain/why.c",
    "explain/why.h",
    "launcher_server.c",
    "launcher_server.h",
    "main.c",
]

c_library(
    name = "core",
    srcs = glob(
        ["**/*.c"],
        exclude = _EDGES,
    ),
    hdrs = glob(
        ["**/*.h"],
        exclude = _EDGES,
    ),
    deps = [
        "//libs/base",
        "//libs/base:compression",
        "//libs/base:log",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/build_log",
        "//libs/reapi",
        "//libs/rpc:core",
        "//services/cache/action",
        "//services/cache/observer/agent:watch",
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
        "//protos:cache",
        "//services/cache/action",
    ],
)

[
    c_test(
        name = name + "_test",
        deps = [":core"],
    )
    for name in ("linker_script", "preprocessed")
]

c_test(
    name = "cache_test",
    deps = [
        ":core",
        "//libs/testing:scratch",
        "//services/cache/observer",
    ],
)
