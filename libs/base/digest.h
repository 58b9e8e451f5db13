/* A SHA-256 value: the identity of some bytes. sha256.h computes one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct digest {
    uint8_t bytes[32];
};

struct digest_hex {
    char text[65];
};

static inline bool digest_equal(const struct digest *a, const struct digest *b) {
    return memcmp(a->bytes, b->bytes, sizeof(a->bytes)) == 0;
}

static inline struct digest_hex digest_to_hex(const struct digest *digest) {
    struct digest_hex hex = {{0}};
    for (size_t i = 0; i < sizeof(digest->bytes); i++) {
        hex.text[2 * i] = "0123456789abcdef"[digest->bytes[i] >> 4];
        hex.text[2 * i + 1] = "0123456789abcdef"[digest->bytes[i] & 15];
    }
    return hex;
}

/* Reads the 64 lower-case digits at the start of `text`. */
static inline bool digest_from_hex(const char *text, struct digest *ret) {
    for (size_t i = 0; i < 2 * sizeof(ret->bytes); i++) {
        bool is_letter = text[i] >= 'a' && text[i] <= 'f';
        if (!is_letter && (text[i] < '0' || text[i] > '9'))
            return false;
        int value = is_letter ? text[i] - 'a' + 10 : text[i] - '0';
        ret->bytes[i / 2] = (uint8_t)(i % 2 ? ret->bytes[i / 2] | value : value << 4);
    }
    return true;
}
