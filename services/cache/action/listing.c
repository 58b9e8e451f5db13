#include "services/cache/action/listing.h"

#include <limits.h>

#include "libs/base/checksum.h"

void listing_toggle(struct digest *listing, const char *name, int type) {
    char text[1 + NAME_MAX] = {(char)type};
    size_t length = strnlen(name, NAME_MAX);
    memcpy(text + 1, name, length);
    struct checksum part = checksum_of((struct span){text, 1 + length});
    for (size_t i = 0; i < sizeof(part.bytes); i++)
        listing->bytes[i] ^= part.bytes[i];
}
