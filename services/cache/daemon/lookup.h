/* Finds the result of a command among the sources of entries (entry_source.h). */
#pragma once

#include "services/cache/action/expansion.h"
#include "services/cache/daemon/cache.h"

struct hit {
    struct digest key;
    struct buffer encoded;              /* the result, as the launcher gets it */
    struct result result;               /* the same, decoded; empty if it is damaged */
    struct buffer inputs;               /* for a build's log */
    struct tally tally;                 /* the daemon's phases */
    struct output outputs[MAX_OUTPUTS]; /* for `result`. It must come last */
};

/* Use this and no initializer, which would spend a hit's time on clearing `outputs`. */
void hit_init(struct hit *hit);
void hit_cleanup(struct hit *hit);

/* These serve LOOKUP and SEARCH of protocol.h. They return 1 on a hit, which counts once it has
 * been delivered. */
int cache_lookup(struct cache *cache, const struct query *query, struct hit *hit);
int cache_search(struct cache *cache, const struct search *request, struct expander *expander,
                 struct hit *hit, struct cause *ret_cause, struct error *notice);
void cache_count_hit(struct cache *cache, const struct hit *hit, const struct delivery *delivery);
