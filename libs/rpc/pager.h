/* Sends a long answer as pages. */
#pragma once

#include "libs/base/arena.h"
#include "libs/base/vector.h"
#include "libs/rpc/server.h"

/* Set the first three. The first page has all that the response holds by then, and each later one
 * only rows. AUTO(pager) releases one. */
struct pager {
    struct rpc_call *call;
    ProtobufCMessage *response;
    struct error *err;
    size_t max_rows; /* of a page; 0 for as many as fit */

    /* Private. */
    const ProtobufCFieldDescriptor *field;
    struct arena arena;
    VECTOR(void *) rows;
    size_t bytes;
};

/* Copies a message into the response's repeated field of its type. What it points to must last
 * until the next flush. */
int pager_add(struct pager *pager, const ProtobufCMessage *row);
/* The same for a response with several fields of that type. */
int pager_add_to(struct pager *pager, const char *field, const ProtobufCMessage *row);
/* Sends what it has, even if that is nothing. */
int pager_flush(struct pager *pager);
void pager_cleanup(struct pager *pager);
