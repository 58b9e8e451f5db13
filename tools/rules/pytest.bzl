"""Tests that the system's pytest runs."""

def pytest_test(name, data, **kwargs):
    """Runs NAME.py. KILN_TEST_SANITIZED tells it whether the programs are built with sanitizers."""

    # buildifier: disable=native-sh-test
    native.sh_test(
        name = name,
        srcs = ["//tools/rules:run_pytest.sh"],
        args = ["$(rootpath {}.py)".format(name)],
        data = data + [name + ".py"],
        env = select({
            "//tools/rules:sanitize": {"KILN_TEST_SANITIZED": "1"},
            "//conditions:default": {},
        }),
        **kwargs
    )
