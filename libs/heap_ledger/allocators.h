/* The allocators that Kiln knows, and how each shows in a binary. A new one is a row of the table
 * in allocators.c. Nothing here allocates. */
#pragma once

#include <stdbool.h>

#include "libs/base/buffer.h"

/* An allocator that is linked in beside the C library's has its names behind a prefix. This gives
 * "malloc" for "je_malloc", and any name that has no such prefix as it is. */
const char *allocator_skip_prefix(const char *symbol);

/* Whether a program that defines this function has an allocator inside. */
bool allocator_is_entry_point(const char *symbol);

/* Whether a table of strings, each ending in NUL, names a function that only an allocator's own API
 * has. Calls of those go past a preloaded malloc. */
bool allocator_api_is_named_in(struct span names);

/* For the file name of an allocator's shared library, a text that the real library contains.
 * Otherwise NULL. */
const char *allocator_mark_of_library(const char *file_name);
