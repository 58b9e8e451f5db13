load("//tools/rules:c.bzl", "c_library", "embedded_library")

package(default_visibility = ["//services/cache:__subpackages__"])

_HEADERS = [
    "agent.h",
    "call.h",
    "unlock.h",
    "//libs/base:cleanup.h",
    "//libs/base:clock.h",
    "//libs/base:error.h",
    "//services/cache/common:stamp.h",
]

embedded_library(
    name = "paths_agent",
    srcs = [
        "paths.c",
        "//services/cache/common:stamp.c",
    ],
    hdrs = _HEADERS,
)

embedded_library(
    name = "rust_agent",
    srcs = [
        "paths.c",
        "variables.c",
        "//services/cache/common:stamp.c",
    ],
    hdrs = _HEADERS,
)

embedded_library(
    name = "unlock_agent",
    srcs = ["unlock.c"],
    hdrs = ["unlock.h"],
)

c_library(
    name = "agent",
    hdrs = [
        "agent.h",
        "unlock.h",
    ],
    deps = [
        ":paths_agent",
        ":rust_agent",
        ":unlock_agent",
        "//services/cache/common",
    ],
)
