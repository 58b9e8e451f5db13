#include "services/cache/daemon/remote/wait_policy.h"

#include "libs/base/lock.h"
#include "libs/base/text.h"

#define FAR_NS (15 * NS_PER_MS)
#define SAMPLE_LIFE_NS (60 * NS_PER_SECOND)
#define FIRST_CREDIT_NS (250 * NS_PER_MS)
#define MAX_CREDIT_NS (2 * NS_PER_SECOND)
#define MAX_RUN_NS (3600 * NS_PER_SECOND)

enum {
    /* The first ones include the making of a connection. */
    MIN_SAMPLE_COUNT = 3,
    RUN_TIME_PER_CREDIT = 20,
    /* The tool, two forms of the directory, and the first words. */
    CLASS_WORD_COUNT = 6,
};

/* A link or a step has no source, and could take any time. */
static uint64_t class_of(const struct search *search) {
    struct cursor in = cursor_over(search->query.command);
    bool has_source = search->subject[0] == '/';
    for (int i = 0; i < (has_source ? 1 : CLASS_WORD_COUNT) && in.rest.size > 0 && !in.failed; i++)
        cursor_sized(&in);
    struct checksum parts[] = {
        checksum_of(
            (struct span){search->query.command.data, search->query.command.size - in.rest.size}),
        checksum_of(span_of_text(strrchr(path_basename(search->subject), '.') ?: "")),
    };
    uint64_t id;
    memcpy(&id, checksum_of((struct span){parts, sizeof(parts)}).bytes, sizeof(id));
    return id;
}

static uint64_t measure_source(const struct search *search) {
    struct stat status;
    return search->subject[0] == '/' && stat(search->subject, &status) == 0
               ? (uint64_t)status.st_size
               : 0;
}

/* The least, since a busy machine only adds to it. */
static int64_t least_sample_ns(const struct wait_policy *policy) {
    int64_t least_ns = INT64_MAX;
    for (size_t i = 0; i < policy->sample_count && i < ROUND_TRIP_SAMPLE_COUNT; i++)
        least_ns = policy->samples_ns[i] < least_ns ? policy->samples_ns[i] : least_ns;
    return least_ns;
}

struct forecast wait_policy_forecast(struct wait_policy *policy, const struct search *search) {
    uint64_t id = class_of(search);
    uint64_t source_bytes = measure_source(search);
    HOLD(&policy->mutex);
    const struct command_class *class = &policy->classes[id % COMMAND_CLASS_COUNT];
    bool is_known = class->id == id && source_bytes <= 2 * class->max_source_bytes + 1024;
    int64_t run_ns = is_known ? class->mean_ns : 0;
    bool is_measured = policy->sample_count >= MIN_SAMPLE_COUNT &&
                       clock_monotonic_ns() - policy->latest_sample_ns < SAMPLE_LIFE_NS;
    int64_t trip_ns = is_measured ? least_sample_ns(policy) : 0;
    bool is_far = trip_ns >= FAR_NS;
    bool pays = 2 * run_ns >= 3 * trip_ns &&
                (policy->debt_ns < FIRST_CREDIT_NS || run_ns >= RUN_TIME_PER_CREDIT * trip_ns);
    return (struct forecast){!is_far || !is_known || pays, run_ns, trip_ns, is_far};
}

int64_t wait_policy_distance_ns(struct wait_policy *policy) {
    HOLD(&policy->mutex);
    int64_t trip_ns = least_sample_ns(policy);
    return policy->sample_count >= MIN_SAMPLE_COUNT && trip_ns >= FAR_NS ? trip_ns : 0;
}

bool wait_policy_wants_samples(struct wait_policy *policy) {
    HOLD(&policy->mutex);
    return policy->sample_count < MIN_SAMPLE_COUNT;
}

void wait_policy_note_round_trip(struct wait_policy *policy, int64_t duration_ns) {
    HOLD(&policy->mutex);
    policy->samples_ns[policy->sample_count++ % ROUND_TRIP_SAMPLE_COUNT] = duration_ns;
    policy->latest_sample_ns = clock_monotonic_ns();
}

static void add_debt(struct wait_policy *policy, int64_t debt_ns) {
    debt_ns += policy->debt_ns;
    debt_ns = debt_ns < MAX_CREDIT_NS ? debt_ns : MAX_CREDIT_NS;
    policy->debt_ns = debt_ns > -MAX_CREDIT_NS ? debt_ns : -MAX_CREDIT_NS;
}

/* The figure may come from another machine. */
static int64_t bound(uint64_t duration_ns) {
    return duration_ns < MAX_RUN_NS ? (int64_t)duration_ns : MAX_RUN_NS;
}

void wait_policy_note_run(struct wait_policy *policy, const struct search *search, uint64_t run_ns,
                          bool has_run_here) {
    uint64_t id = class_of(search);
    uint64_t source_bytes = measure_source(search);
    HOLD(&policy->mutex);
    struct command_class *class = &policy->classes[id % COMMAND_CLASS_COUNT];
    if (class->id != id)
        *class = (struct command_class){id, .mean_ns = bound(run_ns)};
    class->mean_ns += (bound(run_ns) - class->mean_ns) / 4;
    if (source_bytes > class->max_source_bytes)
        class->max_source_bytes = source_bytes;
    if (has_run_here)
        add_debt(policy, -bound(run_ns) / RUN_TIME_PER_CREDIT);
}

void wait_policy_note_lookup(struct wait_policy *policy, int64_t wait_ns, uint64_t saved_ns) {
    HOLD(&policy->mutex);
    add_debt(policy, wait_ns - bound(saved_ns));
}
