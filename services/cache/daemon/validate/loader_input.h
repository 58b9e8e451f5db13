/* Checks an input of the kind INPUT_LOADER_CACHE (action/loader_cache.h). */
#pragma once

#include "services/cache/daemon/validate/input_check.h"

/* Fills in the digest. Returns false if the file has changed since it had the input's stamp. */
bool loader_input_fill_digest(const struct validator *validator, struct input *input);

/* True for an input of any other kind. Takes the new stamp if only that has changed. */
bool loader_input_matches(const struct validator *validator, struct input *input);
