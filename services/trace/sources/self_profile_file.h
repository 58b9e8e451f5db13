/* The container of rustc's self-profile, formats 8 and 9.
 *
 * After "MMPD" and the version come pages: a tag, a length of four bytes, and that many bytes. The
 * pages of a tag join into a stream, which starts with a magic number and the version again. A
 * string's id is its address in the stream of strings, or else a key into the index, which gives
 * that address. */
#pragma once

#include "services/trace/sources/source.h"
#include "services/trace/sources/window.h"

enum stream {
    STREAM_EVENTS,
    STREAM_STRINGS,
    STREAM_INDEX,
    STREAM_COUNT,
};

enum {
    STREAM_HEADER_BYTES = 8,
    MAX_LABELS = UINT16_MAX,
    LAST_INDEXED_ID = 100000001,
    IDS_IN_CHUNK = 1 << 16,
    KNOWN_ADDRESS_COUNT = 1 << 12,
};

/* AUTO(self_profile) releases one. */
struct self_profile {
    struct source *source;
    size_t id_bytes;
    struct self_profile_stream {
        uint64_t size;
        VECTOR(struct page {
            uint64_t start; /* in the stream */
            uint64_t offset;
            uint32_t size;
        })
        pages;
    } streams[STREAM_COUNT];
    /* Strings, each up to its first argument. The first is "<unknown>". */
    VECTOR(uint32_t) labels; /* ids in `texts` */
    struct string_table texts;
    uint64_t start_unix_ns;
    uint64_t process_id;
    char crate[128];

    /* Private. */
    struct window file;
    struct id_map label_indexes; /* by id in `texts` */
    /* The index would take 16 bytes for each query that ran, and its labels take two. */
    uint16_t *indexed_labels[LAST_INDEXED_ID / IDS_IN_CHUNK + 1];
    struct known_address {
        uint64_t address;
        uint16_t label;
    } known[KNOWN_ADDRESS_COUNT];
    struct buffer text;
};
void self_profile_cleanup(struct self_profile *profile);

/* Finds the pages, and reads the index and the metadata. */
int self_profile_open(struct source *source, struct self_profile *ret);

/* The bytes must be within the stream. */
int self_profile_copy(struct self_profile *profile, enum stream stream, uint64_t start, void *ret,
                      size_t size);
/* Where a byte of a stream is in the file. */
uint64_t self_profile_offset(const struct self_profile *profile, enum stream stream, uint64_t at);

/* The index among `labels` for a string's id, or a negative errno. */
int self_profile_label(struct self_profile *profile, uint64_t id);
