"""Makes the Debian package from installed programs. usage: deb.py PREFIX DIR"""

import email.utils
import gzip
import hashlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Iterator

import manual
from release import EPOCH, FILES, SOURCES, SUMMARY, notices, output_of, version_of

MAINTAINER = "{} <{}>".format(
    os.environ.get("DEBFULLNAME", "Kiln"), os.environ.get("DEBEMAIL", "kiln@kiln.invalid")
)
CONTROL = """\
Package: kiln
Version: {version}
Architecture: {architecture}
Maintainer: {maintainer}
Installed-Size: {kibibytes}
Depends: adduser, libunwind8, {libraries}
Recommends: ca-certificates, libvulkan1
Suggests: bash-completion, linux-perf, vulkan-icd
Section: devel
Priority: optional
Description: {summary}
 Kiln caches the work of gcc, clang, rustc, linkers and archivers, on one
 machine or for a farm, and reports why a build was slow. It also records
 traces and allocation profiles, shares a GPU among jobs, and has a web UI.
"""


def packed(text: str) -> bytes:
    return gzip.compress(text.encode(), mtime=0)


def contents(prefix: Path) -> Iterator[tuple[str, bytes]]:
    for top, source, pattern in (
        ("usr", prefix, "*/**/*"),
        ("usr/share/kiln", SOURCES, "protos/**/*.proto"),
        ("usr/share/doc/kiln", SOURCES, "*.md"),
        ("usr/share/doc/kiln", SOURCES, "docs/**/*"),
        ("etc/kiln", FILES / "etc", "*.env"),
        ("lib/systemd/system", FILES, "*.service"),
        ("DEBIAN", FILES, "p*"),
        ("DEBIAN", FILES, "triggers"),
    ):
        for path in filter(Path.is_file, source.glob(pattern)):
            yield f"{top}/{path.relative_to(source)}", path.read_bytes()
    yield "usr/share/bash-completion/completions/kiln", (FILES / "completion.sh").read_bytes()
    yield "usr/share/lintian/overrides/kiln", (FILES / "lintian-overrides").read_bytes()
    yield from notices().items()
    for name, text in manual.pages(prefix):
        yield f"usr/share/man/man1/{name}.1.gz", packed(text)
    entry = f"kiln ({version_of(prefix)}) stable; urgency=medium\n\n  * See the git history.\n"
    date = email.utils.formatdate(EPOCH).replace("-0000", "+0000")
    yield "usr/share/doc/kiln/changelog.gz", packed(f"{entry}\n -- {MAINTAINER}  {date}\n")


def needed_libraries(scratch: Path, binaries: list[Path]) -> str:
    (scratch / "debian").mkdir()
    (scratch / "debian/control").write_text("Source: kiln\n")
    dynamic = sorted(path for path in binaries if path.name != "kiln-cc")
    found = output_of("dpkg-shlibdeps", "-O", "--warnings=0", *dynamic, cwd=scratch)
    return found.strip().partition("=")[2]


def stage(prefix: Path, root: Path) -> None:
    files = dict(sorted(contents(prefix)))
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
        is_program = name.startswith(("usr/bin/", "DEBIAN/p"))
        (root / name).chmod(0o755 if is_program else 0o600 if name.startswith("etc/") else 0o644)
    for program in root.glob("usr/bin/kiln-*"):
        if program.name != "kiln-cc":
            (root / "usr/share/bash-completion/completions" / program.name).symlink_to("kiln")
    binaries = [*root.glob("usr/bin/*"), *root.glob("usr/lib/*.so")]
    output_of("strip", "--strip-unneeded", "--remove-section=.comment", *binaries)
    sizes = {name: (root / name).stat().st_size for name in files}
    (root / "DEBIAN/control").write_text(
        CONTROL.format(
            version=version_of(prefix),
            architecture=output_of("dpkg", "--print-architecture").strip(),
            maintainer=MAINTAINER,
            kibibytes=sum(size // 1024 + 1 for size in sizes.values()),
            libraries=needed_libraries(root.parent, binaries),
            summary=SUMMARY,
        )
    )
    settings = [name for name in files if name.startswith("etc/")]
    (root / "DEBIAN/conffiles").write_text("".join(f"/{name}\n" for name in settings))
    summed = [name for name in files if not name.startswith(("etc/", "DEBIAN/"))]
    (root / "DEBIAN/md5sums").write_text(
        "".join(f"{hashlib.md5((root / n).read_bytes()).hexdigest()}  {n}\n" for n in summed)
    )
    for path in root, *root.rglob("*"):
        os.utime(path, (EPOCH, EPOCH), follow_symlinks=False)


def main(prefix: Path, out: Path) -> None:
    os.umask(0o022)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "root")
        stage(prefix, root)
        print(output_of("dpkg-deb", "--root-owner-group", "--build", root, out), end="")


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
