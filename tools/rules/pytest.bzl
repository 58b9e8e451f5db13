"""Tests that the system's pytest runs."""

def pytest_test(name, programs, data, **kwargs):
    """Runs NAME.py.

    Args:
      name: the target's, and the file's.
      programs: what the test installs and runs. KILN_TEST_PROGRAMS has their paths, and
        KILN_TEST_SANITIZED tells whether they are built with sanitizers.
      data: the other files that it reads.
      **kwargs: common attributes, such as tags.
    """
    env = {"KILN_TEST_PROGRAMS": " ".join(["$(rootpaths {})".format(it) for it in programs])}

    # buildifier: disable=native-sh-test
    native.sh_test(
        name = name,
        srcs = ["//tools/rules:run_pytest.sh"],
        args = ["$(rootpath {}.py)".format(name)],
        data = programs + data + [name + ".py"],
        env = select({
            "//tools/rules:sanitize": env | {"KILN_TEST_SANITIZED": "1"},
            "//conditions:default": env,
        }),
        **kwargs
    )
