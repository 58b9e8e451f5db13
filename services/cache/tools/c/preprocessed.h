/* Finds the part of a C preprocessor's output that the compiler could compute with.
 *
 * That is all of it but two things. Line markers only say where text came from. And an assertion
 * hands its file's name and its function's straight to a handler in the C or C++ library: while the
 * unit does not define that handler, such a string is in the object whole, or not at all. */
#pragma once

#include "libs/base/buffer.h"

/* Appends that part, with adjacent string literals joined and their escapes undone. Where __func__
 * can hold the name of a type, it is given as __PRETTY_FUNCTION__.
 *
 * Returns false if the text has a pragma by which gcc defines other macros when it compiles than
 * when it only preprocesses. */
bool preprocessed_filter(struct span text, struct buffer *out);
