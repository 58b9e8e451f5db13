/* Reads recordings into a draft. A reader gives what a cut-off file holds, with a warning, and
 * returns -EINVAL with the cause and the offset for a file that is wrong or damaged. */
#pragma once

#include "services/trace/sources/build.h"
#include "services/trace/sources/input.h"

enum content {
    CONTENT_NONE,
    CONTENT_EVENTS,
    CONTENT_SAMPLES,
    CONTENT_TABLE,
};

/* What the files of one import share. Set the first two, and leave the rest zero.
 * AUTO(sources) releases one. */
struct sources {
    struct draft *draft;
    /* Takes the text after each file's first table, if that has another, which is a run of its own.
     */
    struct buffer *later_tables;
    /* Private. */
    enum content content;
    bool may_lack_short_calls;
    size_t xray_log_count;
    bool has_paired_by_order;
    struct logged_build build;
};
void sources_cleanup(struct sources *sources);

/* What the client knows of a file, as in ImportFile. Zero is nothing. */
struct source_hints {
    bool is_unfiltered;
    bool starts_at_exec;
    bool is_paired;
    uint32_t binary; /* if it is paired: the draft's, or ID_NONE */
    uint64_t command_id;
};

/* Tells the format by the content, and reads the input to its end. */
int sources_read(struct sources *sources, const char *name, struct source_hints hints,
                 struct input *input);

/* After the last file: checks that the user's binaries fit, and does what finish.h says. */
int sources_finish(struct sources *sources, int events_fd);

/* --- For the readers. */

/* Times in JSON may be negative. A self-profile has this added too, so that the two line up. */
#define TIME_BIAS_NS (UINT64_C(1) << 62)

struct source {
    struct sources *all;
    struct draft *draft;
    struct input *input;
    struct source_hints hints;
    const struct nest *nest; /* for a command's profile; else NULL */
    bool is_cut;
    uint64_t cut_offset;
};

struct format {
    const char *name;
    enum content content;
    /* From the file's first 64 KiB. */
    bool (*recognizes)(struct span head);
    int (*read)(struct source *source);
};

extern const struct format build_log_format;
extern const struct format chrome_format;
extern const struct format perf_format;
extern const struct format perf_script_format;
extern const struct format probes_format;
extern const struct format self_profile_format;
extern const struct format summary_table_format;
extern const struct format xray_basic_format;
extern const struct format xray_fdr_format;

/* Returns -EINVAL. */
int source_damaged(const struct source *source, uint64_t offset, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Notes that nothing from `offset` on was read. Returns 0. */
int source_cut_off(struct source *source, uint64_t offset);

/* Adds the row for a compiler's profile. Under a command it gets that one's name. */
int source_add_compile(struct source *source, struct compile compile);

/* The binary that a recording names: one of the user's, one that the host finds, or else one
 * without an index. Refuses one of the user's that has the name but another build id. */
int64_t source_find_binary(struct source *source, const struct binary_request *wanted);
