/* The ways of `kiln trace record`. Each prepares a command, and afterwards finds what it wrote. */
#pragma once

#include <limits.h>

#include "libs/trace_import/importer.h"

struct record_settings {
    struct flag_list functions;
    const char *pid;
    const char *duration_secs;
    const char *buffer_size;
    const char *event;
    const char *frequency;
    const char *call_graph;
};

/* AUTO(recording) releases one. */
struct recording {
    const struct record_settings *settings;
    char *const *command; /* the user's; may be empty if there is a pid */
    char dir[PATH_MAX];   /* empty at first, and removed after the import */
    struct arena arena;
    struct flag_list arguments; /* of what is run, before the user's command */
    struct flag_list variables; /* NAME=VALUE, for it alone */
    struct flag_list observer;  /* if there is one: as observer.h takes it */
    struct import_order order;
    bool is_out_of_memory;
};
void recording_cleanup(struct recording *recording);

/* The text lasts as long as the recording, and is added to `list` unless that is NULL. */
const char *recording_add_text(struct recording *recording, struct flag_list *list,
                               const char *format, ...) __attribute__((format(printf, 3, 4)));

struct recorder {
    int (*prepare)(struct recording *recording, struct error *err);
    /* Fills in the order. Returns -ESRCH if the user's command never ran. */
    int (*collect)(struct recording *recording, struct error *err);
};

extern const struct recorder xray_recorder;
extern const struct recorder perf_recorder;
extern const struct recorder ebpf_recorder;
