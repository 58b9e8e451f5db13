/* The shared stores that this daemon's launchers have named. Each command goes by its own
 * launcher's variables, so one daemon serves builds with different stores, tokens, or none. Safe
 * for any thread.
 */
#pragma once

#include "services/cache/daemon/remote/remote_fetch.h"
#include "services/cache/daemon/remote/uploader.h"

enum {
    /* At a time. One that is not in use makes way for a new one. */
    MAX_REMOTES = 16,
};

struct farm_options {
    int dir_fd; /* KILN_DIR */
    const struct validator *validator;
    struct counters *counters;
    struct maintenance *maintenance;
};

struct farm;
int farm_new(const struct farm_options *options, struct farm **ret);
/* Accepts NULL. */
void farm_free(struct farm *farm);

/* See remote_fetch. Sets `notice` if the user should hear why the store is of no use. */
struct entry *remote_lookup(struct farm *farm, const struct adopter *adopter, struct error *notice);

/* Has the entry uploaded, unless it must stay here. `conditions` are those that count for it. */
void remote_publish(struct farm *farm, const struct search *search, const struct result *result,
                    const struct digest *identity, unsigned conditions);

/* The same for an entry that has moved here, and so spares further machines the expansion. */
void remote_publish_proof(struct farm *farm, const struct search *search,
                          const struct result *result, const struct digest *identity);

/* See uploader_flush. Called again with the same report, it brings that up to date. */
void farm_flush(struct farm *farm, int64_t deadline_ns, struct flush_report *report);
/* Whether uploads are going out. */
bool farm_is_busy(struct farm *farm);

struct farm_row {
    struct remote_status status;
    uint64_t pending_count;
};
/* Fills up to MAX_REMOTES rows, and returns their number. */
size_t farm_list(struct farm *farm, struct farm_row *ret);
