load("//tools/rules:c.bzl", "c_binary", "c_library", "c_test")

_CORE = [
    "adoption",
    "artifact_store",
    "binding",
    "build_files",
    "cache",
    "checker",
    "chore",
    "cold",
    "counters",
    "depfile",
    "depgraph",
    "environment",
    "expansion_check",
    "farm",
    "helper",
    "history",
    "input_check",
    "input_watch",
    "linker_script",
    "loader_input",
    "macro_library",
    "metadata_cache",
    "miss_log",
    "mounts",
    "move",
    "output_kind",
    "output_watch",
    "preprocessed",
    "processor",
    "recent",
    "remote",
    "remote_entry",
    "remote_fetch",
    "remote_publish",
    "request_cache",
    "sealed_file",
    "sealer",
    "spares",
    "store_files",
    "toolchain_digests",
    "upkeep",
    "uploader",
    "verify",
]

c_library(
    name = "core",
    srcs = [name + ".c" for name in _CORE] + ["binding_inputs.c"],
    hdrs = [name + ".h" for name in _CORE],
    deps = [
        "//libs/base",
        "//libs/base:compression",
        "//libs/base:log",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/build_log",
        "//libs/reapi",
        "//libs/rpc:core",
        "//services/cache/agent:watch",
        "//services/cache/common",
    ],
)

c_binary(
    name = "kiln-cache",
    srcs = [
        "cache_service.c",
        "cache_service.h",
        "launcher_server.c",
        "launcher_server.h",
        "main.c",
        "why.c",
        "why.h",
    ],
    visibility = ["//:__pkg__"],
    deps = [
        ":core",
        "//libs/base",
        "//libs/base:log",
        "//libs/local",
        "//libs/rpc",
        "//protos:cache",
        "//services/cache/common",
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
