load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "step",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    visibility = ["//services/cache:__subpackages__"],
    deps = [
        "//libs/base",
        "//libs/build_log",
        "//services/cache/action",
        "//services/cache/observer",
        "//services/cache/tools",
    ],
)
