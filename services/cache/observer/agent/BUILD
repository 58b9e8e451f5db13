load("//tools/rules:c.bzl", "c_library", "embedded_library")

package(default_visibility = ["//services/cache:__subpackages__"])

_HEADERS = [
    "agent.h",
    "call.h",
    "journal.h",
    "paths.h",
    "unlock.h",
    "watch.h",
    "//libs/base:cleanup.h",
    "//libs/base:clock.h",
    "//libs/base:error.h",
    "//services/cache/action:stamp.h",
]

_BASE = [
    "journal.c",
    "status.c",
    "//services/cache/action:stamp.c",
]

embedded_library(
    name = "tool_agent",
    srcs = _BASE + [
        "no_guests.c",
        "variables.c",
    ],
    hdrs = _HEADERS,
)

embedded_library(
    name = "compiler_agent",
    srcs = _BASE + [
        "front_end.c",
        "no_guests.c",
        "paths.c",
        "variables.c",
    ],
    hdrs = _HEADERS,
)

embedded_library(
    name = "rust_agent",
    srcs = _BASE + [
        "paths.c",
        "rustc.c",
    ],
    hdrs = _HEADERS,
)

embedded_library(
    name = "watching_agent",
    srcs = _BASE + [
        "paths.c",
        "rustc.c",
        "watch.c",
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
        ":compiler_agent",
        ":rust_agent",
        ":tool_agent",
        ":unlock_agent",
        ":watch",
        ":watching_agent",
        "//services/cache/action",
    ],
)

c_library(
    name = "watch",
    hdrs = ["watch.h"],
)
