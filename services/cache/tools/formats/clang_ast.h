/* clang's precompiled headers and modules, which are LLVM bitstreams. */
#pragma once

#include "libs/base/buffer.h"

enum {
    /* Enough for what comes before the control block, and for its first record. */
    CLANG_AST_HEAD_BYTES = 256 * 1024,
};

/* Whether the start of a file shows a PCH that was made with -fno-pch-timestamp. It has no mtimes,
 * and clang compares none when it uses it. False for anything that is not understood. */
bool clang_ast_lacks_timestamps(struct span head);
