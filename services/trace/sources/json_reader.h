/* JSON, a token at a time. jansson would hold a whole file in memory, at ten times its size. */
#pragma once

#include "services/trace/sources/input.h"

enum json_token {
    /* Brackets, braces, the colon and the comma stand for themselves. */
    JSON_END = 0, /* of the file, also within a token */
    JSON_STRING = '"',
    JSON_NUMBER = '0',
    JSON_WORD = 'w', /* true, false or null */
    JSON_WRONG = '?',
};

/* Set `input`, and leave the rest zero. AUTO(json_reader) releases one. */
struct json_reader {
    struct input *input;
    int token;
    uint64_t offset;     /* of the token */
    struct buffer text;  /* of a string, number or word, up to 1 MiB; a NUL follows it */
    const char *problem; /* with JSON_WRONG */
};
void json_reader_cleanup(struct json_reader *reader);

/* Returns the next token. JSON_END and JSON_WRONG are final. */
int json_next(struct json_reader *reader);
/* Makes the token JSON_WRONG, unless it is JSON_END. Returns false. */
bool json_reject(struct json_reader *reader, const char *problem);

/* At a value's first token: moves on to its last. Returns false if it is cut off or wrong. */
bool json_skip(struct json_reader *reader);

/* At an object's "{" or a member's last token: moves on to the next member's first token, and gives
 * its key, cut to `size`. Returns false at the "}", and where the object is cut off or wrong. */
bool json_next_member(struct json_reader *reader, bool is_first, char *key, size_t size);
/* The same for an array, which may have a comma before its "]". */
bool json_next_element(struct json_reader *reader, bool is_first);
