load("//tools/rules:c.bzl", "c_library")
load("//tools/rules:fuzz.bzl", "c_fuzzer")

c_library(
    name = "targets",
    srcs = ["main.c"],
    deps = [
        "//libs/testing:fuzz_main",
        "//services/gpu/runtime",
    ],
)

c_fuzzer(
    name = "fuzzer",
    library = ":targets",
    visibility = ["//integration_tests:__pkg__"],
)
