#include "services/cache/tools/formats/section.h"

void section_set_name(struct section *section, struct span name) {
    size_t length = name.size < SECTION_NAME_BYTES ? name.size : SECTION_NAME_BYTES - 1;
    memcpy(section->name, name.data, length);
    section->name[length] = '\0';
}

struct span object_part(struct span file, uint64_t offset, uint64_t size, struct cursor *in) {
    struct cursor there = cursor_at(file, offset);
    struct span part = cursor_take(&there, size);
    in->failed |= there.failed;
    return part;
}
