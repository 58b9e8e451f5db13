/* Small text files that people edit, and that a running program reads again now and then. */
#pragma once

#include "libs/base/error.h"

/* Gives the text, for the caller to free, without a byte-order mark and with plain newlines.
 * Refuses a file of more than 4 MiB, and one with a NUL, as UTF-16 has. */
int text_file_read(const char *path, char **ret, struct error *err);

/* Cuts white space off both ends, in place. */
char *text_trim(char *text);
