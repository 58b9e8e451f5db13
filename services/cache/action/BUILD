load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//services/cache:__subpackages__"])

exports_files([
    "stamp.c",
    "stamp.h",
])

# What the launcher and the daemon share. It needs only a C library.
c_library(
    name = "action",
    srcs = glob(["*.c"]),
    hdrs = glob(["*.h"]),
    deps = ["//libs/base"],
)

c_test(
    name = "path_search_test",
    deps = [
        ":action",
        "//libs/testing:scratch",
    ],
)

c_test(
    name = "stamp_test",
    deps = [
        ":action",
        "//libs/testing:scratch",
    ],
)
