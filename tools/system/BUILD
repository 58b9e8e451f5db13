# The system's libraries. tools/lib/setup.sh lists their packages.

load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//visibility:public"])

[
    c_library(
        name = name,
        linkopts = linkopts,
    )
    for name, linkopts in {
        "crypto": ["-lcrypto"],
        "curl": ["-lcurl"],
        "googletest": [
            "-lgtest_main",
            "-lgtest",
            "-lstdc++",
            "-pthread",
        ],
        "grpc": [
            "-lgrpc",
            "-lgpr",
            "-pthread",
        ],
        "jansson": ["-ljansson"],
        "protobuf_c": ["-lprotobuf-c"],
        "zstd": ["-lzstd"],
    }.items()
]
