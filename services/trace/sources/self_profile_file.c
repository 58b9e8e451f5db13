#include "services/trace/sources/self_profile_file.h"

#include <inttypes.h>
#include <stdio.h>

#include "libs/base/cleanup.h"

#define UNKNOWN "<unknown>"

enum {
    PAGE_HEADER_BYTES = 5,
    MAX_PAGES = 1 << 20,
    METADATA_ID = LAST_INDEXED_ID,
    FIRST_ADDRESS_ID = LAST_INDEXED_ID + 2,
    STRING_END = 0xff,
    STRING_REFERENCE = 0xfe,
    ARGUMENT_START = 0x1e,
    MAX_LABEL_BYTES = 1024,
    MAX_METADATA_BYTES = 65536,
    MAX_REFERENCES = 64,
    PIECE_BYTES = 128,
    AHEAD_BYTES = 2048,
    INDEX_BYTES_AT_ONCE = 32768,
};

void self_profile_cleanup(struct self_profile *profile) {
    window_cleanup(&profile->file);
    for (size_t i = 0; i < STREAM_COUNT; i++)
        vector_cleanup(&profile->streams[i].pages);
    vector_cleanup(&profile->labels);
    string_table_cleanup(&profile->texts);
    id_map_cleanup(&profile->label_indexes);
    for (size_t i = 0; i < ARRAY_SIZE(profile->indexed_labels); i++)
        free(profile->indexed_labels[i]);
    buffer_cleanup(&profile->text);
}

/* --- Streams. */

static const struct page *page_at(const struct self_profile_stream *stream, uint64_t at) {
    return stream->pages.items - 1 +
           COUNT_LEADING(i, stream->pages.count, stream->pages.items[i].start <= at);
}

uint64_t self_profile_offset(const struct self_profile *profile, enum stream stream, uint64_t at) {
    const struct page *page = page_at(&profile->streams[stream], at);
    return page->offset + at - page->start;
}

int self_profile_copy(struct self_profile *profile, enum stream stream, uint64_t start, void *ret,
                      size_t size) {
    for (size_t done = 0, part; done < size; done += part) {
        const struct page *page = page_at(&profile->streams[stream], start + done);
        uint64_t within = start + done - page->start;
        part = size - done < page->size - within ? size - done : page->size - within;
        struct cursor in = window_at(&profile->file, page->offset + within, part, AHEAD_BYTES);
        cursor_copy(&in, (char *)ret + done, part);
    }
    return window_check(&profile->file, profile->source->draft->err);
}

static int find_pages(struct self_profile *profile) {
    struct source *source = profile->source;
    uint64_t end = profile->file.size;
    for (uint64_t offset = STREAM_HEADER_BYTES, count = 0; offset < end; count++) {
        struct cursor in = window_at(&profile->file, offset, PAGE_HEADER_BYTES, 0);
        uint64_t tag = cursor_fixed(&in, 1), size = cursor_fixed(&in, 4);
        if (in.failed)
            return source_cut_off(source, offset);
        if (tag >= STREAM_COUNT || size == 0)
            return source_damaged(
                source, offset, "a page has the tag %" PRIu64 " and %" PRIu64 " bytes", tag, size);
        if (count == MAX_PAGES)
            return error_set(source->draft->err, -EFBIG, "more than %d pages", MAX_PAGES);
        offset += PAGE_HEADER_BYTES;
        if (size > end - offset)
            source_cut_off(source, offset + (size = end - offset));
        struct self_profile_stream *stream = &profile->streams[tag];
        if (size > 0 && vector_add(&stream->pages, stream->size, offset, (uint32_t)size) < 0)
            return -ENOMEM;
        stream->size += size;
        offset += size;
    }
    return 0;
}

static int check_streams(struct self_profile *profile) {
    static const char *const magics[] = {"MMES", "MMSD", "MMSI"};
    for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
        char magic[4];
        if (profile->streams[stream].size < STREAM_HEADER_BYTES) {
            source_cut_off(profile->source, profile->file.size);
            continue;
        }
        int r = self_profile_copy(profile, stream, 0, magic, sizeof(magic));
        if (r < 0 || memcmp(magic, magics[stream], sizeof(magic)) != 0)
            return r
                       ?: source_damaged(profile->source, self_profile_offset(profile, stream, 0),
                                         "a stream does not start with %s", magics[stream]);
    }
    return 0;
}

/* --- Strings. */

static int indexed_label(const struct self_profile *profile, uint64_t id) {
    const uint16_t *chunk =
        id <= LAST_INDEXED_ID ? profile->indexed_labels[id / IDS_IN_CHUNK] : NULL;
    return chunk ? chunk[id % IDS_IN_CHUNK] : 0;
}

struct limits {
    size_t bytes;
    unsigned references;
};

static int add_string(struct self_profile *profile, uint64_t address, struct limits *limits);

static int add_reference(struct self_profile *profile, uint64_t id, struct limits *limits) {
    if (id >= FIRST_ADDRESS_ID)
        return add_string(profile, id - FIRST_ADDRESS_ID, limits);
    uint32_t text = profile->labels.items[indexed_label(profile, id)];
    return buffer_sink(&profile->text, span_of_text(string_table_text(&profile->texts, text)));
}

/* Appends to `text`. Returns 1 once that is whole, or long enough; and -ERANGE if the stream ends
 * too soon. */
static int add_string(struct self_profile *profile, uint64_t address, struct limits *limits) {
    uint64_t end = profile->streams[STREAM_STRINGS].size;
    int r = 0;
    while (r == 0 && profile->text.size < limits->bytes) {
        uint8_t piece[PIECE_BYTES];
        if (address >= end)
            return -ERANGE;
        size_t size = end - address < sizeof(piece) ? end - address : sizeof(piece), length = 0;
        if ((r = self_profile_copy(profile, STREAM_STRINGS, address, piece, size)) < 0)
            return r;
        while (length < size && piece[length] < STRING_REFERENCE && piece[length] != ARGUMENT_START)
            length++;
        buffer_append(&profile->text, piece, length);
        if (length < size && piece[length] != STRING_REFERENCE)
            return piece[length] == ARGUMENT_START;
        address += length;
        if (length > 0)
            continue;
        struct cursor in = cursor_at((struct span){piece, size}, 1);
        uint64_t id = cursor_fixed(&in, profile->id_bytes);
        if (!in.failed && limits->references-- == 0)
            return source_damaged(
                profile->source, self_profile_offset(profile, STREAM_STRINGS, address),
                "a string refers to itself, or to more than %d others", MAX_REFERENCES);
        r = in.failed ? -ERANGE : add_reference(profile, id, limits);
        address += 1 + profile->id_bytes;
    }
    return r ?: 1;
}

/* Strings are written in order, so one that is missing was lost with the file's end. */
static int read_string(struct self_profile *profile, uint64_t address, size_t max_bytes) {
    profile->text.size = 0;
    int r = add_string(profile, address, &(struct limits){max_bytes, MAX_REFERENCES});
    if (r == -ERANGE) {
        profile->text.size = 0;
        r = source_cut_off(profile->source, profile->file.size);
    }
    return r < 0 ? r : buffer_sink(&profile->text, (struct span){"", 1});
}

static int add_label(struct self_profile *profile, const char *text) {
    uint32_t id = string_table_add(&profile->texts, span_of_text(*text ? text : UNKNOWN));
    uint32_t index = id_map_find(&profile->label_indexes, id);
    if (index != ID_NONE || id == 0)
        return id ? (int)index : -ENOMEM;
    if ((index = (uint32_t)profile->labels.count) == MAX_LABELS)
        return error_set(profile->source->draft->err, -EFBIG, "more than %d labels", MAX_LABELS);
    return vector_push(&profile->labels, id) ?: id_map_set(&profile->label_indexes, id, index) ?: (int)index;
}

static int label_at(struct self_profile *profile, uint64_t address) {
    struct known_address *known = &profile->known[address % KNOWN_ADDRESS_COUNT];
    if (known->address == address)
        return known->label;
    int r = read_string(profile, address, MAX_LABEL_BYTES)
                ?: add_label(profile, (const char *)profile->text.data);
    if (r >= 0)
        *known = (struct known_address){address, (uint16_t)r};
    return r;
}

int self_profile_label(struct self_profile *profile, uint64_t id) {
    return id < FIRST_ADDRESS_ID ? indexed_label(profile, id)
                                 : label_at(profile, id - FIRST_ADDRESS_ID);
}

/* --- The index. */

static const char *after(const char *text, const char *words) {
    const char *found = strstr(text, words);
    return found ? found + strlen(words) + strspn(found + strlen(words), " :=") : "";
}

/* It is JSON, but for the command, which older versions do not escape. */
static int read_metadata(struct self_profile *profile, uint64_t address) {
    int r = read_string(profile, address, MAX_METADATA_BYTES);
    const char *text = r < 0 ? "" : (const char *)profile->text.data;
    /* Sums of times must not overflow. */
    profile->start_unix_ns = strtoull(after(text, "\"start_time\""), NULL, 10) & (UINT64_MAX >> 2);
    profile->process_id = (uint32_t)strtoull(after(text, "\"process_id\""), NULL, 10);
    const char *crate = after(text, "--crate-name");
    snprintf(profile->crate, sizeof(profile->crate), "%.*s", (int)strcspn(crate, " \""), crate);
    return r;
}

static int add_index_entry(struct self_profile *profile, struct cursor *in, uint64_t at) {
    uint64_t id = cursor_fixed(in, profile->id_bytes);
    uint64_t address = cursor_fixed(in, profile->id_bytes);
    if (id > LAST_INDEXED_ID)
        return source_damaged(profile->source, self_profile_offset(profile, STREAM_INDEX, at),
                              "the index of strings has the impossible id %" PRIu64, id);
    if (id == METADATA_ID)
        return read_metadata(profile, address);
    uint16_t **chunk = &profile->indexed_labels[id / IDS_IN_CHUNK];
    int label = *chunk || (*chunk = calloc(IDS_IN_CHUNK, sizeof(**chunk)))
                    ? label_at(profile, address)
                    : -ENOMEM;
    if (label >= 0)
        (*chunk)[id % IDS_IN_CHUNK] = (uint16_t)label;
    return label < 0 ? label : 0;
}

static int read_index(struct self_profile *profile) {
    uint64_t end = profile->streams[STREAM_INDEX].size;
    size_t entry_bytes = 2 * profile->id_bytes;
    uint8_t bytes[INDEX_BYTES_AT_ONCE];
    int r = 0;
    for (uint64_t at = STREAM_HEADER_BYTES; r == 0 && at + entry_bytes <= end;) {
        size_t size = end - at < sizeof(bytes) ? end - at : sizeof(bytes);
        r = self_profile_copy(profile, STREAM_INDEX, at, bytes, size)
                ?: draft_report(profile->source->draft, "reading labels", at, end);
        for (struct cursor in = cursor_over((struct span){bytes, size});
             r == 0 && in.rest.size >= entry_bytes; at += entry_bytes)
            r = add_index_entry(profile, &in, at);
    }
    return r;
}

int self_profile_open(struct source *source, struct self_profile *ret) {
    *ret = (struct self_profile){.source = source};
    int r =
        window_open(source->input, source->draft->host.spool_dir, &ret->file, source->draft->err);
    if (r < 0)
        return r;
    struct cursor in = window_at(&ret->file, 4, 4, 0);
    uint64_t version = cursor_fixed(&in, 4);
    if (in.failed)
        return source_damaged(source, ret->file.size,
                              "the file ends within a self-profile's header");
    if (version != 8 && version != 9)
        return source_damaged(
            source, 4, "a self-profile of format %" PRIu64 ", where Kiln reads 8 and 9", version);
    ret->id_bytes = version == 8 ? 4 : 8;
    return add_label(ret, UNKNOWN) ?: find_pages(ret) ?: check_streams(ret) ?: read_index(ret);
}
