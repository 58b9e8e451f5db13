"""Makes the OCI images from installed programs. usage: images.py PREFIX DIR

An image has its programs, the libraries that they load, and no shell. For each of Debian's packages
that it takes a file from, it has the licence, and the record that security scanners read.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from oci import USER, Files, Layer, write_image
from release import SERVICES, SUMMARY, notices, output_of, version_of

LIBRARIES = Path("/lib/x86_64-linux-gnu")
# The loader, and what NVIDIA's driver expects of an image when the container runtime adds it.
FOR_VULKAN = ["libvulkan.so.1", "libEGL.so.1", "libXext.so.6"]
# kiln-gpu loads it for a store that is a bucket.
FOR_BUCKETS = ["libcurl.so.4"]
CLIENT = "opt/kiln"
CLIENT_PROGRAMS = ["kiln", "kiln-cc", "kiln-cache", "kiln-trace", "kiln-heap"]


def libraries_of(*binaries: Path) -> set[Path]:
    return set(map(Path, re.findall(r"(/\S+) \(0x", output_of("ldd", *binaries))))


def owners_of(paths: set[Path]) -> set[str]:
    """dpkg knows a file either below /usr or not. A pattern would find both, but slowly."""
    real = {str(path.resolve()).removeprefix("/usr") for path in paths}
    command = ["dpkg-query", "--search", *real, *(f"/usr{path}" for path in real)]
    found = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    rows = re.findall(r"^([^:\s]+):\S* (?:/usr)?(/.*)", found, re.M)
    if unowned := real - {path for _, path in rows}:
        sys.exit(f"no package has {', '.join(sorted(unowned))}")
    return {name for name, _ in rows}


def credits_of(paths: set[Path]) -> Files:
    files = {}
    names = sorted(owners_of(paths))
    # Each call reads all of dpkg's database. An empty line parts the records.
    records = output_of("dpkg-query", "-s", *names).rstrip("\n").split("\n\n") if names else []
    for name, record in zip(names, records, strict=True):
        files[f"var/lib/dpkg/status.d/{name}"] = f"{record}\n".encode()
        licence = f"usr/share/doc/{name}/copyright"
        files[licence] = Path("/", licence).read_bytes()
    return files


def in_place(paths: set[Path]) -> Files:
    return {str(path)[1:]: path.read_bytes() for path in paths} | credits_of(paths)


def system_files() -> Files:
    # Not this machine's bundle, which may have authorities of its own.
    authorities = sorted(Path("/usr/share/ca-certificates/mozilla").glob("*.crt"))
    return (
        {
            "etc/passwd": f"kiln:x:{USER}:{USER}::/var/lib/kiln:/nonexistent\n".encode(),
            "etc/group": f"kiln:x:{USER}:\n".encode(),
            "etc/nsswitch.conf": b"hosts: files dns\n",
            "etc/os-release": Path("/etc/os-release").read_bytes(),
            "etc/ssl/certs/ca-certificates.crt": b"\n".join(map(Path.read_bytes, authorities)),
        }
        | notices()
        | credits_of({authorities[0]})
    )


def relinked(binary: Path, directory: str, has_loader: bool = True) -> bytes:
    """A copy that takes its libraries from one directory of the client's."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copyfile(binary, Path(scratch, "copy"))
        output_of("patchelf", "--force-rpath", "--set-rpath", f"/{CLIENT}/{directory}", copy)
        if has_loader:
            loader = f"/{CLIENT}/{directory}/ld-linux-x86-64.so.2"
            output_of("patchelf", "--set-interpreter", loader, copy)
        return copy.read_bytes()


def client_files(prefix: Path) -> Files:
    """They bring their own C library, so that they run in a job's image of any distribution."""
    programs = {f"bin/{name}": prefix / "bin" / name for name in CLIENT_PROGRAMS}
    files = {"bin/kiln-cc": programs.pop("bin/kiln-cc").read_bytes()}
    # To copy them, and for the nodes' agents to open their directories.
    utilities = {Path("/bin/cp"), Path("/bin/chmod")}
    programs |= {f"libexec/{path.name}": path for path in utilities}
    libraries = libraries_of(*programs.values())
    files |= {name: relinked(path, "lib/own") for name, path in programs.items()}
    files |= {f"lib/own/{path.name}": path.read_bytes() for path in libraries}
    # The profiler runs inside the job's programs, so it shares their C library.
    unwinder = {LIBRARIES / "libunwind-x86_64.so.8"}
    unwinder |= {p for p in libraries_of(*unwinder) if not p.name.startswith(("libc.", "ld-"))}
    files |= {f"lib/heap/{path.name}": path.read_bytes() for path in unwinder}
    files["lib/libkiln_heap.so"] = relinked(prefix / "lib/libkiln_heap.so", "lib/heap", False)
    credits = credits_of(libraries | unwinder | utilities)
    return {f"{CLIENT}/{name}": content for name, content in files.items()} | credits


def write(out: Path, name: str, version: str, layers: list[Layer], command: list[str]) -> None:
    labels = {"title": name, "version": version, "description": f"Kiln: {SUMMARY}"}
    config = {
        "User": f"{USER}:{USER}",
        "Env": ["KILN_DIR=/var/lib/kiln"],
        "Entrypoint": command,
        "WorkingDir": "/",
        "Volumes": {"/target" if name == "kiln-client" else "/var/lib/kiln": {}},
        "Labels": {f"org.opencontainers.image.{key}": value for key, value in labels.items()},
    }
    path = out / f"{name}.tar"
    digest = write_image(path, version, layers, config)
    print(f"{path}  {path.stat().st_size / 1e6:.0f} MB  {digest}")


def main(prefix: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    version = version_of(prefix)
    needs = {service: libraries_of(prefix / f"bin/kiln-{service}") for service in SERVICES}
    loaded = {LIBRARIES / name for name in FOR_VULKAN + FOR_BUCKETS}
    needs["gpu"] |= loaded | libraries_of(*loaded)
    common = set.intersection(*needs.values())
    base = Layer(system_files() | in_place(common), "var/lib/kiln")
    for service, libraries in needs.items():
        name = f"kiln-{service}"
        own = in_place(libraries - common) | {
            f"usr/bin/{name}": (prefix / "bin" / name).read_bytes()
        }
        write(out, name, version, [base, Layer(own)], [f"/usr/bin/{name}"])
    copy = [f"/{CLIENT}/libexec/cp", "-R", f"/{CLIENT}/bin", f"/{CLIENT}/lib", "/target/"]
    write(
        out, "kiln-client", version, [Layer(system_files() | client_files(prefix), "target")], copy
    )


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
