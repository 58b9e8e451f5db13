load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//visibility:public"])

# For preloaded libraries, which compile what they need of it themselves.
exports_files(glob([
    "*.c",
    "*.h",
]))

filegroup(
    name = "headers",
    srcs = glob(["*.h"]),
)

# Needs only a C library, so that static launchers and preloaded libraries can use it.
c_library(
    name = "base",
    srcs = [
        "arena.c",
        "buffer.c",
        "checksum.c",
        "digest_name.c",
        "error.c",
        "file.c",
        "flags.c",
        "id_map.c",
        "mapping.c",
        "mask.c",
        "staged_file.c",
        "string_table.c",
        "text.c",
        "text_file.c",
        "time_id.c",
        "utf8.c",
        "vector.c",
    ],
    hdrs = [
        "arena.h",
        "buffer.h",
        "checksum.h",
        "cleanup.h",
        "clock.h",
        "counter.h",
        "digest.h",
        "digest_name.h",
        "error.h",
        "file.h",
        "flags.h",
        "id_map.h",
        "mapping.h",
        "mask.h",
        "quota.h",
        "secret.h",
        "staged_file.h",
        "string_table.h",
        "text.h",
        "text_file.h",
        "time_id.h",
        "utf8.h",
        "vector.h",
        "version.h",
    ],
)

c_library(
    name = "compression",
    srcs = ["compression.c"],
    hdrs = ["compression.h"],
    deps = [
        ":base",
        "//tools/system:zstd",
    ],
)

c_library(
    name = "threads",
    srcs = [
        "memo.c",
        "parallel.c",
    ],
    hdrs = [
        "lock.h",
        "memo.h",
        "parallel.h",
    ],
    linkopts = ["-pthread"],
    deps = [":base"],
)

c_library(
    name = "chore",
    srcs = ["chore.c"],
    hdrs = ["chore.h"],
    deps = [
        ":base",
        ":threads",
    ],
)

c_library(
    name = "process",
    srcs = [
        "process.c",
        "signal_forwarder.c",
    ],
    hdrs = [
        "process.h",
        "signal_forwarder.h",
    ],
    deps = [":base"],
)

c_library(
    name = "log",
    srcs = ["log.c"],
    hdrs = ["log.h"],
    deps = [
        ":base",
        "//tools/system:jansson",
    ],
)

c_library(
    name = "sha256",
    srcs = ["sha256.c"],
    hdrs = ["sha256.h"],
    deps = [
        ":base",
        "//tools/system:crypto",
    ],
)

[
    c_test(
        name = name + "_test",
        deps = [
            ":base",
            ":sha256",
            "//libs/testing:scratch",
        ],
    )
    for name in ("buffer", "containers", "file", "flags", "mask", "text")
]

c_test(
    name = "chore_test",
    deps = [":chore"],
)
