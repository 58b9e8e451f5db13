"""Tests that the system's pytest runs."""

def pytest_test(name, src, programs, data, **kwargs):
    """Runs one file of tests.

    Args:
      name: the target's.
      src: the file.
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
        args = ["$(rootpath {})".format(src)],
        data = programs + data + [src],
        env = select({
            "//tools/rules:sanitize": env | {"KILN_TEST_SANITIZED": "1"},
            "//conditions:default": env,
        }),
        **kwargs
    )
