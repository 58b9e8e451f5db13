/* What a service tells its catalog (catalog.h) about its entries, and about their limits. */
#pragma once

#include "libs/base/clock.h"
#include "libs/base/time_id.h"
#include "libs/blobstore/blobstore.h"

/* What retention needs to know of an entry. It never changes. */
struct catalog_facts {
    int64_t unix_ns; /* from which it ages */
    uint64_t size_bytes;
};

/* What differs between runs and profiles. The functions get the options' context. */
struct catalog_kind {
    /* For messages. */
    const char *noun;          /* "run" */
    const char *list_command;  /* "kiln trace list" */
    const char *list_method;   /* "ListRuns" */
    const char *empty_message; /* for "latest" when there is none */

    /* The parts AREA/ID lead a sweep to the entries that never got a summary. */
    const char *part_area;

    /* Reads them from the summary, and fails as catalog_read_summary does. It returns -EBADFD for a
     * summary of a later version. */
    int (*read_facts)(void *context, const char *id, struct catalog_facts *ret, struct error *err);
    /* Parts that are not there are no error. */
    int (*remove_parts)(void *context, const char *id, struct error *err);
    /* Optional. Adds the ids of entries that are yet to be stored, such as live profiles. They are
     * listed and can be the latest, but are neither counted nor removed. */
    int (*list_pending)(void *context, time_id_list *ids);
};

/* 0 is no limit. */
struct retention {
    uint64_t max_bytes;
    uint32_t max_age_secs;
};

/* What it points to must outlive the catalog. */
struct catalog_options {
    const struct catalog_kind *kind;
    void *context;
    struct blobstore *store;
    struct retention retention;
    uint64_t *expired_count;                /* counts the entries that retention removes */
    int64_t (*read_clock)(clockid_t clock); /* NULL for clock_read_ns */
};
