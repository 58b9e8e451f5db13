load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//services/cache:__subpackages__"])

c_library(
    name = "observer",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//services/cache/common",
    ],
)
