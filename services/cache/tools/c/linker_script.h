/* Whether a text that a linker reads treats an input file alike under any absolute path. */
#pragma once

#include "libs/base/buffer.h"

/* False for a script that sorts files by name, or picks them by a pattern that could match a
 * directory's name. */
bool linker_script_is_blind(struct span text);

/* Whether it may take some of its output sections from other files. Such a file has no SECTIONS of
 * its own, and is to be judged with LINKER_SCRIPT_OPENING before it. */
#define LINKER_SCRIPT_OPENING "SECTIONS {\n"
bool linker_script_has_fragments(struct span text);

/* Whether a relative path in the text could lead from a directory above the root into it, as
 * INPUT(project/x.o) does under -L/home/me. */
bool linker_script_may_enter(struct span text, const char *root);
