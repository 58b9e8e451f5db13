/* What a build's hungriest commands spent their memory on. */
#pragma once

#include "cli/client.h"

/* Prints the largest stacks of the command's largest process at its peak, or why there are none. */
void print_heap_of_command(const struct options *options, const char *profile_id,
                           const char *command_id, uint64_t resident_bytes, uint32_t limit,
                           FILE *out);
