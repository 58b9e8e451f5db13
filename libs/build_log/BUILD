load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//visibility:public"])

# For preloaded libraries, which compile what they need of it themselves.
exports_files(glob(["*.c"]))

filegroup(
    name = "headers",
    srcs = glob(["*.h"]),
)

# Needs only a C library.
c_library(
    name = "build_log",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = ["//libs/base"],
)

c_test(
    name = "log_test",
    deps = [":build_log"],
)

c_test(
    name = "step_rules_test",
    deps = [":build_log"],
)
