load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//services/trace:__subpackages__"])

c_library(
    name = "builds",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = [
        "//libs/base",
        "//services/trace/run",
    ],
)

c_test(
    name = "schedule_test",
    deps = [":builds"],
)
