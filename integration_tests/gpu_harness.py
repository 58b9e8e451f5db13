"""What the tests of kiln-gpu share: the service under the validation layers, and its clients."""

import ctypes
import hashlib
import json
import mmap
import random
import socket
import struct

import grpc
from harness import RUNFILES, TIMEOUT, Stub, wait_for

MIB = 1 << 20
CHECK = RUNFILES / "services/gpu/check/kiln-gpu-check"
PROTO = "protos/kiln/gpu/v1/gpu.binpb"
VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_LAYER_ENABLES": "VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
    "VK_LAYER_DISABLES": "VK_VALIDATION_FEATURE_DISABLE_SHADER_VALIDATION_CACHE_EXT",
}
# The tests run on lavapipe, also where the machine has a real GPU.
LAVAPIPE = {"KILN_GPU_DEVICE": "llvmpipe"}
NO_DRIVER = {"VK_ICD_FILENAMES": "/nonexistent.json"}
# The features of services/gpu/layer/control.h.
PLAIN, DISCRETE, NO_FDS = 0, 7, 10
EVERY_FAMILY = 0xFFFF


class Control(ctypes.Structure):
    names = "features held_families loss_count refuses_devices failing_submit max_allocation_count"
    _fields_ = [(name, ctypes.c_uint32) for name in names.split()]


def noise(size, seed=1):
    return random.Random(seed).randbytes(size)


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def view(buffer, offset=0, size=0):
    return {"buffer_id": buffer, "offset_bytes": offset, "size_bytes": size}


def as_view(given):
    return given if isinstance(given, dict) else view(given)


def node(kind, source, target, **more):
    return {kind: {"source": as_view(source), "target": as_view(target)}, **more}


def fill(target, pattern, **more):
    return {"fill": {"target": as_view(target), "pattern": pattern}, **more}


def compile_shader(w, source=None, flags="--target-env vulkan1.2"):
    path = w.write("s.comp", source) if source else RUNFILES / "services/gpu/check/mix.comp"
    w.must(f"glslangValidator {flags} {path} -o s.spv")
    return (w / "s.spv").read_bytes()


class Gpu:
    """The workspace's own kiln-gpu. `settings` are its --gpu-* flags."""

    def __init__(self, w, layer=None, validates=True, **settings):
        self.w = w
        self.cleanups = []
        w.env |= LAVAPIPE
        w.env |= {f"KILN_GPU_{name.upper()}": str(value) for name, value in settings.items()}
        w.env |= {"MESA_SHADER_CACHE_DISABLE": "true"}
        env = dict(VALIDATION) if validates else {}
        if layer is not None:
            self.add_layer(env, layer)
        self.env = env
        self.start()

    def add_layer(self, env, features):
        directory = self.w.root / "layer"
        self.w.must([CHECK, "layer", directory])
        with open(directory / "control", "r+b") as file:
            self.control = Control.from_buffer(mmap.mmap(file.fileno(), 0))
        self.control.features = features
        self.cleanups.append(lambda: setattr(self.control, "held_families", 0))
        env["KILN_TEST_LAYER_CONTROL"] = str(directory / "control")
        env["XDG_DATA_DIRS"] = f"/usr/share:{directory}"
        env[
            "VK_INSTANCE_LAYERS"
        ] = f"{env.get('VK_INSTANCE_LAYERS', '')}:VK_LAYER_KILN_test".lstrip(":")

    def start(self):
        self.w.must("kiln gpu stats", env=self.env)
        self.address = f"unix:{self.w.kiln_dir}/run/gpu.sock"
        channel = grpc.insecure_channel(self.address, [("grpc.use_local_subchannel_pool", 1)])
        self.cleanups.append(channel.close)
        self.stub = Stub(channel, PROTO)

    def close(self):
        for cleanup in reversed(self.cleanups):
            cleanup()
        self.w.kiln("down")
        assert "Vulkan: " not in self.w.log("gpu")

    def request(self, method, **fields):
        return getattr(self.stub, f"{method}Request")(**fields)

    def call(self, method, **fields):
        return getattr(self.stub, method)(self.request(method, **fields), timeout=TIMEOUT)

    def send(self, method, data, piece=MIB, **first):
        pieces = [{"data": data[at : at + piece]} for at in range(0, len(data), piece)] or [{}]
        requests = [self.request(method, **each) for each in [first | pieces[0], *pieces[1:]]]
        return getattr(self.stub, method)(iter(requests), timeout=TIMEOUT)

    def json(self, command):
        return json.loads(self.w.must(f"kiln gpu {command} --json").stdout)

    def stats(self):
        return self.call("GetStats")

    def wait_for(self, **values):
        def holds():
            stats = self.stats()
            return all(getattr(stats, name) == value for name, value in values.items())

        wait_for(holds, f"the statistics to have {values}")

    def put(self, data, pins=False):
        return self.send(
            "PutBlob", data, digest=f"{sha256(data)}/{len(data)}", pins=pins
        ).blob.digest

    def resident(self):
        return [blob.digest for blob in self.call("ListBlobs").blobs]

    def session(self, **fields):
        return Session(self, **fields)

    def spawn(self, command, **options):
        process = self.w.start(command, **options)
        self.cleanups += [process.wait, process.kill]
        return process

    def link(self):
        link = Link(self.w)
        self.cleanups.append(link.socket.close)
        return link

    def build_example(self):
        prefix = self.w.bin.parent
        source = RUNFILES / "services/gpu/example/read_blob.c"
        flags = f"-I {RUNFILES}/services/gpu/include -L {prefix}/lib -Wl,-rpath,{prefix}/lib"
        self.w.must(f"cc -Wall -Werror -pedantic {source} {flags} -lkiln_gpu -o read_blob")


class Session:
    def __init__(self, g, **fields):
        self.g = g
        self.stream = g.call("OpenSession", **fields)
        self.first = next(self.stream)
        self.name = self.first.session

    def close(self):
        self.stream.cancel()

    def call(self, method, **fields):
        return self.g.call(method, session=self.name, **fields)

    def buffer(self, size, memory="DEVICE", **fields):
        fields |= {"size_bytes": size, "memory": f"MEMORY_{memory}"}
        return self.call("CreateBuffer", **fields).buffer_id

    def buffer_of(self, data, memory="DEVICE"):
        buffer = self.buffer(len(data), memory)
        assert self.upload(buffer, data) == len(data)
        return buffer

    def upload(self, target, data, **fields):
        fields |= {"session": self.name, "target": as_view(target)}
        return self.g.send("Upload", data, **fields).size_bytes

    def download(self, source, **fields):
        return b"".join(p.data for p in self.call("Download", source=as_view(source), **fields))

    def graph(self, *nodes, **fields):
        return self.call("PrepareGraph", nodes=nodes, **fields).graph_id

    def submit(self, graph):
        response = self.call("Submit", graph_id=graph)
        return None if response.is_busy else response.completion_id

    def state(self, completion, timeout_ms=TIMEOUT * 1000):
        response = self.call("Wait", completion_id=completion, timeout_ms=timeout_ms)
        names = response.DESCRIPTOR.fields_by_name["state"].enum_type.values_by_number
        return names[response.state].name.removeprefix("STATE_"), response.error

    def run(self, *nodes, **fields):
        assert self.state(self.submit(self.graph(*nodes, **fields))) == ("SUCCEEDED", "")


class Link:
    """The socket for descriptors, as docs/gpu.md lays it out."""

    LAYOUT = struct.Struct("<4siQIIQQ40s40s40s352s")
    FIELDS = "magic code buffer_id sharing type size allocation device driver owner text".split()
    EMPTY = dict(zip(FIELDS, LAYOUT.unpack(bytes(LAYOUT.size)))) | {"magic": b"KGF1"}

    def __init__(self, w):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(TIMEOUT)
        self.socket.connect(f"{w.kiln_dir}/run/gpu.fd.sock")

    def ask(self, code, fds=(), **fields):
        fields = {k: v.encode() if isinstance(v, str) else v for k, v in fields.items()}
        message = self.LAYOUT.pack(*(self.EMPTY | {"code": code} | fields).values())
        socket.send_fds(self.socket, [message], fds)
        data, received, _, _ = socket.recv_fds(self.socket, self.LAYOUT.size, 1)
        reply = dict(zip(self.FIELDS, self.LAYOUT.unpack(data)))
        return reply | {"text": reply["text"].rstrip(b"\0").decode(), "fds": received}
