load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "core",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = ["//services/gpu:__subpackages__"],
    deps = [
        "//libs/base",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/local",
        "//services/gpu/runtime",
    ],
)
