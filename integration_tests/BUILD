# Each test_*.py drives the real programs. They run outside Bazel's sandbox, because they make
# namespaces and mounts, and change user, themselves.

load("@rules_shell//shell:sh_test.bzl", "sh_test")

[
    sh_test(
        name = test.removesuffix(".py"),
        size = "large",
        srcs = ["//tools/rules:run_pytest.sh"],
        args = ["$(rootpath {})".format(test)],
        data = [
            test,
            "conftest.py",
            "harness.py",
            "//:programs",
            "//libs/rpc/testing:echo_proto_descriptors",
            "//libs/rpc/testing:kiln-echo",
            "//protos:cache_descriptors",
            "//protos:grpc_health_descriptors",
            "//protos:grpc_reflection_v1_descriptors",
            "//protos:grpc_reflection_v1alpha_descriptors",
            "//tools:setup",
        ],
        env = select({
            "//tools/rules:sanitize": {"KILN_TEST_SANITIZED": "1"},
            "//conditions:default": {},
        }),
        tags = ["no-sandbox"],
    )
    for test in glob(["test_*.py"])
]
