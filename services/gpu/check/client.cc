#include "services/gpu/check/client.hh"

#include "services/gpu/check/rig.hh"

extern "C" {
#include "libs/base/sha256.h"
#include "services/gpu/bench/bench.h"
}

int client_main(const char *directory, const char *digest) {
    Link link;
    kiln_gpu_handle handle;
    int fd;
    must(kiln_gpu_link_open(directory, link.out()));
    must(kiln_gpu_link_receive_blob(link, digest, KILN_GPU_SHARING_BEST, &handle, &fd));
    kiln_gpu_options options = {handle.device_uuid};
    Gpu gpu;
    Buffer buffer;
    must(kiln_gpu_open(&options, gpu.out()));
    must(kiln_gpu_buffer_import(gpu, &handle, fd, nullptr, buffer.out()));
    Bytes bytes(handle.size);
    must(kiln_gpu_read(kiln_gpu_view_of(buffer), bytes.data(), KILN_GPU_FOREVER));
    struct digest found = sha256_of({bytes.data(), bytes.size()});
    must(kiln_gpu_write(kiln_gpu_view_of(buffer), Bytes(handle.size).data(), KILN_GPU_FOREVER));
    puts(digest_to_hex(&found).text);
    fflush(stdout);
    return getchar() != EOF;
}
