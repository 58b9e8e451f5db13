load("//tools/rules:c.bzl", "c_binary", "c_library", "c_test", "static_program")

c_library(
    name = "tree_delivery",
    srcs = [
        "tree_delivery.c",
        "tree_places.c",
        "tree_places.h",
        "tree_times.c",
        "tree_times.h",
    ],
    hdrs = ["tree_delivery.h"],
    deps = [
        "//libs/base",
        "//services/cache/action",
        "//services/cache/observer",
        "//services/cache/tools",
    ],
)

c_test(
    name = "tree_delivery_test",
    deps = [
        ":tree_delivery",
        "//libs/testing:scratch",
    ],
)

c_binary(
    name = "launcher",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = ["tree_*"],
    ),
    deps = [
        ":tree_delivery",
        "//libs/base",
        "//libs/base:process",
        "//libs/blobstore:aws_variables",
        "//libs/build_log",
        "//libs/heap_ledger",
        "//libs/local",
        "//libs/preload",
        "//services/cache/action",
        "//services/cache/executor",
        "//services/cache/launcher/redirect",
        "//services/cache/observer",
        "//services/cache/observer/agent",
        "//services/cache/observer/step",
        "//services/cache/tools",
    ],
)

static_program(
    name = "kiln-cc",
    binary = ":launcher",
    visibility = ["//:__pkg__"],
)
