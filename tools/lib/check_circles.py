"""Fails if the C files of a directory depend on each other in a circle, and prints the circle.

usage: check_circles.py DIRECTORY...

Each directory is checked by itself. x.c and x.h are one module. A module depends on another if it
includes that one's header, or uses a function or a variable that the other defines, whichever
header declares it. The check reads the sources as text, so it needs no build.
"""

import re
import sys
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path
from typing import Iterator

COMMENT_OR_LITERAL = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.S)
DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|.)*", re.M)
ATTRIBUTE = re.compile(r"__attribute__\s*\(\(.*?\)\)+")
MEMBER_OR_TAG = re.compile(r"(?:\.|->|\b(?:struct|union|enum)\b)\s*\w+")
# The name before the parameters. A name in capitals is a macro, such as one that gives a type.
FUNCTION = re.compile(r"\b([a-z_]\w*)\s*\((?!\*)")
TYPE_BODY = re.compile(r"\b(?:struct|union|enum) (?:\w+ )?{(?:[^{}]|{[^{}]*})*}")
LOCAL = re.compile(r"\b(?!return\b|else\b)\w+ \**(\w+)(?= =|[;,)[])")
VARIABLE = re.compile(r"(\w+)\s*(?:\[[^]]*\]\s*)*$")


@dataclass
class Module:
    includes: set[Path] = field(default_factory=set)
    exported: set[str] = field(default_factory=set)
    private: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)


def definitions(code: str) -> Iterator[tuple[str, str, str]]:
    """Yields the name, the head, and the body or value of each function and variable."""
    depth, start, opening = 0, 0, 0
    for mark in re.finditer(r"[{};]", code):
        if mark[0] == "{" and depth == 0:
            opening = mark.start()
        depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
        if depth > 0:
            continue
        if mark[0] == ";":
            head, _, value = TYPE_BODY.sub("struct tag", code[start : mark.start()]).partition("=")
            start = mark.end()
            name = VARIABLE.search(MEMBER_OR_TAG.sub("", head))
            if name and not re.search(r"\b(extern|typedef)\b", head):
                yield name[1], head, value
            continue
        head = code[start:opening]
        if head.rstrip().endswith(")") and "=" not in head:
            start = mark.end()
            names = FUNCTION.findall(head)
            yield names[0] if names else "", head, code[opening:start]


def names_in(code: str) -> set[str]:
    names = set(re.findall(r"\w+", MEMBER_OR_TAG.sub(" ", code)))
    # AUTO(x) calls one of these at the end of the scope.
    cleaned = re.findall(r"\bAUTO\((\w+)\)", code)
    return names | {name + suffix for name in cleaned for suffix in ("_cleanup", "_free")}


def read_file(path: Path, module: Module) -> None:
    text = path.read_text()
    for name in re.findall(r'^#include "(.+?)"', text, re.M):
        module.includes |= {Path(name).resolve(), (path.parent / name).resolve()}
    code = ATTRIBUTE.sub(" ", COMMENT_OR_LITERAL.sub(" ", text))
    for directive in DIRECTIVE.findall(code):
        if re.match(r"\s*#\s*define", directive):
            module.used |= names_in(directive)
    # The braces of extern "C" enclose no definition.
    code = re.sub(r"\bextern\s*{(?=\s*#)|(?<=__cplusplus\n)}", "", code)
    for name, head, body in definitions(DIRECTIVE.sub("", code)):
        (module.private if re.search(r"\bstatic\b", head) else module.exported).add(name)
        module.used |= names_in(body) - set(LOCAL.findall(head + body))


def dependencies(directory: Path) -> dict[str, dict[str, str]]:
    """For each module, the modules that it depends on, each with one reason."""
    modules: dict[str, Module] = {}
    for path in sorted(directory.glob("*.[ch]")):
        read_file(path, modules.setdefault(path.stem, Module()))
    graph: dict[str, dict[str, str]] = {name: {} for name in modules}
    for name, module in modules.items():
        foreign = module.used - module.private - module.exported
        for other_name, other in modules.items():
            if symbols := foreign & other.exported:
                graph[name][other_name] = f"uses {min(symbols)} of {other_name}.c"
            elif other is not module and directory.resolve() / f"{other_name}.h" in module.includes:
                graph[name][other_name] = f"includes {other_name}.h"
    return graph


def has_circle(directory: Path) -> bool:
    graph = dependencies(directory)
    if not graph:
        sys.exit(f"{directory} has no C files")
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        print(f"{directory} has a circle:")
        for user, used in pairwise(reversed(error.args[1])):
            print(f"  {user} {graph[user][used]}")
        return True
    return False


if __name__ == "__main__":
    sys.exit(any([has_circle(Path(name)) for name in sys.argv[1:]]))
