/* libFuzzer targets for what the GPU runtime reads of a client's: fuzzer --target=NAME. */
#include "libs/testing/fuzz_main.h"
#include "services/gpu/runtime/order.h"
#include "services/gpu/runtime/spirv.h"

enum {
    MAX_NODES = 48,
};

static void fuzz_spirv(struct span input) {
    struct spirv_interface interface;
    if (spirv_read_interface(input, "main", &interface) == 0 &&
        (interface.binding_count > KILN_GPU_MAX_BINDINGS ||
         interface.written_bindings >> interface.binding_count))
        abort();
}

static struct touch take_touch(struct cursor *cursor) {
    uint64_t bits = cursor_fixed(cursor, 2);
    uint64_t start = bits >> 3 & 63;
    return (struct touch){(struct kiln_gpu_buffer *)(uintptr_t)(bits & 3), start,
                          start + 1 + (bits >> 9 & 31), bits & 4};
}

static bool must_precede(const struct order_node *nodes, uint32_t a, uint32_t b) {
    bool conflicts = false;
    for (const struct touch *x = nodes[a].touches; x < nodes[a].touches + 2; x++)
        for (const struct touch *y = nodes[b].touches; y < nodes[b].touches + 2; y++)
            conflicts |= x->buffer == y->buffer && (x->writes || y->writes) && x->start < y->end &&
                         y->start < x->end;
    return (a < b && conflicts) || (nodes[b].after_count && *nodes[b].after == a);
}

/* A bit for each step that a barrier or a semaphore puts before `b`, given those of the earlier. */
static uint64_t find_earlier(const struct step *steps, const struct step *b,
                             const uint64_t *earlier) {
    uint64_t set = 0;
    for (const struct step *a = steps; a < b; a++)
        if (a->lane == b->lane ? a->stage < b->stage || a->level < b->level
                               : b->awaited[a->lane] > a - steps)
            set |= earlier[a - steps] | UINT64_C(1) << (a - steps);
    return set;
}

/* Any order that it gives must keep each pair that conflicts apart. */
static void fuzz_order(struct span input) {
    struct cursor cursor = cursor_over(input);
    struct order_node nodes[MAX_NODES];
    struct touch touches[MAX_NODES][2];
    uint32_t after[MAX_NODES];
    size_t count = input.size / 6 < MAX_NODES ? input.size / 6 : MAX_NODES;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = cursor_fixed(&cursor, 2);
        touches[i][0] = take_touch(&cursor);
        touches[i][1] = take_touch(&cursor);
        after[i] = (uint32_t)((bits >> 8) % count);
        nodes[i] = (struct order_node){(bits & 15) % KILN_GPU_LANE_COUNT, touches[i], 2, &after[i],
                                       (bits >> 4 & 15) == 1};
    }
    struct step steps[MAX_NODES];
    if (count == 0 || order_steps(nodes, count, steps) < 0)
        return;
    uint64_t earlier[MAX_NODES];
    for (size_t b = 0; b < count; b++) {
        earlier[b] = find_earlier(steps, &steps[b], earlier);
        for (size_t a = 0; a < count; a++)
            if (must_precede(nodes, steps[a].node, steps[b].node) && !(earlier[b] >> a & 1))
                abort();
    }
}

const struct fuzz_target fuzz_targets[] = {
    {"spirv", .run = fuzz_spirv},
    {"order", .run = fuzz_order},
    {0},
};
