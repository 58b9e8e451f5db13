/* Writes pprof's profile.proto, in gzip, a field at a time, so that it streams.
 *
 * A writer remembers its first failure, and does nothing after it. Each function has one location,
 * and the two share an id, which is never 0. */
#pragma once

#include <zlib.h>

#include "libs/base/buffer.h"

/* Set the sink, and leave the rest zero. It must not move. AUTO(pprof) releases one. */
struct pprof {
    span_sink *sink;
    void *context;
    int result;

    /* Private. */
    z_stream gzip;
    uint64_t string_count;
    struct buffer plain;
    struct buffer message;
    struct buffer inner;
};
void pprof_cleanup(struct pprof *pprof);

void pprof_start(struct pprof *pprof, const char *program, uint64_t duration_ns);
/* In the order of each sample's values. Readers show the last, unless one is the default. */
void pprof_add_type(struct pprof *pprof, const char *type, const char *unit, bool is_default);
void pprof_add_function(struct pprof *pprof, uint64_t id, const char *name, const char *file,
                        uint64_t line);

/* Before each sample, its functions from the innermost on. */
void pprof_add_frame(struct pprof *pprof, uint64_t id);
void pprof_add_sample(struct pprof *pprof, const uint64_t *values, size_t count);

/* Returns the first failure. */
int pprof_finish(struct pprof *pprof);
