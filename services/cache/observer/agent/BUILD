load("//tools/rules:c.bzl", "c_library", "embedded_library")

package(default_visibility = ["//services/cache:__subpackages__"])

_HEADERS = [
    "agent.h",
    "call.h",
    "huge_pages.h",
    "journal.h",
    "paths.h",
    "//services/cache/tools:pragma.h",
    "//services/cache/tools:unlock.h",
    "//services/cache/tools:watch.h",
    "//libs/base:cleanup.h",
    "//libs/base:clock.h",
    "//libs/base:error.h",
    "//libs/preload:old_dlsym.h",
    "//services/cache/action:stamp.h",
]

_BASE = [
    "huge_pages.c",
    "journal.c",
    "status.c",
    "//services/cache/action:stamp.c",
]

embedded_library(
    name = "tool_agent",
    srcs = _BASE + [
        "looks.c",
        "no_guests.c",
        "paths.c",
        "variables.c",
    ],
    hdrs = _HEADERS,
)

embedded_library(
    name = "compiler_agent",
    srcs = _BASE + [
        "front_end.c",
        "looks.c",
        "no_guests.c",
        "paths.c",
        "pragma.c",
        "variables.c",
    ],
    hdrs = _HEADERS,
)

embedded_library(
    name = "host_agent",
    srcs = _BASE + [
        "guests.c",
        "host.c",
        "paths.c",
    ],
    hdrs = _HEADERS,
)

embedded_library(
    name = "watching_agent",
    srcs = _BASE + [
        "guests.c",
        "host.c",
        "paths.c",
        "watch.c",
    ],
    hdrs = _HEADERS,
)

embedded_library(
    name = "unlock_agent",
    srcs = ["unlock.c"],
    hdrs = ["//services/cache/tools:unlock.h"],
)

c_library(
    name = "agent",
    hdrs = [
        "agent.h",
    ],
    deps = [
        ":compiler_agent",
        ":host_agent",
        ":tool_agent",
        ":unlock_agent",
        ":watching_agent",
        "//services/cache/action",
    ],
)
