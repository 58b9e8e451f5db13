load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//visibility:public"])

exports_files(["session.h"])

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
