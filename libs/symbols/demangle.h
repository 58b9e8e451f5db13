/* Linkers' names as people read them: C++, and both of Rust's manglings, without the hash. */
#pragma once

#include "libs/base/buffer.h"

/* Appends the name and a NUL, which lies outside `size`. One that is not mangled, is longer than
 * 8 KiB, or would grow past 64 KiB stays as it is. Returns whether it was demangled. */
bool demangle(const char *name, struct buffer *out);
