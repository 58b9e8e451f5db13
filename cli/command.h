/* The commands of `kiln`. Each group of them has a file, and a table. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "libs/base/error.h"

struct options {
    const char *dir; /* NULL for the default */
    bool json;
};

/* A table ends with a row of zeros. */
struct command {
    const char *name; /* its words, separated by single spaces */
    const char *summary;
    bool reports; /* takes --json */
    int (*run)(const struct options *options, struct error *err);
};

extern const struct command cache_commands[];
extern const struct command service_commands[];

int print_json(const ProtobufCMessage *message);
