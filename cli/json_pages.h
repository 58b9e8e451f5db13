/* Prints an answer that comes in pages as one JSON message, and holds only a page at a time.
 *
 * The first page gives the single fields. The pages must fill the repeated ones in their order. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stdio.h>

/* Zero has printed nothing. */
struct json_pages {
    FILE *out; /* stdout if NULL */
    const ProtobufCMessageDescriptor *type;
    unsigned next_field; /* the repeated ones before it have been begun */
    bool has_members;
    bool is_in_list;
    bool has_rows;
};

int json_pages_add(struct json_pages *pages, const ProtobufCMessage *page);
/* Prints nothing unless there has been a page. */
void json_pages_finish(struct json_pages *pages);
