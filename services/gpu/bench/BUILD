load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "bench",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = ["//services/gpu/check:__pkg__"],
    deps = [
        "//libs/base",
        "//libs/base:sha256",
        "//libs/local",
        "//services/gpu/core",
        "//services/gpu/runtime",
    ],
)
