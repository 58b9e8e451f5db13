/* The whole farm's statistics. Safe for any thread. */
#pragma once

#include "services/gateway/farm/farm.h"

/* Set the first three. Those who ask while a round is under way share it. */
struct overviews {
    struct farm *farm;
    pthread_mutex_t lock;
    pthread_cond_t finished;
    bool is_asking;
    struct overview *latest;
};
void overviews_cleanup(struct overviews *overviews);

struct overview;
/* One that is at most `max_age_ns` old will do. */
int overviews_get(struct overviews *overviews, int64_t max_age_ns, struct overview **ret);
GATEWAY(Overview) * overview_message(struct overview *overview);
void overview_free(struct overview *overview); /* of a reference; accepts NULL */
DEFINE_AUTO(overview)

/* For WatchOverview: its interval, and the age at which watchers share a round. */
static inline uint32_t watch_interval_ms(const GATEWAY(WatchOverviewRequest) * request) {
    return request->interval_ms == 0    ? 2000
           : request->interval_ms < 250 ? 250
                                        : request->interval_ms;
}
#define WATCH_AGE_NS(interval_ms) ((interval_ms)*INT64_C(500000))
