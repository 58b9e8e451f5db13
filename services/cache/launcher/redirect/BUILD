load("//tools/rules:c.bzl", "c_library", "c_test", "embedded_library")

package(default_visibility = ["//services/cache:__subpackages__"])

_SOURCES = [
    "environment.c",
    "freestanding.c",
    "other_root.c",
    "plan.c",
    "process_clock.c",
    "start.c",
    "steps.c",
    "//libs/base:mask.c",
    "//libs/base:text.c",
    "//libs/build_log:programs.c",
    "//libs/build_log:script.c",
    "//libs/build_log:step_rules.c",
    "//libs/preload:image.c",
    "//libs/preload:list.c",
    "//libs/preload:machine_code.c",
    "//services/cache/tools:names.c",
]

_HEADERS = glob(["*.h"]) + [
    "//libs/base:headers",
    "//libs/build_log:headers",
    "//libs/preload:headers",
    "//services/cache/tools:names.h",
    "//services/cache/tools:table.h",
]

# See freestanding.h.
_FREESTANDING = [
    "-ffreestanding",
    "-fno-stack-protector",
    "-U_FORTIFY_SOURCE",
]

embedded_library(
    name = "redirect_library",
    srcs = _SOURCES + [
        "endings.c",
        "next_function.c",
        "preload.c",
        "raw_calls.c",
        "shell_calls.c",
        "wrapped_shell.c",
        "//libs/preload:exec_calls.c",
    ],
    hdrs = _HEADERS,
    # Every program of a build loads it, and each mapping less saves a twentieth of that.
    copts = _FREESTANDING + ["-Wl,-z,initfirst,-z,noseparate-code,-z,norelro"],
)

embedded_library(
    name = "redirect_auditor",
    srcs = _SOURCES + [
        "auditor.c",
        "idle_auditor.c",
    ],
    hdrs = _HEADERS,
    copts = _FREESTANDING + ["-nostdlib -Wl,-z,defs"],
)

embedded_library(
    name = "redirect_auditor_32",
    srcs = ["idle_auditor.c"],
    hdrs = [],
    copts = _FREESTANDING + ["-nostdlib $$($(CC) -dumpmachine | grep -q ^x86_64 && echo -m32)"],
)

c_library(
    name = "redirect",
    srcs = [
        "environment.c",
        "other_root.c",
        "other_root.h",
        "plan.c",
        "steps.c",
        "steps.h",
    ],
    hdrs = [
        "environment.h",
        "plan.h",
    ],
    deps = [
        ":redirect_auditor",
        ":redirect_auditor_32",
        ":redirect_library",
        "//libs/base",
        "//libs/build_log",
        "//libs/preload",
        "//services/cache/tools",
    ],
)

c_test(
    name = "environment_test",
    deps = [":redirect"],
)
