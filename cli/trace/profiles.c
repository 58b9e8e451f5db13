/* kiln trace top, tree, edges and diff: the commands that add a run up. */
#include <inttypes.h>

#include "cli/trace/client.h"
#include "libs/base/text.h"

enum {
    DEFAULT_ROWS = 25,
    MAX_INDENT = 60,
};

static struct {
    const char *event;
    int order;
    uint32_t limit;
    uint32_t max_depth;
    uint64_t min_ns;
} settings = {"", .limit = UINT32_MAX};

/* One more than is shown, which tells whether there are more. */
static uint32_t rows_to_ask_for(const struct options *options) {
    if (options->json || settings.limit == 0)
        return settings.limit == UINT32_MAX ? 0 : settings.limit;
    settings.limit = settings.limit == UINT32_MAX ? DEFAULT_ROWS : settings.limit;
    return settings.limit + 1;
}

struct table {
    bool has_heading;
    bool has_samples;
    uint64_t total_ns;
    uint64_t row_count;
    const char *section; /* of a diff of builds */
};

static bool has_room(struct table *table) {
    if (settings.limit > 0 && table->row_count == settings.limit)
        puts("... and more; see --limit.");
    return table->row_count++ < settings.limit || settings.limit == 0;
}

static double percent(const struct table *table, uint64_t ns) {
    return table->total_ns ? 100.0 * (double)ns / (double)table->total_ns : 0;
}

static void print_function(const char *symbol, const char *file, uint32_t line,
                           const char *binary) {
    fputs("  ", stdout);
    print_name(symbol, stdout);
    /* Code without a name is called after its binary already. */
    binary = *symbol == '[' && strstr(symbol, binary) ? "" : binary;
    fputs(*file || *binary ? "  " : "", stdout);
    print_name(*file ? path_basename(file) : binary, stdout);
    if (*file)
        printf(":%" PRIu32, line);
    putchar('\n');
}

/* --- top. */

static void print_top_heading(struct table *table, const TRACE(TopResponse) *page) {
    const TRACE(Run) *run = page->run;
    table->has_samples = page->total_samples > 0;
    table->total_ns = page->total_ns;
    printf("Run %s: %" PRIu64 " %s in %s; threads: %" PRIu32 "%s\n", run->id,
           page->total_events + page->total_samples, unit_of_run(run),
           quantity_of_ns(page->duration_ns).text, run->thread_count,
           page->truncated ? "; truncated" : "");
    if (run->n_sampled_events > 1) {
        fputs("Of its several events, this shows ", stdout);
        print_name(page->event, stdout);
        puts("; see --event.");
    }
    if (table->has_samples && !strstr(page->event, "-clock")) {
        fputs("Times are estimates from samples of ", stdout);
        print_name(page->event, stdout);
        puts(".");
    }
    if (run->n_warnings > 0)
        printf("Warnings: %zu; `kiln trace show %s` has them.\n", run->n_warnings, run->id);
    printf("\n%10s %6s %10s %6s %10s", "Self", "", "Total", "",
           table->has_samples ? "Samples" : "Calls");
    if (!table->has_samples)
        printf(" %10s %10s", "Median", "99%");
    puts("  Function");
}

static int print_top(void *context, const void *message, struct error *err) {
    struct table *table = context;
    const TRACE(TopResponse) *page = message;
    if (page->run)
        print_top_heading(table, page);
    for (size_t i = 0; i < page->n_functions && has_room(table); i++) {
        const TRACE(FunctionTotals) *row = page->functions[i];
        printf("%10s %5.1f%% %10s %5.1f%% %10" PRIu64, quantity_of_ns(row->self_ns).text,
               percent(table, row->self_ns), quantity_of_ns(row->inclusive_ns).text,
               percent(table, row->inclusive_ns), row->calls + row->self_samples);
        if (!table->has_samples)
            printf(" %10s %10s", quantity_of_ns(row->p50_ns).text,
                   quantity_of_ns(row->p99_ns).text);
        print_function(row->symbol, row->file, row->line, row->binary);
    }
    return 0;
}

static int top(const struct options *options, struct error *err) {
    TRACE(TopRequest) request = TRACE_INIT(TOP_REQUEST);
    request.event = (char *)settings.event;
    request.order = (TRACE(TopOrder))settings.order;
    request.limit = rows_to_ask_for(options);
    int r = find_run_operand(options, &request.run_id, err);
    if (r < 0)
        return r;
    return print_pages(options, kiln_trace_v1_trace_service_top_start, &request.base, print_top,
                       &(struct table){0}, err);
}

/* --- tree and edges. */

static int print_tree(void *context, const void *message, struct error *err) {
    struct table *table = context;
    const TRACE(GetCallTreeResponse) *page = message;
    if (!MOVE_LEAVING(table->has_heading, true))
        printf("%10s %10s %10s  Function\n", "Total", "Self", "Count");
    for (size_t i = 0; i < page->n_nodes; i++) {
        const TRACE(CallTreeNode) *node = page->nodes[i];
        printf("%10s %10s %10" PRIu64 "%*s", quantity_of_ns(node->inclusive_ns).text,
               quantity_of_ns(node->self_ns).text, node->count,
               2 * (int)(node->depth < MAX_INDENT ? node->depth : MAX_INDENT), "");
        if (node->depth > MAX_INDENT)
            printf("  [%" PRIu32 "]", node->depth);
        print_function(node->symbol, "", 0, "");
    }
    return 0;
}

static int tree(const struct options *options, struct error *err) {
    TRACE(GetCallTreeRequest) request = TRACE_INIT(GET_CALL_TREE_REQUEST);
    request.event = (char *)settings.event;
    request.max_depth = settings.max_depth;
    request.min_ns = settings.min_ns;
    int r = find_run_operand(options, &request.run_id, err);
    if (r < 0)
        return r;
    return print_pages(options, kiln_trace_v1_trace_service_get_call_tree_start, &request.base,
                       print_tree, &(struct table){0}, err);
}

static int print_edges(void *context, const void *message, struct error *err) {
    struct table *table = context;
    const TRACE(GetEdgesResponse) *page = message;
    if (!MOVE_LEAVING(table->has_heading, true))
        printf("%10s %10s  Caller -> callee\n", "Total", "Count");
    for (size_t i = 0; i < page->n_edges && has_room(table); i++) {
        const TRACE(Edge) *edge = page->edges[i];
        printf("%10s %10" PRIu64 "  ", quantity_of_ns(edge->inclusive_ns).text, edge->count);
        print_name(edge->caller, stdout);
        fputs("  ->", stdout);
        print_function(edge->callee, "", 0, "");
    }
    return 0;
}

static int edges(const struct options *options, struct error *err) {
    TRACE(GetEdgesRequest) request = TRACE_INIT(GET_EDGES_REQUEST);
    request.event = (char *)settings.event;
    request.limit = rows_to_ask_for(options);
    int r = find_run_operand(options, &request.run_id, err);
    if (r < 0)
        return r;
    return print_pages(options, kiln_trace_v1_trace_service_get_edges_start, &request.base,
                       print_edges, &(struct table){0}, err);
}

/* --- diff. */

static void print_change(int64_t ns) {
    char text[sizeof(struct quantity) + 1];
    snprintf(text, sizeof(text), "%s%s",
             ns < 0   ? "-"
             : ns > 0 ? "+"
                      : "",
             quantity_of_ns(ns < 0 ? -(uint64_t)ns : (uint64_t)ns).text);
    printf("%12s ", text);
}

static void print_command_change(struct table *table, const TRACE(CommandChange) *row) {
    static const char *const outcomes[] = {"-", "unfinished", "hit", "miss", "uncached"};
    static const char lost[] = "Hits that turned into misses",
                      other[] = "Other commands that got slower";
    bool is_lost = row->base_outcome == KILN__TRACE__V1__OUTCOME__OUTCOME_HIT && row->outcome;
    if (!is_lost && row->duration_ns <= row->base_duration_ns)
        return;
    if (MOVE_LEAVING(table->section, is_lost ? lost : other) != (is_lost ? lost : other)) {
        printf("\n%12s %10s %10s  %s\n", "Change", "Was", "Is", table->section);
        table->row_count = 0;
    }
    if (!has_room(table))
        return;
    print_change((int64_t)(row->duration_ns - row->base_duration_ns));
    printf("%10s %10s  ", outcomes[row->base_outcome % ARRAY_SIZE(outcomes)],
           outcomes[row->outcome % ARRAY_SIZE(outcomes)]);
    print_name(row->name, stdout);
    fputs(row->cause ? ": " : "", stdout);
    print_name(row->cause ? row->cause->text : "", stdout);
    putchar('\n');
}

static int print_diff(void *context, const void *message, struct error *err) {
    struct table *table = context;
    const TRACE(DiffResponse) *page = message;
    if (page->base_run && page->run) {
        table->has_samples = page->base_run->total_samples > 0 || page->run->total_samples > 0;
        printf("From %s (%s) to %s (%s)\n\n%12s %12s %10s %10s%s  Function\n", page->base_run->id,
               quantity_of_ns(page->base_run->duration_ns).text, page->run->id,
               quantity_of_ns(page->run->duration_ns).text, "Self change", "Total change",
               "Self was", "Self is", table->has_samples ? "" : " Calls were  Calls are");
    }
    for (size_t i = 0; i < page->n_functions && has_room(table); i++) {
        const TRACE(FunctionChange) *row = page->functions[i];
        print_change(row->self_change_ns);
        print_change(row->inclusive_change_ns);
        printf("%10s %10s", quantity_of_ns(row->base_self_ns).text,
               quantity_of_ns(row->self_ns).text);
        if (!table->has_samples)
            printf(" %10" PRIu64 " %10" PRIu64, row->base_calls, row->calls);
        print_function(row->symbol, row->file, row->line, "");
    }
    for (size_t i = 0; i < page->n_commands; i++)
        print_command_change(table, page->commands[i]);
    return 0;
}

static int diff(const struct options *options, struct error *err) {
    int r = expect_operands(options, 2, 2, "the earlier run and the later one", err);
    if (r < 0)
        return r;
    TRACE(DiffRequest) request = TRACE_INIT(DIFF_REQUEST);
    request.base_run_id = options->operands[0];
    request.run_id = options->operands[1];
    request.event = (char *)settings.event;
    request.limit = rows_to_ask_for(options);
    return print_pages(options, kiln_trace_v1_trace_service_diff_start, &request.base, print_diff,
                       &(struct table){0}, err);
}

#define EVENT_FLAG                                                 \
    {                                                              \
        "event", FLAG_TEXT, &settings.event, "NAME",               \
            "Which of a run's sampled events. Default: the first." \
    }

static const struct flag table_flags[] = {
    {"limit", FLAG_NUMBER, &settings.limit, "N",
     "The most rows; 0 for all. Default: 25, and all with --json."},
    EVENT_FLAG,
    {0},
};

static const struct flag top_flags[] = {
    {"sort", FLAG_CHOICE, &settings.order, "self|total|calls", "Default: self."},
    {"", FLAG_TABLE, (void *)table_flags, NULL, NULL},
    {0},
};

static const struct flag tree_flags[] = {
    {"depth", FLAG_NUMBER, &settings.max_depth, "N", "Leave out what is deeper."},
    {"min", FLAG_TIME, &settings.min_ns, "TIME", "Leave out what took less in all, such as 5ms."},
    EVENT_FLAG,
    {0},
};

const struct command trace_profile_commands[] = {
    {"trace top", "Show the functions that took the most time.", true, top,
     "  kiln trace top [RUN]\n\nWithout a run, or for \"latest\", it is the newest.", top_flags},
    {"trace tree", "Show the call tree of all threads together.", true, tree,
     "  kiln trace tree [RUN] --min 1ms", tree_flags},
    {"trace edges", "Show who called whom, how often and for how long.", true, edges,
     "  kiln trace edges [RUN]", table_flags},
    {"trace diff", "Show what changed the most between two runs or builds.", true, diff,
     "  kiln trace diff EARLIER LATER", table_flags},
    {0},
};
