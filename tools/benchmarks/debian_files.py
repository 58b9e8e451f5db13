"""Unpacks Debian's packages into the tools directory, once, and installs none of them."""

import shutil
import tempfile
from pathlib import Path
from typing import Callable, Sequence

from harness import run


def made_once(directory: Path, make: Callable[[Path], Path]) -> Path:
    """`make` works in an empty directory, and returns what is to become `directory`. That appears
    whole or not at all."""
    if not directory.exists():
        print(f"Fetching {directory.name} from Debian", flush=True)
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as scratch:
            make(Path(scratch)).rename(directory)
    return directory


def apt_get(scratch: Path, kind: str, arguments: Sequence[str]) -> None:
    """Runs apt-get in `scratch`, with package lists of its own of one kind, deb or deb-src. They
    come from the Debian repositories that the machine uses already. So it needs no root, no deb-src
    line and no `apt-get update`, and it changes nothing on the machine."""
    line = f"{kind} $(REPO_URI) $(RELEASE) main"
    query = ["apt-get", "indextargets", "--no-release-info", "--format", line]
    lines = run([*query, "Identifier: Packages", "Component: main"], {}).splitlines()
    wanted = sorted({text for text in lines if text.split()[2].startswith("bookworm")})
    if not wanted:
        raise SystemExit("bench: the projects come from Debian 12, which apt does not know here")
    state = scratch / "apt"
    (state / "lists/partial").mkdir(parents=True)
    (state / "sources.list").write_text("\n".join(wanted) + "\n")
    command = ["apt-get", "-qq", "-o", f"Dir::Etc::SourceList={state}/sources.list"]
    command += ["-o", "Dir::Etc::SourceParts=-", "-o", f"Dir::State::Lists={state}/lists"]
    command += ["-o", f"Dir::Cache={state}"]
    run([*command, "update"], {})
    run([*command, *arguments], {}, scratch)
    shutil.rmtree(state)


def untar(archive: Path, directory: Path, members: Sequence[str] = ()) -> Path:
    """Without the archive's top directory. `members` are patterns, and by default it takes all."""
    directory.mkdir()
    command: list[str | Path] = ["tar", "-xf", archive, "-C", directory, "--no-same-owner"]
    run([*command, "--strip-components=1", "--wildcards", *members], {})
    return directory


def upstream_source(package: str, scratch: Path) -> Path:
    apt_get(scratch, "deb-src", ["source", "--download-only", package])
    return untar(next(scratch.glob("*.orig.tar.?z")), scratch / "source")


def package_contents(packages: Sequence[str], scratch: Path) -> Path:
    apt_get(scratch, "deb", ["download", *packages])
    for package in scratch.glob("*.deb"):
        run(["dpkg-deb", "--extract", package, scratch / "root"], {})
    return scratch / "root"
