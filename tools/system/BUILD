# The system's libraries. tools/lib/setup.sh lists their packages.

load("//tools/rules:c.bzl", "TEST_OPTIONS", "c_library")
load("//tools/rules:precompiled_header.bzl", "precompiled_header")

package(default_visibility = ["//visibility:public"])

[
    c_library(
        name = name,
        linkopts = linkopts,
    )
    for name, linkopts in {
        "bpf": ["-lbpf"],
        "crypto": ["-lcrypto"],
        "curl": ["-lcurl"],
        "dw": [
            "-ldw",
            "-lelf",
        ],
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
        "iberty": ["-liberty"],
        "jansson": ["-ljansson"],
        "microhttpd": [
            "-lmicrohttpd",
            "-lgnutls",
        ],
        "protobuf_c": ["-lprotobuf-c"],
        "spirv_tools": [
            "-lSPIRV-Tools",
            "-lstdc++",
        ],
        "yaml": ["-lyaml"],
        "zlib": ["-lz"],
        "zstd": ["-lzstd"],
        "zydis": ["-lZydis"],
    }.items()
]

# Reading these would take more than half of the time that a unit test takes to compile.
precompiled_header(
    name = "test_headers",
    headers = [
        "filesystem",
        "fstream",
        "gtest/gtest.h",
        "random",
        "thread",
    ],
    options = TEST_OPTIONS,
)
