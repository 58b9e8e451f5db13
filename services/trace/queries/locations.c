#include "services/trace/queries/locations.h"

#include "libs/base/utf8.h"
#include "libs/symbols/demangle.h"

enum {
    MAX_ANSWER_BYTES = 3 << 20,
    FRAME_BYTES = 16,
};

static uint32_t add_string(struct locations *found, const char *text, bool is_mangled) {
    struct buffer *strings = &found->strings;
    uint32_t *offset = id_map_at(&found->offsets, (uintptr_t)text);
    strings->failed |= !offset;
    if (strings->failed || *offset != ID_NONE)
        return strings->failed ? 0 : *offset;
    *offset = (uint32_t)strings->size;
    if (is_mangled)
        demangle(text, strings);
    else
        buffer_append(strings, text, strlen(text));
    buffer_append(strings, "", 1);
    if (!strings->failed)
        utf8_repair((char *)strings->data + *offset);
    return *offset;
}

int locations_find(struct locations *found, const struct symbol_index *index,
                   const uint64_t *addresses, size_t count) {
    int r = 0;
    size_t bytes = 0;
    for (size_t i = 0; i < count && bytes + found->strings.size < MAX_ANSWER_BYTES && r == 0; i++) {
        struct frame frames[MAX_INLINE_FRAMES];
        size_t frame_count = symbol_index_frames(index, addresses[i], frames);
        r = vector_push(&found->frame_counts, (uint32_t)frame_count);
        for (const struct frame *frame = frames; frame < frames + frame_count && r == 0; frame++) {
            uint32_t function = add_string(found, frame->function, !found->keeps_mangled);
            uint32_t file = add_string(found, frame->file, false);
            if (found->strings.failed || vector_push(&found->functions, function) < 0 ||
                vector_push(&found->files, file) < 0 ||
                vector_push(&found->lines, frame->line) < 0 ||
                vector_push(&found->columns, frame->column) < 0)
                return -ENOMEM;
            const char *strings = (const char *)found->strings.data;
            bytes += FRAME_BYTES +
                     (found->counts_repeats
                          ? FRAME_BYTES + strlen(strings + function) + strlen(strings + file)
                          : 0);
        }
    }
    return r;
}

void locations_cleanup(struct locations *found) {
    vector_cleanup(&found->frame_counts);
    vector_cleanup(&found->functions);
    vector_cleanup(&found->files);
    vector_cleanup(&found->lines);
    vector_cleanup(&found->columns);
    buffer_cleanup(&found->strings);
    id_map_cleanup(&found->offsets);
}
