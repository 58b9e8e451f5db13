/* The bearer tokens that a server accepts.
 *
 * Their file has a line "read-only TOKEN" or "read-write TOKEN" for each; from "#" at the start of
 * a word on, a line is a comment. Only their SHA-256 is kept, and no error quotes the file. */
#pragma once

#include "libs/base/buffer.h"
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

/* Returns 1 if they have changed. After an error they stay as they are. */
int tokens_refresh(struct tokens *tokens, const char *path, struct error *err);
void tokens_cleanup(struct tokens *tokens);

/* Its time depends on no accepted token's content, nor on which one matches. */
enum scope tokens_scope_of(const struct tokens *tokens, struct span token);

/* Whether a header can carry it: printable ASCII with no spaces. */
bool token_is_well_formed(const char *token);
