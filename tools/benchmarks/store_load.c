/* usage: store-load ADDRESS large MEBIBYTES        prints the seconds to hash, write and read a
 * blob store-load ADDRESS small CONNECTIONS CALLS SECONDS                prints the reads a second
 */
#include "tools/benchmarks/store_load.h"

#include <stdio.h>
#include <sys/random.h>

#include "google/bytestream/bytestream.rpc.h"
#include "libs/base/clock.h"
#include "libs/base/sha256.h"

enum {
    MEBIBYTE = 1 << 20,
    PIECE_BYTES = 256 * 1024,
    SMALL_COUNT = 1024,
    SMALL_BYTES = 1024,
};

static char noise[MEBIBYTE];

_Noreturn void fail(const char *why) {
    fprintf(stderr, "store-load: %s\n", why);
    exit(EXIT_FAILURE);
}

static struct span piece_at(uint64_t offset) {
    return (struct span){noise + offset % MEBIBYTE, PIECE_BYTES};
}

static int write_large(struct rpc_client *client, const struct blob_id *id, struct error *err) {
    char name[128];
    snprintf(name, sizeof(name), "uploads/load/blobs/%s", blob_name_of(id).text);
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    int r = google_bytestream_byte_stream_write_start(client, &stream, err);
    Google__Bytestream__WriteRequest request = GOOGLE__BYTESTREAM__WRITE_REQUEST__INIT;
    request.resource_name = name;
    for (; r >= 0 && !request.finish_write; request.write_offset += PIECE_BYTES) {
        request.data = field_of_span(piece_at((uint64_t)request.write_offset));
        request.finish_write = (uint64_t)request.write_offset + PIECE_BYTES == id->size;
        r = google_bytestream_byte_stream_write_write(stream, &request, err);
    }
    const Google__Bytestream__WriteResponse *response;
    if (!stream || (r = google_bytestream_byte_stream_write_read(stream, &response, err)) <= 0)
        return r ?: -EIO;
    return response->committed_size == (int64_t)id->size ? 0 : -EBADMSG;
}

static int compare_piece(void *context, struct span piece) {
    uint64_t *offset = context;
    size_t start = *offset % MEBIBYTE;
    *offset += piece.size;
    bool is_right =
        piece.size <= MEBIBYTE - start && memcmp(piece.data, noise + start, piece.size) == 0;
    return is_right ? 0 : -EBADMSG;
}

static int read_large(struct rpc_client *client, const struct blob_id *id, struct error *err) {
    char name[128];
    snprintf(name, sizeof(name), "blobs/%s", blob_name_of(id).text);
    AUTO(rpc_stream) struct rpc_stream *stream = NULL;
    Google__Bytestream__ReadRequest request = GOOGLE__BYTESTREAM__READ_REQUEST__INIT;
    request.resource_name = name;
    int r = google_bytestream_byte_stream_read_start(client, &stream, err)
                ?: google_bytestream_byte_stream_read_write(stream, &request, err);
    const Google__Bytestream__ReadResponse *response;
    uint64_t size = 0;
    const struct rpc_bulk *data = r < 0 ? NULL : rpc_stream_set_bulk(stream, BYTESTREAM_DATA_FIELD);
    while (r >= 0 && (r = google_bytestream_byte_stream_read_read(stream, &response, err)) > 0)
        r = rpc_bulk_pour(data, compare_piece, &size);
    return r < 0 ? r : size == id->size ? 0 : -EBADMSG;
}

static double lap_seconds(int64_t *mark) {
    return (double)clock_lap_ns(mark) / NS_PER_SECOND;
}

static int time_large(struct rpc_client *client, uint64_t size, struct error *err) {
    int64_t mark = clock_monotonic_ns();
    struct sha256 hash;
    sha256_start(&hash);
    for (uint64_t offset = 0; offset < size; offset += PIECE_BYTES)
        sha256_add(&hash, piece_at(offset));
    struct blob_id id = {sha256_finish(&hash), size};
    double hash_seconds = lap_seconds(&mark);
    int r = write_large(client, &id, err);
    double write_seconds = lap_seconds(&mark);
    if (r >= 0 && (r = read_large(client, &id, err)) >= 0)
        printf("%f %f %f\n", hash_seconds, write_seconds, lap_seconds(&mark));
    return r;
}

static int time_small(struct rpc_client *client, char **argv, struct error *err) {
    static struct reapi_blob blobs[SMALL_COUNT];
    for (size_t i = 0; i < SMALL_COUNT; i++) {
        struct span bytes = {noise + i * SMALL_BYTES, SMALL_BYTES};
        blobs[i] = (struct reapi_blob){blob_id_of(bytes), true, .bytes = bytes};
    }
    struct reapi reapi = {*client, .instance = ""};
    int r = reapi_ask_abilities(&reapi, err) ?: reapi_upload(&reapi, blobs, SMALL_COUNT, err);
    if (r >= 0)
        printf("%f\n", read_small_blobs(argv[1], blobs, SMALL_COUNT, strtoul(argv[3], NULL, 10),
                                        strtoul(argv[4], NULL, 10),
                                        strtol(argv[5], NULL, 10) * NS_PER_SECOND));
    return r;
}

int main(int argc, char **argv) {
    bool is_large = argc == 4 && strcmp(argv[2], "large") == 0;
    if (!is_large && (argc != 6 || strcmp(argv[2], "small") != 0))
        fail("see the usage in store_load.c");
    if (getrandom(noise, sizeof(noise), 0) != sizeof(noise))
        fail("no random bytes");
    struct error err = {0};
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = rpc_client_new(argv[1], &(struct rpc_client_options){.timeout_ms = RPC_NO_TIMEOUT},
                           &client, &err);
    if (r >= 0)
        r = is_large ? time_large(client, strtoull(argv[3], NULL, 10) * MEBIBYTE, &err)
                     : time_small(client, argv, &err);
    if (r < 0)
        fail(error_text(&err, r));
    return EXIT_SUCCESS;
}
