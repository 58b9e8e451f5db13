/* The container of perf.data, as a file or from a pipe: its events, build ids and records. */
#pragma once

#include <linux/perf_event.h>

#include "services/trace/sources/source.h"
#include "services/trace/sources/window.h"

struct perf_event {
    struct perf_event_attr attributes;
    char name[128];
};

/* One that the kernel made. */
struct perf_record {
    uint64_t time_ns;
    /* Its offset in the file; or, past the file's size, among the unpacked ones. */
    uint64_t place : 48;
    uint64_t size : 16;
};

/* AUTO(perf_file) releases one. */
struct perf_file {
    struct source *source;
    VECTOR(struct perf_event) events;
    struct id_map event_indexes; /* by the ids that records carry */
    struct string_table paths;
    struct id_map build_id_indexes; /* by path */
    VECTOR(struct build_id) build_ids;
    VECTOR(struct perf_record) records; /* in time order */
    bool is_x86_64;                     /* or not known to be another */

    /* Private. */
    struct window file;
    struct window unpacked;
    VECTOR(struct perf_record) packed; /* their contents alone */
    size_t packed_count;               /* of those that have been unpacked */
    uint64_t first_packed_offset;
};

int perf_file_read(struct source *source, struct perf_file *ret);
void perf_file_cleanup(struct perf_file *file);

/* Gives a record's header, and what follows that, which lasts until the next call. */
struct cursor perf_file_record(struct perf_file *file, struct perf_record record,
                               struct perf_event_header *ret);
/* Returns the cause if the disk failed, which makes records seem damaged, and else `result`. */
int perf_file_check(const struct perf_file *file, int result);
/* Returns -EINVAL. */
int perf_file_damaged(const struct perf_file *file, uint64_t place, const char *cause);

/* NULL if the record names none that the file has. */
const struct perf_event *perf_file_event_of(const struct perf_file *file, uint32_t type,
                                            struct span body);
