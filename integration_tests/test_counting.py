"""How tools/test counts the cases of a Bazel run."""

import json
import sys

import pytest
from harness import RUNFILES


@pytest.mark.parametrize(
    "body, result, counts",
    [
        ("", {}, "1 0 0 0"),
        ("", {"cachedLocally": True}, "1 0 0 1"),
        ("", {"executionInfo": {"cachedRemotely": True}}, "1 0 0 1"),
        ("", {"status": "FAILED"}, "1 1 0 0"),
        ('<failure message="wrong"/>', {"status": "FAILED"}, "0 1 0 0"),
        ('<skipped message="this machine lacks root"/>', {}, "0 0 1 0"),
        ('<skipped message="a.cc:9&#x0A;this machine lacks a device&#x0A;"/>', {}, "0 0 1 0"),
        ('<skipped message="gdb is not installed"/>', {}, "0 1 0 0"),
    ],
)
def test_only_a_lack_of_the_machines_excuses_a_case(w, body, result, counts):
    report = w.write("test.xml", f'<testsuite><testcase name="it">{body}</testcase></testsuite>')
    usual = {"status": "PASSED", "testActionOutput": [{"name": "test.xml", "uri": report.as_uri()}]}
    event = {"id": {"testResult": {"label": "//:suite"}}, "testResult": usual | result}
    w.write("events", json.dumps(event))
    done = w.must([sys.executable, "-B", RUNFILES / "tools/lib/count_tests.py", "events"])
    assert done.stdout.decode().strip() == counts
