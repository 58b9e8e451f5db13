/* The digest of the names in a directory.
 *
 * It is the XOR of a checksum for each name. Names are unique, so their order does not count, and a
 * name that is added a second time is taken out again. */
#pragma once

#include "libs/base/digest.h"

/* Zero is an empty directory. `type` is a DT_* value. */
void listing_toggle(struct digest *listing, const char *name, int type);
