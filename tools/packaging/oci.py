"""Writes an image as an archive of the OCI layout. The same files always give the same bytes.

It is written here, and not by a container engine, so that a release needs neither root nor an
engine, and every byte is under our control.
"""

import gzip
import hashlib
import io
import json
import tarfile
import time
from pathlib import Path, PurePath
from typing import Any

from release import EPOCH

USER = 65532
TYPE = "application/vnd.oci.image"
# By path, with no leading slash.
Files = dict[str, bytes]


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def tar_of(files: Files, volume: str = "") -> bytes:
    """All is readable by anybody, and root's but for the volume. What is ELF is executable."""
    names = [*files, *[f"{volume}/-"] * bool(volume)]
    directories = {str(parent) for name in names for parent in PurePath(name).parents} - {"."}
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name in sorted(directories | set(files)):
            content = files.get(name, b"")
            entry = tarfile.TarInfo(name)
            entry.mtime, entry.size = EPOCH, len(content)
            entry.uid = entry.gid = USER if name == volume else 0
            entry.type = tarfile.DIRTYPE if name in directories else tarfile.REGTYPE
            entry.mode = 0o755 if name in directories or content.startswith(b"\x7fELF") else 0o644
            archive.addfile(entry, io.BytesIO(content))
    return out.getvalue()


class Layer:
    def __init__(self, files: Files, volume: str = "") -> None:
        plain = tar_of(files, volume)
        self.id = digest_of(plain)
        self.packed = gzip.compress(plain, compresslevel=4, mtime=0)


def write_image(path: Path, tag: str, layers: list[Layer], config: dict[str, Any]) -> str:
    """Returns its digest."""
    files = {"oci-layout": b'{"imageLayoutVersion":"1.0.0"}'}

    def add(kind: str, content: bytes) -> dict[str, Any]:
        digest = digest_of(content)
        files[f"blobs/{digest.replace(':', '/')}"] = content
        return {"mediaType": f"{TYPE}.{kind}", "digest": digest, "size": len(content)}

    image = {
        "created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(EPOCH)),
        "architecture": "amd64",
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [layer.id for layer in layers]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{TYPE}.manifest.v1+json",
        "config": add("config.v1+json", json.dumps(image).encode()),
        "layers": [add("layer.v1.tar+gzip", layer.packed) for layer in layers],
    }
    entry = add("manifest.v1+json", json.dumps(manifest).encode())
    entry["annotations"] = {"org.opencontainers.image.ref.name": tag}
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode()
    path.write_bytes(tar_of(files))
    return str(entry["digest"])
