"""Adds up the test cases of Bazel runs, and names those that failed or were skipped.

usage: count_tests.py BUILD_EVENTS_JSON...

Prints "PASSED FAILED SKIPPED CACHED" on stdout, and the names on stderr. CACHED is how many of the
passes are results of an earlier run. A skip counts as a failure unless it names what the machine
lacks, as integration_tests/machine.py does it.
"""

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def judge(case: ElementTree.Element) -> tuple[str, str]:
    """Gives the outcome and its reason."""
    for child in case:
        if child.tag in ("failure", "error"):
            return "failed", child.get("message", "").partition("\n")[0]
    skip = case.find("skipped")
    if skip is None:
        return "passed", ""
    # googletest puts the place on a line before the reason.
    why = skip.get("message", "").strip().rpartition("\n")[2]
    if why.startswith("this machine lacks "):
        return "skipped", why
    return "failed", f"it was skipped, and for nothing that the machine lacks: {why}"


def count_target(label: str, result: dict[str, Any]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for output in result.get("testActionOutput", []):
        if output["name"] != "test.xml":
            continue
        for case in ElementTree.parse(unquote(urlparse(output["uri"]).path)).iter("testcase"):
            outcome, why = judge(case)
            counts[outcome] += 1
            if outcome != "passed":
                print(f"{outcome.upper()} {label} {case.get('name')}: {why}", file=sys.stderr)
    if result.get("cachedLocally") or result.get("executionInfo", {}).get("cachedRemotely"):
        counts["cached"] = counts["passed"]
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
    print(counts["passed"], counts["failed"], counts["skipped"], counts["cached"])


if __name__ == "__main__":
    main(sys.argv[1:])
