#include "libs/rpc/transport.h"

#include <dlfcn.h>
#include <grpc/byte_buffer_reader.h>
#include <grpc/support/log.h>
#include <limits.h>
#include <malloc.h>

#include "libs/base/cleanup.h"
#include "libs/base/log.h"
#include "libs/rpc/method.h"

/* A status becomes the first errno that is listed for it. server.h documents this table. */
static const struct {
    int number;
    int status;
} statuses[] = {
    {0, GRPC_STATUS_OK},
    {ECANCELED, GRPC_STATUS_CANCELLED},
    {EINVAL, GRPC_STATUS_INVALID_ARGUMENT},
    {ETIMEDOUT, GRPC_STATUS_DEADLINE_EXCEEDED},
    {ENOENT, GRPC_STATUS_NOT_FOUND},
    {EEXIST, GRPC_STATUS_ALREADY_EXISTS},
    {EACCES, GRPC_STATUS_PERMISSION_DENIED},
    {EPERM, GRPC_STATUS_PERMISSION_DENIED},
    {ENOBUFS, GRPC_STATUS_RESOURCE_EXHAUSTED},
    {ENOSPC, GRPC_STATUS_RESOURCE_EXHAUSTED},
    {EDQUOT, GRPC_STATUS_RESOURCE_EXHAUSTED},
    {ENOMEM, GRPC_STATUS_RESOURCE_EXHAUSTED},
    {EFBIG, GRPC_STATUS_RESOURCE_EXHAUSTED},
    {EBADFD, GRPC_STATUS_FAILED_PRECONDITION},
    {EBUSY, GRPC_STATUS_ABORTED},
    {ERANGE, GRPC_STATUS_OUT_OF_RANGE},
    {ENOSYS, GRPC_STATUS_UNIMPLEMENTED},
    {EIO, GRPC_STATUS_INTERNAL},
    {EAGAIN, GRPC_STATUS_UNAVAILABLE},
    {EBADMSG, GRPC_STATUS_DATA_LOSS},
    {ENOKEY, GRPC_STATUS_UNAUTHENTICATED},
};

int rpc_status_of(int result) {
    for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
        if (statuses[i].number == (result < 0 ? -result : 0))
            return statuses[i].status;
    return GRPC_STATUS_INTERNAL;
}

int rpc_result_of(int status) {
    for (size_t i = 0; i < ARRAY_SIZE(statuses); i++)
        if (statuses[i].status == status)
            return -statuses[i].number;
    return -EIO;
}

static bool has_lost_listener;

bool transport_has_lost_listener(void) {
    return __atomic_load_n(&has_lost_listener, __ATOMIC_RELAXED);
}

static void forward_log(gpr_log_func_args *event) {
    if (strstr(event->message, "Failed accept4"))
        __atomic_store_n(&has_lost_listener, true, __ATOMIC_RELAXED);
    log_write(event->severity == GPR_LOG_SEVERITY_ERROR ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG,
              "gRPC: %s", event->message);
}

/* Debian builds Abseil with its search for deadlocks on, which takes one global lock for each of
 * gRPC's mutexes. Only C++ can name the function that turns it off. */
static void spare_mutexes(void) {
    void (*set_mode)(int mode) = dlsym(
        RTLD_DEFAULT, "_ZN4absl7debian329SetMutexDeadlockDetectionModeENS0_15OnDeadlockCycleE");
    if (set_mode)
        set_mode(0);
}

void transport_start(void) {
    spare_mutexes();
    gpr_set_log_function(forward_log);
    /* By default malloc hands each large message's memory back to the kernel, and faults it in
     * again. */
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    grpc_init();
}

void transport_stop(void) {
    grpc_shutdown_blocking();
}

grpc_byte_buffer *transport_pack(const ProtobufCMessage *message) {
    grpc_slice slice = grpc_slice_malloc(protobuf_c_message_get_packed_size(message));
    protobuf_c_message_pack(message, GRPC_SLICE_START_PTR(slice));
    grpc_byte_buffer *bytes = grpc_raw_byte_buffer_create(&slice, 1);
    grpc_slice_unref(slice);
    return bytes;
}

int transport_unpack(const ProtobufCMessageDescriptor *type, grpc_byte_buffer *bytes,
                     struct claim *claim, ProtobufCMessage **ret) {
    AUTO(claim) struct claim copy = {.quota = claim ? claim->quota : NULL};
    grpc_byte_buffer_reader reader;
    int r = claim_add(&copy, grpc_byte_buffer_length(bytes));
    if (r == 0 && !grpc_byte_buffer_reader_init(&reader, bytes))
        r = -EINVAL;
    if (r == 0) {
        grpc_slice slice = grpc_byte_buffer_reader_readall(&reader);
        r = rpc_message_unpack(
            type, (struct span){GRPC_SLICE_START_PTR(slice), GRPC_SLICE_LENGTH(slice)}, claim, ret);
        grpc_slice_unref(slice);
        grpc_byte_buffer_reader_destroy(&reader);
    }
    grpc_byte_buffer_destroy(bytes);
    return r;
}

grpc_arg transport_number_argument(const char *name, uint32_t value) {
    return (grpc_arg){
        .type = GRPC_ARG_INTEGER,
        .key = (char *)name,
        .value.integer = value > INT_MAX ? INT_MAX : (int)value,
    };
}
