/* Rust's legacy mangling: a nested name of C++ that ends in a hash, with escapes such as $LT$ and
 * $u7b$. libiberty gives up on a component at its first letter outside ASCII. */
#pragma once

#include <stdbool.h>

#include "libs/base/buffer.h"

/* Appends the name without its hash. If it is none of these, returns false, and may have appended
 * a part. */
bool rust_legacy_demangle(const char *name, struct buffer *out);
