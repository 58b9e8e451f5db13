load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//services/cache:__subpackages__"])

exports_files([
    "program.c",
    "program.h",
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

[
    c_test(
        name = name + "_test",
        deps = [
            ":action",
            "//libs/testing:scratch",
        ],
    )
    for name in ("output_allowlist", "blind_flags", "command", "markers", "stamp")
]
