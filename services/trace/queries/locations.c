#include "services/trace/queries/locations.h"

enum {
    MAX_ANSWER_BYTES = 3 << 20,
    FRAME_BYTES = 16,
    STRING_OVERHEAD_BYTES = 8,
};

/* Returns ID_NONE when out of memory. */
static uint32_t add_string(struct locations *found, const char *text, struct name_cache *names) {
    uint32_t *index = id_map_at(&found->indexes, (uintptr_t)text);
    bool is_new = index && *index == ID_NONE;
    if (is_new && (text = names ? name_cache_demangle(names, text, &found->texts) : text) &&
        vector_push(&found->strings, (char *)text) == 0)
        *index = (uint32_t)found->strings.count - 1;
    if (!index || *index == ID_NONE)
        return ID_NONE;
    if (is_new || found->counts_repeats)
        found->answer_bytes += STRING_OVERHEAD_BYTES + strlen(found->strings.items[*index]);
    return *index;
}

int locations_find(struct locations *found, const uint64_t *addresses, size_t count) {
    for (size_t i = 0; i < count && found->answer_bytes < MAX_ANSWER_BYTES; i++) {
        struct frame frames[MAX_INLINE_FRAMES];
        size_t frame_count = symbol_index_frames(found->index, addresses[i], frames);
        if (vector_push(&found->frame_counts, (uint32_t)frame_count) < 0)
            return -ENOMEM;
        for (const struct frame *frame = frames; frame < frames + frame_count; frame++) {
            uint32_t function = add_string(found, frame->function, found->names);
            uint32_t file = add_string(found, frame->file, NULL);
            if (function == ID_NONE || file == ID_NONE ||
                vector_add(&found->frames, function, file, frame->line, frame->column) < 0)
                return -ENOMEM;
        }
        found->answer_bytes += (frame_count + 1) * FRAME_BYTES;
    }
    return 0;
}

void locations_cleanup(struct locations *found) {
    vector_cleanup(&found->frame_counts);
    vector_cleanup(&found->frames);
    vector_cleanup(&found->strings);
    id_map_cleanup(&found->indexes);
    arena_cleanup(&found->texts);
}
