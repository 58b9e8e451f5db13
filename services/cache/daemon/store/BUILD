load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//services/cache/daemon:__subpackages__"])

# The headers that other folders may include.
_INTERFACE = [
    "counters.h",
    "entry.h",
    "entry_list.h",
    "file_format.h",
    "hint_list.h",
    "imported_list.h",
    "local_store.h",
    "usage.h",
]

c_library(
    name = "store",
    srcs = glob(
        [
            "*.c",
            "*.h",
        ],
        exclude = _INTERFACE,
    ),
    hdrs = _INTERFACE,
    deps = [
        "//libs/base",
        "//libs/base:chore",
        "//libs/base:compression",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/build_log",
        "//services/cache/action",
    ],
)
