"""Prints each link of the given Markdown files that leads to no file or heading."""

import re
import sys
from pathlib import Path


def prose_of(page: Path) -> str:
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def is_sound(page: Path, link: str) -> bool:
    name, _, anchor = link.partition("#")
    target = page.parent / (name or page.name)
    return target.exists() and (not anchor or anchor in anchors_of(target))


def main(pages: list[Path]) -> bool:
    links = [(page, link) for page in pages for link in re.findall(r"\]\((\S+?)\)", prose_of(page))]
    broken = [
        (page, link) for page, link in links if "://" not in link and not is_sound(page, link)
    ]
    for page, link in broken:
        print(f"{page}: {link} leads nowhere")
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main(list(map(Path, sys.argv[1:]))))
