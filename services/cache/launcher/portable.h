/* A command as it would read in any checkout. */
#pragma once

#include "services/cache/action/root.h"

/* Appends a query's command (protocol.h) with marks in the place of the roots. */
void portable_encode(struct span command, const struct roots *roots, struct buffer *out);
