#pragma once

#include <stddef.h>

enum {
    UTF8_MAX_BYTES = 4,
};

/* Returns the number of bytes, which is 0 past the last code point. */
size_t utf8_encode(unsigned long point, char ret[UTF8_MAX_BYTES]);

/* Replaces with '?' each byte that is not part of valid UTF-8. Paths may hold any bytes, and a
 * message may be cut short inside a character, but JSON and gRPC carry only UTF-8. */
void utf8_repair(char *text);
