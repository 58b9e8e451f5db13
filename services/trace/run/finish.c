#include "services/trace/run/finish.h"

#include <inttypes.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "services/trace/run/analysis.h"
#include "services/trace/run/format.h"
#include "services/trace/run/sketch.h"

enum {
    COMPRESSION_LEVEL = -20,
    WRITE_BYTES = 256 * 1024,
};

struct finisher {
    struct draft *draft;
    struct tracks tracks;
    uint64_t *kept_counts; /* for each thread */
    uint64_t kept_count;
    uint64_t done_count;
    struct analysis analysis;
    int fd;
    uint64_t size;
    struct buffer unwritten;
    ZSTD_CCtx *compressor;
    struct event events[BATCH_EVENTS];
};

static void finisher_cleanup(struct finisher *finisher) {
    free(finisher->kept_counts);
    analysis_cleanup(&finisher->analysis);
    buffer_cleanup(&finisher->unwritten);
    ZSTD_freeCCtx(finisher->compressor);
}

static int load(struct finisher *finisher, const struct block *block) {
    const struct tracks *tracks = &finisher->tracks;
    return tracks->load(tracks->context, block, finisher->events, finisher->draft->err);
}

/* Finds the events that are kept, and the time of the last of them. */
static int apply_cap(struct finisher *finisher, uint64_t max_events) {
    struct draft *draft = finisher->draft;
    const struct tracks *tracks = &finisher->tracks;
    uint64_t *counts = finisher->kept_counts = calloc(tracks->thread_count + 1, sizeof(*counts));
    bool is_over = draft->spool.event_count > max_events;
    draft->summary.truncated |= is_over;
    finisher->kept_count = is_over ? max_events : draft->spool.event_count;
    int r = !counts   ? -ENOMEM
            : is_over ? tracks_split_at_rank(tracks, max_events, counts, draft->err)
                      : tracks_split_at_time(tracks, UINT64_MAX, counts, draft->err);
    for (size_t t = 0; t < tracks->thread_count && r == 0 && counts[t] > 0; t++) {
        const struct block *blocks = tracks->blocks + tracks->threads[t].first_block;
        const struct block *last =
            blocks - 1 +
            COUNT_LEADING(i, tracks->threads[t].block_count, blocks[i].earlier_count < counts[t]);
        uint64_t end_ns = last->last_ns;
        if (last->earlier_count + last->count > counts[t] && (r = load(finisher, last)) == 0)
            end_ns = finisher->events[counts[t] - last->earlier_count - 1].time;
        if (end_ns > draft->summary.duration_ns)
            draft->summary.duration_ns = end_ns;
    }
    return r;
}

static int write_out(struct finisher *finisher) {
    int r = fd_write_all(finisher->fd, buffer_span(&finisher->unwritten));
    finisher->size += MOVE_LEAVING(finisher->unwritten.size, 0);
    return r < 0 ? error_wrap(finisher->draft->err, r, "write to the service's disk")
                 : draft_report(finisher->draft, "analyzing", finisher->done_count,
                                finisher->kept_count);
}

static int store_events(struct finisher *finisher, struct block *block) {
    uint8_t plain[MAX_BATCH_BYTES];
    size_t size = batch_encode(finisher->events, block->count, plain);
    struct buffer *out = &finisher->unwritten;
    void *room = buffer_reserve(out, ZSTD_compressBound(size));
    if (!room || ZSTD_isError(size = ZSTD_compress2(finisher->compressor, room,
                                                    ZSTD_compressBound(size), plain, size)))
        return -ENOMEM;
    block->offset = finisher->size + out->size;
    block->size = size;
    return (out->size += size) < WRITE_BYTES ? 0 : write_out(finisher);
}

static int finish_block(struct finisher *finisher, const struct block *spooled, uint64_t count) {
    struct run *run = &finisher->draft->run;
    struct block block = {spooled->first_ns, .count = count, spooled->earlier_count,
                          analysis_node(&finisher->analysis)};
    int r = load(finisher, spooled)
                ?: analysis_add(&finisher->analysis, finisher->events, count, finisher->draft->err);
    if (r < 0)
        return r;
    block.last_ns = finisher->events[count - 1].time;
    sketch_write(finisher->events, &block, &run->sketches);
    finisher->done_count += count;
    return store_events(finisher, &block) ?: vector_push(&run->blocks, block);
}

/* Threads are in the order of their first events, so those that the cap empties are the last. */
static int finish_threads(struct finisher *finisher) {
    struct run *run = &finisher->draft->run;
    int r = 0;
    for (run->threads.count = 0; r == 0 && finisher->kept_counts[run->threads.count] > 0;) {
        uint64_t left = finisher->kept_counts[run->threads.count];
        struct thread *thread = &run->threads.items[run->threads.count++];
        const struct block *spooled = finisher->tracks.blocks + thread->first_block;
        thread->first_block = run->blocks.count;
        for (uint64_t count; left > 0 && r == 0; left -= count) {
            count = spooled->count < left ? spooled->count : left;
            r = finish_block(finisher, spooled++, count);
        }
        thread->block_count = run->blocks.count - thread->first_block;
        r = r ?: analysis_end_thread(&finisher->analysis, finisher->draft->summary.duration_ns);
    }
    return r ?: write_out(finisher);
}

static void describe_events(const struct finisher *finisher) {
    struct draft *draft = finisher->draft;
    const struct analysis *analysis = &finisher->analysis;
    TRACE(Run) *summary = &draft->summary;
    summary->total_events = finisher->kept_count;
    summary->unmatched_exit_count = analysis->unmatched_exit_count;
    /* Probes see the stack's depth, so their reader has ended such calls itself. */
    uint64_t probed_count = summary->unwound_call_count;
    summary->unwound_call_count += analysis->unwound_call_count;
    summary->unfinished_call_count = analysis->unfinished_call_count;
    const struct {
        uint64_t count;
        const char *text;
    } findings[] = {
        {draft->spool.reordered_count, "events that were older than the one before them in their "
                                       "thread, and were given its time"},
        {analysis->unmatched_exit_count, "exits that have no recorded entry"},
        {probed_count, "calls that have no recorded exit, as after an exception or a panic, and "
                       "end at their thread's next event"},
        {analysis->unwound_call_count,
         "calls that have no recorded exit, as after an exception or a panic, and so last until a "
         "caller exits and seem to make its calls (--via ebpf tells these apart)"},
        {summary->truncated ? 0 : analysis->unfinished_call_count,
         "calls that were never left, and run to the end (their thread was stopped, or its last "
         "records were lost)"},
        {analysis->folded_call_count, "calls that the call tree and the timeline have no room for, "
                                      "and show as their callers' own time"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(findings); i++)
        if (findings[i].count > 0)
            draft_warn(draft, "%s: %" PRIu64, findings[i].text, findings[i].count);
}

static void describe_samples(struct draft *draft) {
    const struct samples *samples = &draft->samples;
    draft->summary.duration_ns = vector_last(&samples->all)->time_ns - samples->all.items->time_ns;
    draft->run.profiles.items->totals.count = draft->run.profiles.items->edges.count = 0;
    if (samples->cut_stack_count > 0)
        draft_warn(draft,
                   "samples that the call tree has no room for, and that count for their innermost "
                   "function only: %" PRIu64,
                   samples->cut_stack_count);
}

static int describe_run(struct draft *draft) {
    TRACE(Run) *summary = &draft->summary;
    if (summary->truncated)
        draft_warn(draft, "only the first %" PRIu64 " %s are kept; see --max-events",
                   draft->host.max_events, summary->total_samples ? "samples" : "events");
    summary->thread_count = (uint32_t)draft->run.threads.count;
    summary->function_count = (uint32_t)draft->run.functions.count;
    summary->sources = draft->sources.items;
    summary->n_sources = draft->sources.count;
    summary->binaries = arena_new_array(&draft->arena, draft->binaries.count + 1, sizeof(void *));
    for (size_t i = 0; summary->binaries && i < draft->binaries.count; i++)
        summary->binaries[summary->n_binaries++] = &draft->binaries.items[i]->message;
    bool has_failed =
        draft->text.failed || draft->run.strings.bytes.failed || draft->run.sketches.failed;
    return has_failed || !summary->binaries ? -ENOMEM : 0;
}

/* A close search for repeats would take a fifth of an import, and finds little in times. Coding
 * the bytes that are left is cheap, though fast levels leave it out unless asked. */
static ZSTD_CCtx *new_compressor(void) {
    ZSTD_CCtx *compressor = ZSTD_createCCtx();
    if (compressor) {
        ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
        ZSTD_CCtx_setParameter(compressor, ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
    }
    return compressor;
}

int draft_finish(struct draft *draft, int events_fd) {
    AUTO(finisher)
    struct finisher finisher = {draft, .fd = events_fd, .compressor = new_compressor()};
    buffer_append(&finisher.unwritten, &(uint8_t){RUN_FORMAT_VERSION}, 1);
    bool is_sampled = draft->samples.all.count > 0;
    struct run *run = &draft->run;
    int r = finisher.compressor ? vector_extend(&run->profiles, 1) : -ENOMEM;
    if (r < 0 || (is_sampled && (r = samples_finish(draft)) < 0) ||
        (r = spool_close(&draft->spool, run->threads.items, &finisher.tracks, draft->err)) < 0 ||
        (r = apply_cap(&finisher, is_sampled ? UINT64_MAX : draft->host.max_events)) < 0 ||
        (r = analysis_start(&finisher.analysis, run->profiles.items, run->functions.count)) < 0 ||
        (r = finish_threads(&finisher)) < 0)
        return r;
    analysis_finish(&finisher.analysis);
    if (is_sampled)
        describe_samples(draft);
    else
        describe_events(&finisher);
    return sums_finish(draft) ?: describe_run(draft);
}
