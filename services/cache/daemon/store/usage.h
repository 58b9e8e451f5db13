/* How much the store holds. */
#pragma once

#include <stdint.h>

struct usage {
    uint64_t file_count;
    uint64_t bytes;
};

struct store_usage {
    struct usage commands;
    struct usage imported;
    struct usage artifacts;
    struct usage spares;
    struct usage hints;
};

static inline uint64_t store_usage_bytes(const struct store_usage *usage) {
    return usage->commands.bytes + usage->imported.bytes + usage->artifacts.bytes +
           usage->spares.bytes + usage->hints.bytes;
}

struct verify_report {
    struct usage checked;
    struct usage damaged;
};
