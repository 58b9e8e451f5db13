"""A cache that is not kiln-store: no zstd, small batches, and no check of digests or of results."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
from store_harness import Client, digest

BATCH_BYTES = 20_000
REAPI = "build.bazel.remote.execution.v2"


class ForeignCache:
    def __init__(self):
        self.blobs, self.results = {}, {}
        self.is_broken_for_writes = False
        self.look_up_seconds = 0
        self.keeps_metadata = True
        self.lets_streams_go = threading.Event()
        self.lets_streams_go.set()
        self.calls = []
        self.server = grpc.server(ThreadPoolExecutor(8))
        port = self.server.add_insecure_port("127.0.0.1:0")
        self.url = f"grpc://127.0.0.1:{port}/team/one"
        self.client = Client(grpc.insecure_channel(f"127.0.0.1:{port}"))
        self.re, self.bs = self.client.re, self.client.bs
        self.add(f"{REAPI}.Capabilities", "GetCapabilities")
        self.add(f"{REAPI}.ActionCache", "GetActionResult", "UpdateActionResult")
        self.add(
            f"{REAPI}.ContentAddressableStorage",
            "FindMissingBlobs",
            "BatchUpdateBlobs",
            "BatchReadBlobs",
        )
        self.add("google.bytestream.ByteStream", "Read", "Write")
        self.server.start()

    def add(self, service, *methods):
        def handler(method):
            kind = {"Read": "unary_stream", "Write": "stream_unary"}.get(method, "unary_unary")
            request = getattr(self.bs if "stream" in kind else self.re, f"{method}Request")
            make = getattr(grpc, f"{kind}_rpc_method_handler")

            def serve(request, context):
                self.calls.append((method, request))
                return getattr(self, method)(request, context)

            return make(serve, request.FromString, lambda m: m.SerializeToString())

        handlers = {method: handler(method) for method in methods}
        self.server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service, handlers)]
        )

    def close(self):
        self.lets_streams_go.set()
        self.client.channel.close()
        self.server.stop(0).wait()

    def GetCapabilities(self, request, context):
        assert request.instance_name == "team/one"
        cache = {"digest_functions": [2, 1], "max_batch_total_size_bytes": BATCH_BYTES}
        cache["action_cache_update_capabilities"] = {"update_enabled": True}
        return self.re.ServerCapabilities(cache_capabilities=cache)

    def GetActionResult(self, request, context):
        time.sleep(self.look_up_seconds)
        found = self.results.get(request.action_digest.hash)
        return found or context.abort(grpc.StatusCode.NOT_FOUND, "")

    def UpdateActionResult(self, request, context):
        action = self.re.Action.FromString(self.blobs[request.action_digest.hash])
        assert self.re.Command.FromString(self.blobs[action.command_digest.hash]).arguments
        if not self.keeps_metadata:
            request.action_result.ClearField("execution_metadata")
        self.results[request.action_digest.hash] = request.action_result
        return request.action_result

    def FindMissingBlobs(self, request, context):
        missing = [item for item in request.blob_digests if item.hash not in self.blobs]
        return self.re.FindMissingBlobsResponse(missing_blob_digests=missing)

    def BatchUpdateBlobs(self, request, context):
        if self.is_broken_for_writes:
            context.abort(grpc.StatusCode.INTERNAL, "the disk is read-only")
        assert sum(len(item.data) for item in request.requests) <= BATCH_BYTES
        assert not any(item.compressor for item in request.requests)
        self.blobs |= {item.digest.hash: item.data for item in request.requests}
        return self.re.BatchUpdateBlobsResponse(
            responses=[{"digest": item.digest} for item in request.requests]
        )

    def BatchReadBlobs(self, request, context):
        assert sum(item.size_bytes for item in request.digests) <= BATCH_BYTES
        answers = [
            {"digest": item, "data": self.blobs[item.hash]}
            if item.hash in self.blobs
            else {"digest": item, "status": {"code": 5}}
            for item in reversed(request.digests)
        ]
        return self.re.BatchReadBlobsResponse(responses=answers)

    def Read(self, request, context):
        assert request.resource_name.startswith("team/one/blobs/")
        self.lets_streams_go.wait()
        found = self.blobs.get(request.resource_name.split("/")[-2])
        yield self.bs.ReadResponse(data=found or context.abort(grpc.StatusCode.NOT_FOUND, ""))

    def Write(self, requests, context):
        requests = list(requests)
        instance, blob = requests[0].resource_name.split("/blobs/")
        assert instance.startswith("team/one/uploads/") and requests[-1].finish_write
        data = self.blobs[blob.split("/")[0]] = b"".join(request.data for request in requests)
        return self.bs.WriteResponse(committed_size=len(data))

    def manifests(self):
        """The results that list a command's entries."""
        return [r for r in self.results.values() if any(len(f.path) == 64 for f in r.output_files)]

    def lists(self):
        """Of what builds have used."""
        return [r for r in self.results.values() if r.output_files[0].path == "used-000"]

    def take_calls(self, method):
        calls = [request for name, request in self.calls if name == method]
        self.calls = [call for call in self.calls if call[0] != method]
        return calls

    def rewrite_entry(self, change):
        """Replaces the only entry with what `change` makes of its bytes."""
        ((file,),) = (result.output_files for result in self.manifests())
        data = change(self.blobs[file.digest.hash])
        file.digest.CopyFrom(self.re.Digest(**digest(data)))
        self.blobs[file.digest.hash] = data
