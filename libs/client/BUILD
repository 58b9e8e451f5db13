load("//tools/rules:c.bzl", "c_library")

c_library(
    name = "client",
    srcs = [
        "export_file.c",
        "feedback.c",
        "names.c",
        "pages.c",
        "services.c",
    ],
    hdrs = [
        "export_file.h",
        "feedback.h",
        "names.h",
        "pages.h",
        "services.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//libs/base",
        "//libs/rpc:core",
    ],
)
