load("//tools/rules:c.bzl", "c_library")

package(default_visibility = ["//visibility:public"])

c_library(
    name = "reapi",
    srcs = glob(["*.c"]) + ["calls.h"],
    hdrs = [
        "blob_id.h",
        "client.h",
        "intake.h",
    ],
    deps = [
        "//libs/base",
        "//libs/base:compression",
        "//libs/base:sha256",
        "//libs/base:threads",
        "//libs/rpc:core",
        "//protos:bytestream",
        "//protos:remote_execution",
    ],
)
