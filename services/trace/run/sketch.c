#include "services/trace/run/sketch.h"

enum {
    PIECES = 16,
    MAX_ROUNDS = 8,
};

static uint64_t find_resolution(const struct event *events, size_t count) {
    uint64_t resolution = (events[count - 1].time - events[0].time) / PIECES;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        uint64_t busy = 0;
        for (size_t i = 1; i < count; i++) {
            uint64_t gap = events[i].time - events[i - 1].time;
            busy += gap < resolution ? gap : resolution;
        }
        if (busy / PIECES >= resolution - resolution / 4)
            break;
        resolution = busy / PIECES;
    }
    return resolution;
}

void sketch_write(const struct event *events, struct block *block, struct buffer *sketches) {
    block->sketch_offset = sketches->size;
    uint64_t resolution = block->sketch_resolution_ns = find_resolution(events, block->count);
    uint64_t previous = block->first_ns;
    for (size_t first = 0, length; first < block->count; first += length) {
        const struct event *piece = &events[first];
        size_t near =
            COUNT_LEADING(i, block->count - first, piece[i].time - piece->time <= resolution);
        length = near > 1 ? near - 1 : 1;
        uint64_t half = (piece[near - 1].time - piece->time) / 2;
        size_t middle = COUNT_LEADING(i, length, piece[i].time - piece->time <= half) - 1;
        buffer_put_number(sketches, piece->time - previous + 1);
        buffer_put_number(sketches, piece[middle].node);
        previous = piece->time;
    }
    buffer_put_number(sketches, 0);
}

struct event sketch_find(const struct run *run, const struct block *block, uint64_t time_ns) {
    struct cursor in = cursor_at(buffer_span(&run->sketches), block->sketch_offset);
    struct event piece = {.time = block->first_ns};
    for (uint64_t step; (step = cursor_number(&in)) > 0 && step - 1 <= time_ns - piece.time;) {
        piece.time += step - 1;
        piece.node = (uint32_t)cursor_number_below(&in, run->profiles.items->nodes.count);
    }
    return piece;
}
