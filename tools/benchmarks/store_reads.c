/* Many small reads at once, from one thread: so on gRPC's own API, not the blocking client. */
#include <grpc/byte_buffer_reader.h>
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <grpc/support/time.h>
#include <stdio.h>

#include "google/bytestream/bytestream.rpc.h"
#include "libs/base/clock.h"
#include "tools/benchmarks/store_load.h"

struct reading {
    grpc_channel *channel;
    const struct reapi_blob *blob;
    grpc_call *call;
    grpc_byte_buffer *request;
    grpc_byte_buffer *response;
    grpc_metadata_array headers;
    grpc_metadata_array trailers;
    grpc_status_code status;
    grpc_slice details;
};

static grpc_channel *connect_to(const char *address) {
    grpc_arg arguments[] = {
        {GRPC_ARG_INTEGER, GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, {.integer = 1}},
        {GRPC_ARG_INTEGER, GRPC_ARG_ENABLE_RETRIES, {.integer = 0}},
    };
    grpc_channel_credentials *credentials = grpc_insecure_credentials_create();
    grpc_channel *channel = grpc_channel_create(
        address, credentials, &(grpc_channel_args){ARRAY_SIZE(arguments), arguments});
    grpc_channel_credentials_release(credentials);
    return channel;
}

static void begin(struct reading *reading, const struct reapi_blob *blob,
                  grpc_completion_queue *queue) {
    char name[128];
    snprintf(name, sizeof(name), "blobs/%s", blob_name_of(&blob->id).text);
    Google__Bytestream__ReadRequest request = GOOGLE__BYTESTREAM__READ_REQUEST__INIT;
    request.resource_name = name;
    grpc_slice packed = grpc_slice_malloc(protobuf_c_message_get_packed_size(&request.base));
    protobuf_c_message_pack(&request.base, GRPC_SLICE_START_PTR(packed));
    *reading = (struct reading){reading->channel, blob,
                                .request = grpc_raw_byte_buffer_create(&packed, 1)};
    grpc_slice_unref(packed);
    reading->call = grpc_channel_create_call(
        reading->channel, NULL, GRPC_PROPAGATE_DEFAULTS, queue,
        grpc_slice_from_static_string("/google.bytestream.ByteStream/Read"), NULL,
        gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL);
    grpc_op ops[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA},
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message = {reading->request}},
        {.op = GRPC_OP_SEND_CLOSE_FROM_CLIENT},
        {.op = GRPC_OP_RECV_INITIAL_METADATA, .data.recv_initial_metadata = {&reading->headers}},
        {.op = GRPC_OP_RECV_MESSAGE, .data.recv_message = {&reading->response}},
        {.op = GRPC_OP_RECV_STATUS_ON_CLIENT,
         .data.recv_status_on_client = {&reading->trailers, &reading->status, &reading->details,
                                        NULL}},
    };
    if (grpc_call_start_batch(reading->call, ops, ARRAY_SIZE(ops), reading, NULL) != GRPC_CALL_OK)
        fail("a call did not start");
}

static void finish(struct reading *reading) {
    grpc_byte_buffer_reader reader;
    if (reading->status != GRPC_STATUS_OK || !reading->response ||
        !grpc_byte_buffer_reader_init(&reader, reading->response))
        fail(grpc_slice_to_c_string(reading->details));
    grpc_slice packed = grpc_byte_buffer_reader_readall(&reader);
    AUTO(rpc_message)
    Google__Bytestream__ReadResponse *response = google__bytestream__read_response__unpack(
        NULL, GRPC_SLICE_LENGTH(packed), GRPC_SLICE_START_PTR(packed));
    if (!response || !span_equal(span_of_field(response->data), reading->blob->bytes))
        fail("a read brought the wrong bytes");
    grpc_slice_unref(packed);
    grpc_byte_buffer_reader_destroy(&reader);
    grpc_byte_buffer_destroy(reading->request);
    grpc_byte_buffer_destroy(reading->response);
    grpc_metadata_array_destroy(&reading->headers);
    grpc_metadata_array_destroy(&reading->trailers);
    grpc_slice_unref(reading->details);
    grpc_call_unref(reading->call);
}

double read_small_blobs(const char *address, const struct reapi_blob *blobs, size_t blob_count,
                        size_t connection_count, size_t call_count, int64_t duration_ns) {
    AUTO(memory) struct reading *readings = calloc(call_count + 1, sizeof(*readings));
    if (!readings || connection_count == 0 || connection_count > call_count)
        fail("each connection needs a call");
    grpc_completion_queue *queue = grpc_completion_queue_create_for_next(NULL);
    int64_t start_ns = clock_monotonic_ns();
    size_t begun_count = 0;
    for (size_t i = 0; i < call_count; i++) {
        readings[i].channel =
            i < connection_count ? connect_to(address) : readings[i % connection_count].channel;
        begin(&readings[i], &blobs[begun_count++ % blob_count], queue);
    }
    for (size_t ended_count = 0; ended_count < begun_count; ended_count++) {
        struct reading *reading =
            grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL).tag;
        finish(reading);
        if (clock_monotonic_ns() - start_ns < duration_ns)
            begin(reading, &blobs[begun_count++ % blob_count], queue);
    }
    double rate = (double)begun_count * NS_PER_SECOND / (double)(clock_monotonic_ns() - start_ns);
    for (size_t i = 0; i < connection_count; i++)
        grpc_channel_destroy(readings[i].channel);
    grpc_completion_queue_shutdown(queue);
    grpc_completion_queue_destroy(queue);
    return rate;
}
