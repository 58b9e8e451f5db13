load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//services/cache:__subpackages__"])

# For the preloaded libraries, which link none of ours.
exports_files([
    "names.c",
    "names.h",
    "pragma.h",
    "table.h",
    "unlock.h",
    "watch.h",
])

c_library(
    name = "tools",
    srcs = glob(["**/*.c"]),
    hdrs = glob(["**/*.h"]),
    deps = [
        "//libs/base",
        "//libs/build_log",
        "//libs/heap_ledger",
        "//services/cache/action",
    ],
)

[
    c_test(
        name = test.removesuffix(".cc"),
        deps = [
            ":tools",
            "//libs/testing:scratch",
        ],
    )
    for test in glob(["*_test.cc"])
]
