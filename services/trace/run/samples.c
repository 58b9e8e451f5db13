#include "services/trace/run/samples.h"

#include "libs/base/cleanup.h"
#include "services/trace/run/draft.h"
#include "services/trace/run/sample_totals.h"

/* Keeps sums within 64 bits. */
#define MAX_WEIGHT (UINT64_C(1) << 38)

void samples_cleanup(struct samples *samples) {
    VECTOR_EACH (event, &samples->events) {
        profile_cleanup(&event->profile);
        tree_index_cleanup(&event->index);
    }
    vector_cleanup(&samples->events);
    vector_cleanup(&samples->all);
}

int64_t samples_event(struct draft *draft, struct span name, uint64_t frequency) {
    struct samples *samples = &draft->samples;
    name.size = name.size < MAX_FILE_NAME_BYTES ? name.size : MAX_FILE_NAME_BYTES;
    VECTOR_EACH (event, &samples->events)
        if (span_equal(name, span_of_text(event->name)))
            return event - samples->events.items;
    if (samples->events.count == MAX_SAMPLED_EVENTS)
        return error_set(draft->err, -EFBIG, "a run has %d kinds of sampled event at most",
                         MAX_SAMPLED_EVENTS);
    int r = vector_add(&samples->events, draft_copy(draft, name), .frequency = frequency)
                ?: tree_start(&vector_last(&samples->events)->profile);
    return r < 0 ? r : (int64_t)samples->events.count - 1;
}

int samples_add(struct draft *draft, struct sample sample, const uint32_t *functions,
                size_t count) {
    struct samples *samples = &draft->samples;
    if (samples->all.count == MAX_SAMPLES)
        return error_set(draft->err, -EFBIG, "a run has %d samples at most", MAX_SAMPLES);
    struct sampled_event *event = &samples->events.items[sample.event];
    struct profile *profile = &event->profile;
    size_t others = samples->node_count - (profile->nodes.count - 1);
    size_t max_nodes = others < MAX_SAMPLE_NODES ? MAX_SAMPLE_NODES - others : 0;
    int64_t node = 0;
    while (count > 0 && node >= 0)
        node = tree_child(profile, &event->index, (uint32_t)node, functions[--count], max_nodes);
    if (node == -ENOBUFS) {
        samples->cut_stack_count++;
        node = tree_child(profile, &event->index, 0, functions[0], SIZE_MAX);
    }
    samples->node_count = others + profile->nodes.count - 1;
    sample.node = (uint32_t)node;
    sample.order = (uint32_t)samples->all.count;
    sample.weight = sample.weight < MAX_WEIGHT ? sample.weight : MAX_WEIGHT;
    uint64_t binary = draft->run.functions.items[functions[0]].binary;
    if (binary != ID_NONE)
        draft->binaries.items[binary]->message.record_count++;
    return node < 0 ? (int)node : vector_push(&samples->all, sample);
}

/* --- From weights to time. */

static bool is_clock(const struct sampled_event *event) {
    return strncmp(event->name, "cpu-clock", 9) == 0 || strncmp(event->name, "task-clock", 10) == 0;
}

static int compare_rates(const void *a, const void *b) {
    return COMPARE(*(const double *)a, *(const double *)b);
}

/* Without a frequency, the median over a thread's consecutive samples leaves its sleeps out. */
static double find_ns_per_weight(const struct draft *draft, uint32_t index) {
    const struct sampled_event *event = &draft->samples.events.items[index];
    if (is_clock(event) || event->weight == 0)
        return 1;
    if (event->frequency)
        return 1e9 / (double)event->frequency * (double)event->sample_count / (double)event->weight;
    AUTO(memory) uint64_t *previous = calloc(draft->run.threads.count, sizeof(*previous));
    AUTO(vector) VECTOR(double) rates = {0};
    VECTOR_EACH (sample, &draft->samples.all) {
        if (!previous || sample->event != index || sample->weight == 0)
            continue;
        uint64_t since = MOVE_LEAVING(previous[sample->thread], sample->time_ns);
        if (since && since < sample->time_ns &&
            vector_push(&rates, (double)(sample->time_ns - since) / (double)sample->weight) < 0)
            break;
    }
    vector_sort(&rates, compare_rates);
    double rate = rates.count ? rates.items[rates.count / 2] : 1;
    return rate * (double)event->weight < 0x1p62 ? rate : 0x1p62 / (double)event->weight;
}

/* --- Samples as calls. */

struct shown {
    uint32_t node;
    uint64_t time_ns;
    uint64_t length_ns;
};

struct event_writer {
    struct draft *draft;
    const struct node *nodes;
    VECTOR(uint32_t) entered;
};

static int move_to(struct event_writer *writer, uint32_t thread, uint64_t from, uint64_t to,
                   uint64_t time_ns) {
    const struct node *nodes = writer->nodes;
    int r = 0;
    while (from != to && r == 0) {
        if (nodes[from].depth >= nodes[to].depth) {
            r = draft_add_event(writer->draft, thread, time_ns, (uint32_t)nodes[from].function,
                                EVENT_EXIT);
            from = nodes[from].parent;
        } else {
            r = vector_push(&writer->entered, (uint32_t)nodes[to].function);
            to = nodes[to].parent;
        }
    }
    while (writer->entered.count > 0 && r == 0)
        r = draft_add_event(writer->draft, thread, time_ns,
                            writer->entered.items[--writer->entered.count], EVENT_ENTER);
    return r;
}

/* A stack lasts until its thread's next sample, unless the thread must have slept in between. */
static int end_stack(struct event_writer *writer, uint32_t thread, struct shown *shown,
                     uint64_t next_ns, bool is_last) {
    uint64_t gap_ns = next_ns - shown->time_ns;
    if (!is_last && gap_ns / 2 <= shown->length_ns)
        return 0;
    uint64_t end_ns = gap_ns < shown->length_ns ? next_ns : shown->time_ns + shown->length_ns;
    return move_to(writer, thread, MOVE_LEAVING(shown->node, 0), 0, end_ns);
}

static int show_in_time(struct draft *draft, uint32_t event, double ns_per_weight) {
    const struct samples *samples = &draft->samples;
    struct event_writer writer = {draft, .nodes = samples->events.items[event].profile.nodes.items};
    AUTO(memory) struct shown *threads = calloc(draft->run.threads.count, sizeof(*threads));
    int r = threads ? 0 : -ENOMEM;
    for (size_t i = 0; i < samples->all.count && r == 0; i++) {
        const struct sample *sample = &samples->all.items[i];
        struct shown *shown = &threads[sample->thread];
        /* A thread starts with its first sample of any event. */
        if (sample->event != event && shown->time_ns == 0)
            r = draft_add_event(draft, sample->thread, shown->time_ns = sample->time_ns,
                                (uint32_t)writer.nodes[1].function, EVENT_EXIT);
        if (sample->event != event)
            continue;
        r = end_stack(&writer, sample->thread, shown, sample->time_ns, false)
                ?: move_to(&writer, sample->thread, shown->node, sample->node, sample->time_ns);
        *shown = (struct shown){sample->node, sample->time_ns,
                                (uint64_t)((double)sample->weight * ns_per_weight)};
    }
    for (uint32_t i = 0; i < draft->run.threads.count && r == 0; i++)
        r = end_stack(&writer, i, &threads[i], vector_last(&samples->all)->time_ns, true);
    vector_cleanup(&writer.entered);
    return r;
}

/* --- The end. */

static int compare_samples(const void *left, const void *right) {
    const struct sample *a = left;
    const struct sample *b = right;
    return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->order, b->order);
}

static void count_samples(struct draft *draft) {
    struct samples *samples = &draft->samples;
    vector_sort(&samples->all, compare_samples);
    draft->summary.truncated = samples->all.count > draft->host.max_events;
    samples->all.count = draft->summary.truncated ? draft->host.max_events : samples->all.count;
    draft->summary.total_samples = samples->all.count;
    VECTOR_EACH (sample, &samples->all) {
        struct sampled_event *event = &samples->events.items[sample->event];
        event->sample_count++;
        event->weight += sample->weight;
        event->profile.nodes.items[sample->node].count++;
        event->profile.nodes.items[sample->node].self += sample->weight;
    }
}

static int add_profile(struct draft *draft, uint32_t index) {
    struct sampled_event *event = &draft->samples.events.items[index];
    TRACE(SampledEvent) *message = arena_new_array(&draft->arena, 1, sizeof(*message));
    if (!message)
        return -ENOMEM;
    *message = (TRACE(SampledEvent))TRACE_INIT(SAMPLED_EVENT);
    message->name = event->name;
    message->sample_count = event->sample_count;
    message->weight = event->weight;
    message->ns_per_weight = find_ns_per_weight(draft, index);
    draft->summary.sampled_events[draft->summary.n_sampled_events++] = message;
    int r = sample_totals_add_up(&event->profile, &event->index, draft->run.functions.count);
    if (r == 0 && draft->summary.n_sampled_events == 1)
        r = show_in_time(draft, index, message->ns_per_weight);
    if (r == 0 && (r = vector_push(&draft->run.profiles, event->profile)) == 0)
        event->profile = (struct profile){0};
    return r;
}

int samples_finish(struct draft *draft) {
    const struct samples *samples = &draft->samples;
    count_samples(draft);
    draft->summary.sampled_events =
        arena_new_array(&draft->arena, samples->events.count, sizeof(void *));
    int r = draft->summary.sampled_events ? 0 : -ENOMEM;
    /* Clocks come first, since their times are no estimates. */
    for (int wants_clock = 1; wants_clock >= 0; wants_clock--)
        for (uint32_t i = 0; i < samples->events.count && r == 0; i++)
            if (samples->events.items[i].sample_count > 0 &&
                is_clock(&samples->events.items[i]) == wants_clock)
                r = add_profile(draft, i);
    return r;
}
