#include "services/gpu/runtime/node.h"

#include <inttypes.h>

#include "services/gpu/runtime/buffer.h"
#include "services/gpu/runtime/shader.h"

static int check_role(const struct kiln_gpu *gpu, struct kiln_gpu_view view,
                      enum kiln_gpu_access access) {
    int r = view_check(view, gpu, access);
    return r < 0 ? fail_within(r, access == KILN_GPU_READ ? "source" : "target") : 0;
}

static int check_copy(const struct kiln_gpu *gpu, const struct kiln_gpu_node *node) {
    struct kiln_gpu_view from = node->source, to = node->target;
    int r = check_role(gpu, from, KILN_GPU_READ) ?: check_role(gpu, to, KILN_GPU_WRITE);
    if (r < 0)
        return r;
    if (from.size != to.size)
        return fail(-EINVAL, "the source has %" PRIu64 " bytes, and the target %" PRIu64, from.size,
                    to.size);
    if (from.buffer == to.buffer && from.offset < to.offset + to.size &&
        to.offset < from.offset + from.size)
        return fail(-EINVAL, "the source and the target overlap");
    if (node->kind == KILN_GPU_UPLOAD && !from.buffer->data)
        return fail(-EINVAL, "the source of an upload must be host-visible");
    if (node->kind == KILN_GPU_DOWNLOAD && !to.buffer->data)
        return fail(-EINVAL, "the target of a download must be host-visible");
    return 0;
}

static bool writes_binding(const struct kiln_gpu_node *node, uint32_t index) {
    return node->shader->interface.written_bindings >> index & 1;
}

static int check_binding(const struct kiln_gpu *gpu, const struct kiln_gpu_node *node,
                         uint32_t index) {
    const struct kiln_gpu_device *device = &gpu->adapter.info;
    struct kiln_gpu_view view = node->bindings[index];
    int r = view_check(view, gpu, writes_binding(node, index) ? KILN_GPU_WRITE : KILN_GPU_READ);
    if (r == 0 && view.offset % device->binding_alignment_bytes)
        return fail(-EINVAL, "on this device the offset must be a multiple of %u",
                    device->binding_alignment_bytes);
    if (r == 0 && view.size > device->max_binding_bytes)
        return fail(-EFBIG, "on this device a binding has %" PRIu64 " bytes at most",
                    device->max_binding_bytes);
    return r;
}

static int check_compute(const struct kiln_gpu *gpu, const struct kiln_gpu_node *node) {
    if (!node->shader || node->shader->gpu != gpu)
        return fail(-EINVAL,
                    node->shader ? "the shader is of another runtime" : "it has no shader");
    if (node->binding_count != node->shader->interface.binding_count)
        return fail(-EINVAL, "the shader has %u bindings, and the node %u",
                    node->shader->interface.binding_count, node->binding_count);
    if (node->constant_bytes > KILN_GPU_MAX_CONSTANT_BYTES)
        return fail(-EFBIG, "constants have %d bytes at most", KILN_GPU_MAX_CONSTANT_BYTES);
    const uint32_t *limits = gpu->adapter.limits.maxComputeWorkGroupCount;
    for (int i = 0; i < 3; i++)
        if (node->group_counts[i] > limits[i])
            return fail(-EFBIG, "the device takes %u x %u x %u work groups at most", limits[0],
                        limits[1], limits[2]);
    for (uint32_t i = 0; i < node->binding_count; i++) {
        int r = check_binding(gpu, node, i);
        if (r < 0)
            return fail_within(r, "binding %u", i);
    }
    return 0;
}

int node_check(const struct kiln_gpu *gpu, const struct kiln_gpu_node *node, size_t node_count) {
    int r = check_reserved(node);
    if (r < 0)
        return r;
    for (uint32_t i = 0; i < node->after_count; i++)
        if (node->after[i] >= node_count)
            return fail(-EINVAL, "it follows node %u, which the graph does not have",
                        node->after[i]);
    switch (node->kind) {
    case KILN_GPU_UPLOAD:
    case KILN_GPU_DOWNLOAD:
    case KILN_GPU_COPY:
        return check_copy(gpu, node);
    case KILN_GPU_FILL:
        r = check_role(gpu, node->target, KILN_GPU_WRITE);
        if (r == 0 && (node->target.offset % 4 || node->target.size % 4))
            return fail(-EINVAL, "the offset and the size of a fill must be multiples of 4");
        return r;
    case KILN_GPU_COMPUTE:
        return check_compute(gpu, node);
    }
    return fail(-EINVAL, "it is no upload, download, copy, fill or compute");
}

enum kiln_gpu_lane node_lane(const struct kiln_gpu_node *node) {
    return node->kind == KILN_GPU_UPLOAD     ? KILN_GPU_LANE_UPLOAD
           : node->kind == KILN_GPU_DOWNLOAD ? KILN_GPU_LANE_DOWNLOAD
                                             : KILN_GPU_LANE_COMPUTE;
}

uint64_t node_bytes(const struct kiln_gpu_node *node) {
    if (node->kind != KILN_GPU_COMPUTE)
        return node->target.size;
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < node->binding_count; i++)
        bytes += node->bindings[i].size;
    return bytes;
}

size_t node_touches(const struct kiln_gpu_node *node, struct touch ret[MAX_NODE_TOUCHES]) {
    if (node->kind == KILN_GPU_COMPUTE) {
        for (uint32_t i = 0; i < node->binding_count; i++)
            ret[i] = touch_of(node->bindings[i], writes_binding(node, i));
        return node->binding_count;
    }
    ret[0] = touch_of(node->target, true);
    ret[1] = touch_of(node->source, false);
    return node->kind == KILN_GPU_FILL ? 1 : 2;
}
