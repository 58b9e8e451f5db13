/* A block's events in memory. As bytes they are all their codes, and then each one's time since the
 * one before (the first: since 0), as buffer.h encodes numbers. */
#pragma once

#include "libs/base/buffer.h"

enum {
    BATCH_EVENTS = 4096,
    MAX_BATCH_BYTES = BATCH_EVENTS * (5 + MAX_NUMBER_BYTES),
};

enum event_kind {
    EVENT_ENTER,
    EVENT_EXIT,
    EVENT_UNMATCHED_EXIT, /* as the analysis marks one that has no open entry */
};

static inline uint32_t event_code(uint32_t function, enum event_kind kind) {
    return function << 2 | kind;
}

static inline uint32_t event_function(uint32_t code) {
    return code >> 2;
}

static inline enum event_kind event_kind(uint32_t code) {
    return (enum event_kind)(code & 3);
}

struct event {
    uint64_t time;
    uint32_t code;
    uint32_t node; /* the stack after it, which only the analysis fills in */
};

/* `out` holds MAX_BATCH_BYTES. Returns how many it used. */
size_t batch_encode(const struct event *events, size_t count, uint8_t *out);
/* Returns false unless the bytes are just so many events. */
bool batch_decode(struct span bytes, size_t count, struct event *ret);
