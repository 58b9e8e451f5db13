"""Adds up the test cases of Bazel runs, and names those that failed or were skipped.

usage: count_tests.py BUILD_EVENTS_JSON...

Prints "PASSED FAILED SKIPPED" on stdout, and the names on stderr.
"""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def count_target(label: str, result: dict[str, Any]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for output in result.get("testActionOutput", []):
        if output["name"] != "test.xml":
            continue
        for case in ElementTree.parse(unquote(urlparse(output["uri"]).path)).iter("testcase"):
            problems = [child for child in case if child.tag in ("failure", "error", "skipped")]
            outcome = (
                {"skipped": "skipped"}.get(problems[0].tag, "failed") if problems else "passed"
            )
            counts[outcome] += 1
            if problems:
                why = problems[0].get("message", "").partition("\n")[0]
                print(f"{outcome.upper()} {label} {case.get('name')}: {why}", file=sys.stderr)
    # Such as a leak, which is reported after the last case has passed.
    if result["status"] != "PASSED" and not counts["failed"]:
        print(f"FAILED {label}: {result['status']}", file=sys.stderr)
        counts["failed"] += 1
    return counts


def main(paths: list[str]) -> None:
    counts: Counter[str] = Counter()
    for path in paths:
        for event in map(json.loads, Path(path).read_text().splitlines()):
            if "testResult" in event:
                counts += count_target(event["id"]["testResult"]["label"], event["testResult"])
    print(counts["passed"], counts["failed"], counts["skipped"])


if __name__ == "__main__":
    main(sys.argv[1:])
