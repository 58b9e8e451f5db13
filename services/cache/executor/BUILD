load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//services/cache:__subpackages__"])

c_library(
    name = "executor",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//services/cache/action",
        "//services/cache/observer",
        "//services/cache/observer/step",
    ],
)
