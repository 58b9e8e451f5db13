/* Fills and verifies an output while it has only its temporary name. Nobody else will change such a
 * file, which allows for quicker ways than those of result.h. */
#pragma once

#include "services/cache/action/result.h"

/* As artifact_is_in. */
bool staged_output_verify(const struct artifact *artifact, int fd);
/* As artifact_copy, into an empty file. */
int staged_output_fill(const struct artifact *artifact, int from, int to);
