/* A name that nobody can guess: 128 random bits, in hexadecimal. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct secret {
    char text[33];
};

static inline struct secret secret_new(void) {
    unsigned long long bits[2];
    /* It fails on no kernel that Kiln runs on. */
    if (getentropy(bits, sizeof(bits)) < 0)
        abort();
    struct secret secret;
    snprintf(secret.text, sizeof(secret.text), "%016llx%016llx", bits[0], bits[1]);
    return secret;
}
