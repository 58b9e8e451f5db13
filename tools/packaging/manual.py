"""Man pages, made from what each program and each command of `kiln` answers to --help."""

import re
import time
from pathlib import Path
from typing import Iterator

from release import EPOCH, output_of, version_of

FLAG = re.compile(r"^  (-\S+)(.*)\n {8}(.*)\n?", re.M)
COMMAND = re.compile(r"^  (\S.{14}) (.*)\n?", re.M)


def escaped(text: str) -> str:
    for plain, roff in ("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga"), ("~", r"\(ti"):
        text = text.replace(plain, roff)
    return re.sub(r"^\.", r"\\&.", text, flags=re.M)


def paragraphs(text: str) -> Iterator[str]:
    """What is indented is an example, and keeps its lines."""
    for block in re.findall(r"(?:^  .*\n?)+|(?:^\S.*\n?)+", text, re.M):
        block = escaped(block.rstrip())
        yield f".PP\n.EX\n{block}\n.EE" if block.startswith(" ") else f".PP\n{block}"


def page(name: str, version: str, help_text: str) -> str:
    usage, _, rest = help_text.partition("\n\n")
    rest, _, commands = rest.partition("Commands:\n")
    prose = FLAG.sub("", rest) + COMMAND.sub("", commands)
    summary = " ".join(re.split(r"\.\s", prose)[0].split())
    date = time.strftime("%Y-%m-%d", time.gmtime(EPOCH))
    lines = [f'.TH {escaped(name.upper())} 1 {date} "Kiln {version}"', ".nh", ".ad l", ".SH NAME"]
    lines += [f"{name} \\- {escaped(summary)}", ".SH SYNOPSIS"]
    lines += [escaped(usage.removeprefix("usage: ")), ".SH DESCRIPTION", *paragraphs(prose)]
    flags = [
        f".TP\n\\fB{escaped(f)}\\fR{escaped(v)}\n{escaped(t)}" for f, v, t in FLAG.findall(rest)
    ]
    listed = [
        f".TP\n.BR {escaped('-'.join(['kiln', *words.split()]))} (1)\n{escaped(text)}"
        for words, text in COMMAND.findall(commands)
    ]
    lines += [".SH OPTIONS", *flags] * bool(flags) + [".SH COMMANDS", *listed] * bool(listed)
    lines += [".SH SEE ALSO", *[".BR kiln (1),"] * (name != "kiln"), ".I /usr/share/doc/kiln"]
    return "\n".join(lines) + "\n"


def pages(prefix: Path) -> Iterator[tuple[str, str]]:
    """Each with its name."""
    version = version_of(prefix)
    listed = output_of(prefix / "bin/kiln", "--help").partition("Commands:\n")[2]
    commands = [[program.name] for program in sorted(prefix.glob("bin/*"))]
    commands += [["kiln", *words.split()] for words, _ in COMMAND.findall(listed)]
    for program, *words in commands:
        name = "-".join([program, *words])
        yield name, page(name, version, output_of(prefix / "bin" / program, *words, "--help"))
