/* The headers by which a client proves itself to another maker's server. Private to this library.
 *
 * A list has a line "NAME: VALUE" or "NAME=VALUE" for each. Empty lines, and those that start with
 * "#", say nothing. A value of the form "@/PATH" stands for that file's text. Any part of a line
 * may be a secret, so an error gives only its number. */
#pragma once

#include "libs/rpc/client.h"

enum {
    RPC_MAX_HEADERS = 16,
};

/* Reads the files anew. Appends each header's name, in lower case, and its value, as strings that
 * end in NUL. */
int headers_read(const struct rpc_client_headers *sources, struct buffer *out, struct error *err);

/* Of what headers_read has given. */
bool headers_have_authorization(struct span headers);
/* Stars out the values in a message of the server's, which may quote what it refuses. */
void headers_hide(struct span headers, char *text);
