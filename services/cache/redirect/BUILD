load("//tools/rules:c.bzl", "c_library", "c_test", "embedded_library")

package(default_visibility = ["//services/cache:__subpackages__"])

embedded_library(
    name = "redirect_library",
    srcs = [
        "plan.c",
        "preload.c",
        "//libs/base:text.c",
        "//services/cache/common:program.c",
    ],
    hdrs = [
        "plan.h",
        "//libs/base:cleanup.h",
        "//libs/base:text.h",
        "//libs/build_log:session.h",
        "//services/cache/common:program.h",
    ],
)

c_library(
    name = "redirect",
    srcs = ["plan.c"],
    hdrs = ["plan.h"],
    deps = [
        ":redirect_library",
        "//libs/base",
        "//libs/build_log",
        "//services/cache/common",
    ],
)

c_test(
    name = "plan_test",
    deps = [":redirect"],
)
