"""Fails if the cache's code names a tool outside services/cache/tools, and prints each place.

usage: check_tool_names.py CACHE_DIRECTORY

The names are those of tools/table.h. Identifiers, strings and includes count. Comments do not,
since the reason for a rule is often what some tool does.
"""

import re
import sys
from pathlib import Path
from typing import Iterator

# Their strings are help for people.
WITH_HELP_TEXT = {"action/reason.h", "launcher/main.c"}
# Two letters stand for too much else in an identifier. They count only as a whole string.
MIN_WORD_LENGTH = 3
COMMENT_OR_STRING = re.compile(r"""/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""", re.S)


def forbidden_pattern(table: str) -> re.Pattern[str]:
    rows = table[table.index("#define TOOLS") : table.index("enum tool_id")]
    names = {*re.findall(r'"([^"]+)"', rows), "rust"}
    words = "|".join(re.escape(name) for name in names if len(name) >= MIN_WORD_LENGTH)
    strings = "|".join(map(re.escape, names))
    ids = "|".join(re.findall(r"ROW\((\w+),", rows))
    return re.compile(
        rf'(?<![a-z0-9])(?:{words})(?![a-z0-9])|"(?:{strings})"|\bTOOL_(?:{ids})\b', re.I
    )


def code_of(path: Path, keeps_strings: bool) -> str:
    def replace(found: re.Match[str]) -> str:
        is_kept = keeps_strings and not found[0].startswith("/")
        return found[0] if is_kept else "\n" * found[0].count("\n")

    return COMMENT_OR_STRING.sub(replace, path.read_text())


def find_names(cache: Path) -> Iterator[str]:
    pattern = forbidden_pattern((cache / "tools/table.h").read_text())
    for path in sorted(cache.rglob("*.[ch]")):
        name = path.relative_to(cache)
        if name.parts[0] == "tools":
            continue
        code = code_of(path, keeps_strings=str(name) not in WITH_HELP_TEXT)
        for number, line in enumerate(code.splitlines(), 1):
            if found := pattern.search(line):
                yield f"{path}:{number}: {found[0]} belongs in {cache}/tools"


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    places = list(find_names(Path(sys.argv[1])))
    print(*places, sep="\n", end="\n" if places else "")
    return 1 if places else 0


if __name__ == "__main__":
    sys.exit(main())
