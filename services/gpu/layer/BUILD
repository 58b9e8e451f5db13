load("//tools/rules:c.bzl", "c_library", "embedded_library")

package(default_visibility = ["//services/gpu:__subpackages__"])

embedded_library(
    name = "test_layer",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]) + ["//libs/base:headers"],
    # ThreadSanitizer ignores what the validation layers call, and would take a last unlock for theirs.
    copts = ["-fno-optimize-sibling-calls"],
)

# It gives the linters each file's flags, and the tests control.h.
c_library(
    name = "control",
    hdrs = ["control.h"],
)
