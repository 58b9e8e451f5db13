/* kiln trace summarize */
#include <inttypes.h>

#include "cli/trace/advice.h"
#include "libs/base/text.h"

enum {
    DEFAULT_ROWS = 15,
};

static uint32_t limit = UINT32_MAX;

struct report {
    bool has_wall_times;
    bool has_sizes;
    uint64_t item_count;
    uint64_t compile_count;
    TRACE(CostKind) kind;
    uint64_t cost_count; /* of that kind */
};

/* One more than is shown is asked for, which tells whether there are more. */
static bool has_room(uint64_t *count) {
    if (limit > 0 && *count == limit)
        puts("... and more; see --limit.");
    return ++*count <= limit || limit == 0;
}

static void print_heading(struct report *report, const TRACE(SummarizeResponse) *page) {
    const TRACE(Run) *run = page->run;
    report->has_wall_times = page->has_wall_times;
    printf("Run %s: ", run->id);
    if (page->has_wall_times)
        printf("%s of wall time; threads: %" PRIu32 "%s\n", quantity_of_ns(page->wall_ns).text,
               run->thread_count, run->truncated ? "; truncated" : "");
    else
        puts("a printed table, which has no wall times; import the .mm_profdata for those");
    printf("Total: %s, summed over threads, whether they worked or waited.\n",
           quantity_of_ns(page->total_ns).text);
    if (page->front_end_ns + page->back_end_ns > 0)
        printf("clang's front end: %s; back end: %s\n", quantity_of_ns(page->front_end_ns).text,
               quantity_of_ns(page->back_end_ns).text);
    if (run->n_warnings > 0)
        printf("Warnings: %zu; `kiln trace show %s` has them.\n", run->n_warnings, run->id);
    printf("\n%10s %6s %10s %10s %10s %10s %10s  Item\n", "Self", "", "Time", "Wall", "Count",
           "Loading", "Hashing");
}

static struct quantity unless_zero(uint64_t ns) {
    return ns ? quantity_of_ns(ns) : (struct quantity){"-"};
}

static void print_item(const struct report *report, const TRACE(Item) *item) {
    printf("%10s %5.1f%% %10s %10s %10" PRIu64 " %10s %10s  ", quantity_of_ns(item->self_ns).text,
           100 * item->share, quantity_of_ns(item->time_ns).text,
           report->has_wall_times ? quantity_of_ns(item->wall_ns).text : "?", item->count,
           unless_zero(item->incremental_load_ns).text,
           unless_zero(item->incremental_hashing_ns).text);
    print_name(item->label, stdout);
    putchar('\n');
}

static void print_cost(struct report *report, const TRACE(Cost) *cost) {
    static const char *const titles[] = {
        NULL,
        "Front end, by file",
        "Back end, by file",
        "Headers",
        NULL,
        "Templates",
        "Templates, with any arguments",
        "Functions' code",
        "Functions' code, with any arguments",
    };
    if ((size_t)cost->kind >= ARRAY_SIZE(titles) || !titles[cost->kind])
        return;
    if (MOVE_LEAVING(report->kind, cost->kind) != cost->kind) {
        printf("\n%10s %9s  %s\n", "Time", "Count", titles[cost->kind]);
        report->cost_count = 0;
    }
    if (!has_room(&report->cost_count))
        return;
    printf("%10s %9" PRIu64 "  ", quantity_of_ns(cost->time_ns).text, cost->count);
    (cost->n_chains ? print_name : print_short_name)(cost->name, stdout);
    putchar('\n');
    for (size_t i = 0; i < cost->n_chains && (cost->n_chains > 1 || cost->chains[0]->n_headers);
         i++)
        print_chain(cost->chains[i], 24, stdout);
}

static int print_page(void *context, const void *message, struct error *err) {
    struct report *report = context;
    const TRACE(SummarizeResponse) *page = message;
    if (page->run)
        print_heading(report, page);
    for (size_t i = 0; i < page->n_items && has_room(&report->item_count); i++)
        print_item(report, page->items[i]);
    for (size_t i = 0; i < page->n_artifact_sizes; i++) {
        if (!MOVE_LEAVING(report->has_sizes, true))
            printf("\n%14s  Artifact\n", "Size");
        printf("%14" PRIu64 "  ", page->artifact_sizes[i]->bytes);
        print_name(page->artifact_sizes[i]->label, stdout);
        putchar('\n');
    }
    for (size_t i = 0; i < page->n_costs; i++)
        print_cost(report, page->costs[i]);
    for (size_t i = 0; i < page->n_compiles; i++) {
        if (report->compile_count == 0)
            printf("\n%12s  Compile\n", "Wall");
        if (has_room(&report->compile_count))
            print_compile(page->compiles[i], stdout);
    }
    for (size_t i = 0; i < page->n_advice; i++)
        print_advice(page->advice[i], stdout);
    return 0;
}

static int summarize(const struct options *options, struct error *err) {
    TRACE(SummarizeRequest) request = TRACE_INIT(SUMMARIZE_REQUEST);
    limit = limit != UINT32_MAX ? limit : options->json ? 0 : DEFAULT_ROWS;
    request.limit = limit + (limit > 0 && !options->json);
    int r = find_run_operand(options, &request.run_id, err);
    if (r < 0)
        return r;
    return print_pages(options, kiln_trace_v1_trace_service_summarize_start, &request.base,
                       print_page, &(struct report){0}, err);
}

static const struct flag flags[] = {
    {"limit", FLAG_NUMBER, &limit, "N",
     "The most rows of each list; 0 for all. Default: 15, and all with --json."},
    {0},
};

const struct command trace_summary_commands[] = {
    {"trace summarize", "Show where a compiler's time went, and how much of it was wall time.",
     true, summarize,
     "  kiln trace summarize [RUN]\n\n"
     "  kiln trace import app-0012345.mm_profdata && kiln trace summarize\n"
     "  kiln trace import $(find build -name '*.cpp.json') && kiln trace summarize",
     flags},
    {0},
};
