#include "libs/symbols/rust_legacy.h"

#include <ctype.h>
#include <stdlib.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/base/utf8.h"

enum {
    HASH_DIGITS = 16,
};

static bool is_at_hash(const char *at) {
    const char *digits = text_after(at, "17h");
    return digits && strspn(digits, "0123456789abcdef") == HASH_DIGITS &&
           digits[HASH_DIGITS] == 'E';
}

static bool has_hash(const char *name) {
    const char *at = strstr(name, "17h");
    while (at && !is_at_hash(at))
        at = strstr(at + 1, "17h");
    return at;
}

/* Appends what `at` starts with, and returns what follows it. */
static const char *add_sign(const char *at, const char *end, struct buffer *out) {
    /* A dot alone stands for a dash or for itself, and only an arrow is certain. */
    static const char *const escapes[][2] = {
        {"..", "::"},  {".$GT$", "->"}, {"$SP$", "@"}, {"$BP$", "*"}, {"$RF$", "&"},
        {"$LT$", "<"}, {"$GT$", ">"},   {"$LP$", "("}, {"$RP$", ")"}, {"$C$", ","},
    };
    for (size_t i = 0; (*at == '.' || *at == '$') && i < ARRAY_SIZE(escapes); i++) {
        const char *rest = text_after(at, escapes[i][0]);
        if (rest && rest <= end) {
            buffer_append(out, escapes[i][1], strlen(escapes[i][1]));
            return rest;
        }
    }
    char *rest = NULL;
    unsigned long point =
        text_after(at, "$u") && isxdigit((unsigned char)at[2]) ? strtoul(at + 2, &rest, 16) : 0;
    char bytes[UTF8_MAX_BYTES];
    size_t size = point >= ' ' && rest < end && *rest == '$' ? utf8_encode(point, bytes) : 0;
    buffer_append(out, size ? bytes : at, size ?: 1);
    return size ? rest + 1 : at + 1;
}

bool rust_legacy_demangle(const char *name, struct buffer *out) {
    const char *first = text_after(name, "_ZN");
    if (!first || !has_hash(name))
        return false;
    for (const char *at = first; isdigit((unsigned char)*at);) {
        if (at > first && is_at_hash(at)) {
            char after = at[strlen("17hE") + HASH_DIGITS];
            return after == '\0' || after == '.';
        }
        buffer_append(out, "::", at > first ? 2 : 0);
        char *text;
        size_t length = strtoul(at, &text, 10);
        if (strnlen(text, length) < length)
            return false;
        at = text + (length > 1 && text_after(text, "_$"));
        while (at < text + length)
            at = add_sign(at, text + length, out);
    }
    return false;
}
