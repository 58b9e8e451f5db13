#include "services/trace/run/batch.h"

size_t batch_encode(const struct event *events, size_t count, uint8_t *out) {
    uint8_t *end = out;
    for (size_t i = 0; i < count; i++)
        end = number_encode(end, events[i].code);
    for (size_t i = 0; i < count; i++)
        end = number_encode(end, events[i].time - (i ? events[i - 1].time : 0));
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
