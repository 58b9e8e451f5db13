/* A depfile as the compiler would have written it in another checkout: where lines break depends on
 * the length of the paths. */
#pragma once

#include "services/cache/daemon/checkouts/relocate.h"

/* `traits` tell the compiler. Returns false for a file that it would not have laid out so. */
bool depfile_move(const struct move *move, unsigned traits, struct span text, struct buffer *out);
