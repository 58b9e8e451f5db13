/* Where a gateway can be reached. */
#pragma once

#include "cli/client.h"

/* Each may be empty. */
struct gateway_addresses {
    char http[512];
    char grpc[300];
};

int find_addresses(const struct services *services, struct gateway_addresses *ret,
                   struct error *err);

/* A line that leads to a view of the web UI, such as "builds". It prints nothing where there is no
 * gateway, and starts none. */
void print_link(const struct options *options, const char *view, const char *id, FILE *out);
