/* What a run can have learnt from stat, beyond a file's type, size and content.
 *
 * - A toolchain learns nothing more, except that a C compiler may compare the mtime of a file that
 * it opens and does not read with that of any source (`#pragma GCC dependency`).
 * - A shell or a utility can learn the mode and the owner. Of two files that it examines in a row,
 * it can learn which is the newer and whether they are one.
 * - Any other code can learn all that stat says. */
#pragma once

#include "libs/base/checksum.h"
#include "services/cache/action/input_set.h"

/* Of the part that counts for an input with these flags. Zero if the path is absent. */
struct checksum file_status_of(const char *path, unsigned flags);

/* Sums up whether each input that is INPUT_IS_UNREAD is newer than each that is
 * INPUT_MAY_NAME_UNREAD, by their stamps. */
struct checksum file_status_unread_order(const struct input_set *set);

/* Appends to an input set's comparisons. An empty path stands for a file that is made just now. */
void file_status_compare(const char *first, const struct stamp *first_stamp, const char *second,
                         const struct stamp *second_stamp, struct buffer *out);

/* The path of a file of which any of that differs now, or NULL. */
const char *file_status_difference(const struct input_set *set);
