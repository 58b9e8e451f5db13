/* Searches of a source after its macros have been expanded, in any language. */
#pragma once

#include "services/cache/tools/path_review.h"

/* Whether it holds a new root. `way` tells the user how the path may have got there. */
bool expanded_text_leaks_root(struct path_review *review, struct span text, const char *way);

/* The assembler has its own includes, and its own macros to put them together. */
bool assembly_has_macros(struct span text);

/* Whether such a macro can replace bare words, even those of a path in a line marker. */
bool assembly_macros_replace_words(struct span text);

/* For `may_evade_prefix_map` of tool.h: whether a source seems to have either. */
bool assembly_may_be_in(const struct path_review *review, const struct reviewed_file *file);

/* Sets the cause for either, and returns true. */
bool path_leak_in_assembly(const struct path_review *review);
