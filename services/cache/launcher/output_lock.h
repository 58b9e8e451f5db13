/* Delivers an OUTPUT_LOCK: see result.h. */
#pragma once

#include "services/cache/action/result.h"

/* Creates the file, locked from its first moment. Returns the descriptor that holds the lock, or
 * -EEXIST if another run has come first, and so may have written the files that they share. */
int output_lock_take(const struct output *output);
