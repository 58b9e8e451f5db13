/* The frame of the store's own files: eight letters for the kind, the version of its format, the
 * key that names the file, a body, and an XXH3-128 of all before. `dir_fd` is KILN_DIR. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/digest.h"

struct file_format {
    char magic[8];
    unsigned version;
};

/* Appends the head. Then append the body, and save. */
void checksummed_file_begin(const struct file_format *format, const struct digest *key,
                            struct buffer *out);
int checksummed_file_save(int dir_fd, const char *area, const struct digest *key,
                          struct buffer *file);

/* Reads into `file`, cold or not, and gives a cursor over the body. Returns -ENOENT if there is no
 * such file, or -EBADMSG if it is damaged or of another format. */
int checksummed_file_load(int dir_fd, const char *area, const struct file_format *format,
                          const struct digest *key, struct buffer *file, struct cursor *ret);

/* Whether a file of any format has its checksum. */
bool checksummed_file_is_intact(struct span file);
