/* Small operations on strings and paths. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The rest of `text` after `prefix`, or NULL if it starts otherwise. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Whether `text` equals the pattern, or starts with it if the pattern ends in `*`. */
bool text_matches(const char *text, const char *pattern);
/* The same for a list of patterns that ends in NULL. */
bool text_matches_any(const char *text, const char *const *patterns);

/* Of a variable that is a switch: false for NULL, "", 0, false, no and off. */
bool text_is_on(const char *text);

/* Whether it is so many hexadecimal digits, in lower case. */
bool text_is_hex(const char *text, size_t min_length, size_t max_length);

/* What follows the last slash. */
const char *path_basename(const char *path);
/* The rest of `path` after `directory`: empty, or from a slash on. NULL if it lies elsewhere. Both
 * are absolute and normal. */
const char *path_below(const char *path, const char *directory);
/* Cuts off the last component of an absolute path. Returns false at "/". */
bool path_go_up(char *path);
/* Formats into `path`, which holds PATH_MAX bytes. Returns 0 or -ENAMETOOLONG. */
int path_format(char *path, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Quantities for people, by value so that they can be arguments: "1.5 MiB", "12.0 ms". */
struct quantity {
    char text[24];
};
struct quantity quantity_of_bytes(uint64_t bytes);
struct quantity quantity_of_ns(uint64_t ns);
