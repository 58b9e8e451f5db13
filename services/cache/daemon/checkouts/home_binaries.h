/* Searches the programs and libraries in a tool's home for that home's path.
 *
 * A toolchain that knows the place at which it was installed does not behave like a copy of it
 * elsewhere. Its files come to hundreds of megabytes, and each entry lists them, so a file that was
 * found clean is remembered by its stamp. Safe for any thread. */
#pragma once

#include "services/cache/tools/path_review.h"

/* Whether the file holds the old or the new path of the root at `index`. */
bool home_binary_names_home(const struct relocation *relocation, int index,
                            const struct reviewed_file *file);
