load("//tools/rules:c.bzl", "c_library")
load("//tools/rules:fuzz.bzl", "c_fuzzer")

c_library(
    name = "targets",
    srcs = glob([
        "*.c",
        "*.h",
    ]),
    deps = [
        "//libs/base",
        "//libs/symbols",
        "//libs/symbols:names",
        "//libs/testing:fuzz_main",
        "//services/trace/builds",
        "//services/trace/queries",
        "//services/trace/sources",
    ],
)

c_fuzzer(
    name = "fuzzer",
    library = ":targets",
    visibility = ["//integration_tests:__pkg__"],
)
