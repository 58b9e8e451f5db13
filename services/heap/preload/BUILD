load("//tools/rules:c.bzl", "shared_library")

shared_library(
    name = "libkiln_heap",
    srcs = glob(["*.c"]) + [
        "//libs/base:error.c",
        "//libs/base:file.c",
        "//libs/base:flags.c",
        "//libs/base:mask.c",
        "//libs/base:text.c",
        "//libs/base:time_id.c",
        "//libs/heap_ledger:sources",
        "//libs/local:local.c",
        "//libs/preload:sources",
        "//services/heap/ledger_writer:sources",
    ],
    hdrs = glob(["*.h"]) + [
        "//libs/base:headers",
        "//libs/heap_ledger:headers",
        "//libs/local:local.h",
        "//libs/preload:headers",
        "//services/heap:include/kiln/heap.h",
        "//services/heap/ledger_writer:headers",
    ],
    linkopts = [
        # It is malloc, so the compiler must not turn one of its calls into another.
        "-fno-builtin-malloc",
        "-Wl,-z,defs,-z,nodelete,-z,separate-code",
        "-lm",
    ],
    visibility = ["//:__pkg__"],
)
