/* Which environment variables matter to what. An `entry` is NAME=VALUE. */
#pragma once

#include <stdbool.h>

/* Compilers, linkers, the C library or its loader read it: it is part of every command's key. */
bool variable_is_keyed(const char *entry);

/* It changes only how diagnostics look: on a terminal, or wherever they go. */
bool variable_is_for_terminal(const char *entry);
bool variable_is_for_colour(const char *entry);

/* Shells, make and Kiln's own switches change it from one run of the same build to the next. */
bool variable_is_volatile(const char *entry);
