/* The frame of the store's own files: a header (file_format.h), a body, and an XXH3-128 of both.
 * `dir_fd` is KILN_DIR. */
#pragma once

#include "services/cache/daemon/store/file_format.h"

/* `file` holds the header and the body. This appends the checksum. */
int checksummed_file_save(int dir_fd, const char *area, const struct digest *key,
                          struct buffer *file);

/* Reads into `file`, cold or not, and gives a cursor over the body. Returns -ENOENT if there is no
 * such file, or -EBADMSG if it is damaged or of another format. */
int checksummed_file_load(int dir_fd, const char *area, const struct file_format *format,
                          const struct digest *key, struct buffer *file, struct cursor *ret);

/* Whether a file of any format has its checksum. */
bool checksummed_file_is_intact(struct span file);
