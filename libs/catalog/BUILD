load("//tools/rules:c.bzl", "c_library", "c_test")

package(default_visibility = ["//visibility:public"])

c_library(
    name = "catalog",
    srcs = [
        "catalog.c",
        "catalog_private.h",
        "order.c",
        "order.h",
        "retention.c",
    ],
    hdrs = [
        "catalog.h",
        "entry.h",
        "options.h",
    ],
    deps = [
        "//libs/base",
        "//libs/base:chore",
        "//libs/base:log",
        "//libs/base:threads",
        "//libs/blobstore",
    ],
)

c_library(
    name = "stores",
    srcs = ["stores.c"],
    hdrs = ["stores.h"],
    deps = [
        "//libs/base",
        "//libs/blobstore",
        "//libs/blobstore:backends",
    ],
)

c_test(
    name = "catalog_test",
    deps = [":catalog"],
)

c_test(
    name = "stores_test",
    deps = [
        ":stores",
        "//libs/testing:scratch",
    ],
)
