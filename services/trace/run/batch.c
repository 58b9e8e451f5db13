#include "services/trace/run/batch.h"

/* Most numbers take one byte or two, in an order that no processor predicts. So this has no
 * branch between those cases. */
static inline uint8_t *put(uint8_t *out, uint64_t number) {
    if (number >= 1 << 14)
        return number_encode(out, number);
    unsigned is_long = number >= 1 << 7;
    out[0] = (uint8_t)(number | is_long << 7);
    out[1] = (uint8_t)(number >> 7);
    return out + 1 + is_long;
}

size_t batch_encode(const struct event *events, size_t count, uint8_t *out) {
    uint8_t *end = out;
    for (size_t i = 0; i < count; i++)
        end = put(end, events[i].code);
    for (uint64_t i = 0, time = 0; i < count; time = events[i++].time)
        end = put(end, events[i].time - time);
    return (size_t)(end - out);
}

bool batch_decode(struct span bytes, size_t count, struct event *ret) {
    struct cursor in = cursor_over(bytes);
    for (size_t i = 0; i < count; i++)
        ret[i].code = (uint32_t)cursor_number(&in);
    uint64_t time = 0;
    for (size_t i = 0; i < count; i++)
        ret[i].time = time += cursor_number(&in);
    return !in.failed && in.rest.size == 0;
}
