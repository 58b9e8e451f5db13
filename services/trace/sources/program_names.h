/* What a program's path and first arguments tell of it. `words` each end in NUL. */
#pragma once

#include "services/trace/run/draft.h"

/* Sets the name, the command line, the pattern and the role. */
int program_names_describe(struct draft *draft, struct span words, struct build_program *row);

/* Whether both run the same script or program, as when a script executes itself in another shell,
 * or has `env` find its interpreter. */
bool program_names_agree(struct span words, struct span other_words);
