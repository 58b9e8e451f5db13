/* What to record, and how. */
#pragma once

#include "libs/trace_import/importer.h"

enum record_method {
    RECORD_METHOD_XRAY,
    RECORD_METHOD_PERF,
    RECORD_METHOD_EBPF,
};

/* The texts are as the flags of `kiln trace record` have them, or NULL for a default. They go to
 * perf or to kiln-probe unread. */
struct record_options {
    enum record_method method;
    char *const *command;         /* ends in NULL; it is empty with a `pid` */
    struct import_options import; /* has the services and the feedback too */

    /* For perf and eBPF. */
    const char *pid;
    const char *duration_secs; /* with a `pid` */

    /* For eBPF. */
    struct flag_list functions;
    const char *buffer_size;

    /* For perf. */
    const char *event;
    const char *frequency;
    const char *call_graph;
};
