#!/usr/bin/env bash
# Runs one file of integration tests under Bazel. --test_filter is pytest's -k.
export PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
exec /usr/bin/python3 -B -m pytest -q -p no:cacheprovider --junitxml="$XML_OUTPUT_FILE" \
  -k "${TESTBRIDGE_TEST_ONLY-}" "$@"
