/* Linkers' names as people read them: C++, and both of Rust's manglings, without the hash. */
#pragma once

#include "libs/base/buffer.h"

/* Appends the name and a NUL, which lies outside `size`. One that is not mangled, is longer than
 * 8 KiB, or would grow past 64 KiB stays as it is. Returns whether it was demangled. */
bool demangle(const char *name, struct buffer *out);

/* Whether it starts as a mangled name does. */
static inline bool is_mangled(const char *name) {
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}
