/* How each file that holds entries or hints begins, here and in a shared store: eight letters for
 * its kind, the version of its format, and the key that names the file. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/digest.h"

struct file_format {
    char magic[8];
    unsigned version;
};

static inline void file_format_put_header(const struct file_format *format,
                                          const struct digest *key, struct buffer *out) {
    buffer_append(out, format->magic, sizeof(format->magic));
    buffer_put_number(out, format->version);
    buffer_append(out, key, sizeof(*key));
}
