/* Gets a resident blob from kiln-gpu as a descriptor, imports it, and prints its bytes.
 *
 *     cc read_blob.c -I PREFIX/include -L PREFIX/lib -Wl,-rpath,PREFIX/lib -lkiln_gpu -o read_blob
 *     ./read_blob $(kiln gpu put weights.bin) | sha256sum
 *
 * A real job would use the buffer in its graphs, or import the descriptor into Vulkan by itself. */
#include <kiln/gpu.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void must(int result) {
    if (result < 0) {
        fprintf(stderr, "read_blob: %s\n", kiln_gpu_error());
        exit(1);
    }
}

static void print(struct kiln_gpu_view rest) {
    static char bytes[16 << 20];
    while (rest.size > 0) {
        struct kiln_gpu_view part = rest;
        part.size = rest.size < sizeof(bytes) ? rest.size : sizeof(bytes);
        must(kiln_gpu_read(part, bytes, KILN_GPU_FOREVER));
        fwrite(bytes, 1, part.size, stdout);
        rest.offset += part.size;
        rest.size -= part.size;
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: read_blob DIGEST\n", stderr);
        return 2;
    }
    struct kiln_gpu_link *link;
    struct kiln_gpu_handle handle;
    int fd;
    must(kiln_gpu_link_open(NULL, &link));
    must(kiln_gpu_link_receive_blob(link, argv[1], KILN_GPU_SHARING_BEST, &handle, &fd));
    if (handle.size > 0) {
        struct kiln_gpu *gpu;
        struct kiln_gpu_buffer *buffer;
        must(kiln_gpu_open(&(struct kiln_gpu_options){.device = handle.device_uuid}, &gpu));
        must(kiln_gpu_buffer_import(gpu, &handle, fd, NULL, &buffer));
        close(fd);
        print(kiln_gpu_view_of(buffer));
        kiln_gpu_buffer_release(buffer);
        kiln_gpu_close(gpu);
    }
    kiln_gpu_link_release(link);
    return fflush(stdout) != 0 || ferror(stdout);
}
