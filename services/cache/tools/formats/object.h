/* The sections of an object file, whatever its format and its processor.
 *
 * A format is read only as far as it is known to keep strings as they are:
 *
 *   ELF      any class, byte order and type
 *   COFF     objects without a time stamp, ordinary or "big"; no programs
 *   Mach-O   little-endian objects; a linked file has a UUID, and a signature over its name
 *   wasm     objects, which are modules with a section "linking"
 *
 * Any other file, and one in which anything lies out of bounds, is no object. */
#pragma once

#include "services/cache/tools/formats/section.h"

/* Returns 1 if a section passes the test, 0 if none does, or -ENOEXEC if the file is no object. */
int object_has_section(int fd, section_test *test, const void *context);

/* The same for a section whose name matches a pattern, as text_matches_any has them. */
int object_has_section_named(int fd, const char *const *patterns);

/* The same as the first, for a file in memory. */
int object_bytes_have_section(struct span file, section_test *test, const void *context);
