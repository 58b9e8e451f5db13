load("//tools/rules:c.bzl", "c_library", "c_test", "embedded_library")

package(default_visibility = ["//services/cache:__subpackages__"])

embedded_library(
    name = "redirect_library",
    srcs = [
        "plan.c",
        "preload.c",
        "//libs/base:text.c",
        "//libs/preload:sources",
        "//services/cache/common:program.c",
    ],
    hdrs = [
        "plan.h",
        "//libs/base:headers",
        "//libs/build_log:session.h",
        "//libs/preload:headers",
        "//services/cache/common:program.h",
    ],
    copts = ["-Wl,--no-as-needed -l:libdl.so.2"],
)

c_library(
    name = "redirect",
    srcs = ["plan.c"],
    hdrs = ["plan.h"],
    deps = [
        ":redirect_library",
        "//libs/base",
        "//libs/build_log",
        "//libs/preload",
        "//services/cache/common",
    ],
)

c_test(
    name = "plan_test",
    deps = [":redirect"],
)
