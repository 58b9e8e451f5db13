load("//tools/rules:c.bzl", "c_binary", "embedded_bpf")

_MODULES = [
    "binary",
    "call_log",
    "functions",
    "instructions",
    "links",
    "recording",
    "sites",
    "tracer",
]

embedded_bpf(
    name = "tracer_object",
    src = "tracer.bpf.c",
    hdrs = ["events.h"],
)

c_binary(
    name = "kiln-probe",
    srcs = [name + suffix for name in _MODULES for suffix in (".c", ".h")] + [
        "events.h",
        "main.c",
    ],
    visibility = ["//:__pkg__"],
    deps = [
        ":tracer_object",
        "//libs/base",
        "//libs/base:process",
        "//libs/symbols",
        "//libs/symbols:names",
        "//libs/uprobes",
        "//services/trace/sources:probe_log",
        "//tools/system:bpf",
        "//tools/system:dw",
        "//tools/system:zydis",
    ],
)
