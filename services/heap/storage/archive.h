/* A whole profile as one stream of bytes, to take it to another machine.
 *
 * It is ARCHIVE_MAGIC, and then sized fields as buffer.h encodes them: for each process that has
 * stacks, in their order, those as stacks_encode gives them; and last the profile, as
 * profile_encode gives it. */
#pragma once

#include "services/heap/storage/profiles.h"

/* Its last byte is the version. */
#define ARCHIVE_MAGIC "KILNHEAP\1"

int archive_write(struct profiles *profiles, struct profile *profile, span_sink *sink,
                  void *context, struct error *err);

/* Reads all of it, and gives the profile. Returns -EINVAL unless it is sound. */
int archive_check(struct span archive, struct profile *ret, struct error *err);
/* After that. It does nothing, and returns 1, if a profile has that id. */
int archive_store(struct profiles *profiles, struct span archive, struct profile *profile,
                  struct error *err);
