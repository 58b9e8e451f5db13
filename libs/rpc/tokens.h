/* The bearer tokens that a server accepts.
 *
 * Their file has a line "read-only TOKEN" or "read-write TOKEN" for each; from "#" at the start of
 * a word on, a line is a comment. Only their SHA-256 is kept, and no error quotes the file. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/digest.h"
#include "libs/base/error.h"

enum scope {
    SCOPE_NONE,
    SCOPE_READ,
    SCOPE_WRITE, /* and read */
};

/* Zero accepts none. AUTO(tokens) releases them. */
struct tokens {
    struct buffer entries;
};

/* Fills zeroed `tokens`. Each line stands alone, so after an error, which names the first bad line,
 * they hold those of the good ones. A file with no token is an error too. */
int tokens_read(struct tokens *tokens, const char *path, struct error *err);
void tokens_cleanup(struct tokens *tokens);

/* By its SHA-256. The time depends on no accepted token's content, nor on which one matches. */
enum scope tokens_scope_of(const struct tokens *tokens, const struct digest *token);

/* Whether a header can carry it: printable ASCII with no spaces. */
bool token_is_well_formed(const char *token);
