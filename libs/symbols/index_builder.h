/* Reads a binary's symbols and debug info once, into the bytes that index.h opens. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/error.h"

/* The first file is the binary, its separate debug file, or the text of /proc/kallsyms. The others
 * are any that debug_files.h finds for it, and other copies with its build id, stripped or not.
 * Each must be aligned to 8 bytes. No other file is ever opened. Returns -EINVAL for damage.
 *
 * libdw's memory runs to the size of the debug info, and it has crashed on damaged input. So a
 * service does well to call this in a process of its own. */
int symbol_index_build(const struct span *files, size_t count, struct buffer *out,
                       struct error *err);
