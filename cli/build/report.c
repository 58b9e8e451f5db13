/* kiln trace build, and the end of kiln build. */
#include "cli/build/report.h"

#include <inttypes.h>

#include "cli/build/heap.h"
#include "cli/trace/advice.h"
#include "libs/base/clock.h"
#include "libs/base/time_id.h"
#include "libs/build_supervisor/supervisor.h"

#define TIME(ns) quantity_of_ns(ns).text
#define SIZE(bytes) quantity_of_bytes(bytes).text
#define COST(NAME) KILN__TRACE__V1__COST_KIND__COST_KIND_##NAME
#define MIN_EXPLAINED_NS (200 * NS_PER_MS)

enum {
    HEAP_ROWS = 5,
};

/* In the order of the text. The pages come in that of the response's fields. */
enum part {
    PART_HEADING,
    PART_SHARES,
    PART_CAUSES,
    PART_PATH,
    PART_RANKINGS,
    PART_ADVICE,
    PART_TREE,
    PART_COUNT,
};

struct report {
    struct part_text {
        FILE *stream;
        char *text;
        size_t size;
    } parts[PART_COUNT];
    FILE *out; /* the stream of one of those */
    uint32_t limit;
    const struct options *options;
    struct time_id heap_profile; /* until it has been shown, or empty */
    const char *section;         /* the title of the latest */
    uint64_t wall_ns;
    bool shows_times;
    char path_title[160];
};

static void report_cleanup(struct report *report) {
    for (enum part i = 0; i < PART_COUNT && report->parts[i].stream; i++) {
        fclose(report->parts[i].stream);
        free(report->parts[i].text);
    }
}

static void begin_section(struct report *report, const char *title) {
    if (report->section == title)
        return;
    fprintf(report->out, "%s\n", title);
    report->section = title;
}

static void print_row(const struct report *report, struct quantity amount, const char *name) {
    fprintf(report->out, "  %10s  ", amount.text);
    print_short_name(name, report->out);
}

static void print_outcome(const struct report *report, const TRACE(Build) *build) {
    if (build->is_interrupted)
        fprintf(report->out, "was interrupted after %s", TIME(report->wall_ns));
    else if (build->exit_status)
        fprintf(report->out, "failed with status %" PRIu32 " after %s", build->exit_status,
                TIME(report->wall_ns));
    else
        fprintf(report->out, "took %s", TIME(report->wall_ns));
}

static void print_store_use(const TRACE(StoreUse) *use, FILE *out) {
    fprintf(out, "Shared store: commands waited %s in all. Look-ups: %" PRIu64 "; hits: %" PRIu64,
            TIME(use->wait_ns), use->lookup_count, use->hit_count);
    if (use->skipped_count > 0)
        fprintf(out, "; quicker to run than to ask: %" PRIu64, use->skipped_count);
    fprintf(out, ".\nDownloaded: %s; uploaded: %s. ", SIZE(use->download_bytes),
            SIZE(use->upload_bytes));
    if (use->prefetched_count == 0) {
        fputs("Nothing was prefetched.\n", out);
        return;
    }
    fprintf(out, "Prefetched: %" PRIu64 " (%s); used: %" PRIu64 " (%.0f%%, %s).\n",
            use->prefetched_count, SIZE(use->prefetched_bytes), use->prefetch_used_count,
            100 * (double)use->prefetch_used_count / (double)use->prefetched_count,
            SIZE(use->prefetch_used_bytes));
}

static void print_heading(struct report *report, const TRACE(ReadBuildResponse) *page) {
    const TRACE(Build) *build = page->run->build;
    FILE *out = report->out;
    for (size_t i = 0; i < page->run->n_labels; i++)
        if (strcmp(page->run->labels[i]->key, HEAP_PROFILE_LABEL) == 0 &&
            time_id_is_valid(page->run->labels[i]->value))
            memcpy(report->heap_profile.text, page->run->labels[i]->value,
                   sizeof(report->heap_profile));
    report->wall_ns = page->wall_ns;
    /* Nobody needs to be told where the time of a short build of hits went. */
    report->shows_times = report->limit != BRIEF_ROWS || page->wall_ns >= MIN_EXPLAINED_NS ||
                          build->hit_count + build->query_count < build->command_count;
    snprintf(report->path_title, sizeof(report->path_title), "Critical path: %s of the %s",
             TIME(page->whole_path_ns), TIME(page->wall_ns));
    fputs("kiln: the build ", out);
    print_outcome(report, build);
    fprintf(out, ", and is run %s\n", page->run->id);
    if (build->command_count == build->query_count) {
        fputs("kiln: warning: it ran no compiler, linker or archiver that Kiln saw. If it had work "
              "to do, its tools have unusual names, or are started in a container or on another "
              "machine; put kiln-cc before them.\n",
              out);
        return;
    }
    fprintf(out, "Hits: %" PRIu32 " (%.0f%%); misses: %" PRIu32 "; uncached: %" PRIu32,
            build->hit_count, 100 * page->hit_rate, build->miss_count, build->uncached_count);
    if (build->unfinished_count > 0)
        fprintf(out, "; unfinished: %" PRIu32, build->unfinished_count);
    if (build->hit_count > 0 && build->phase_profile)
        fprintf(
            out, ".\nTime saved: %s. A hit took %s, most of all in %s", TIME(build->time_saved_ns),
            TIME(build->phase_profile->total_hit_ns / build->hit_count), page->dominant_hit_phase);
    fprintf(out,
            ".\nCores: %" PRIu32 ", %.0f%% busy. Commands at once: %.1f on average, %" PRIu32
            " at most.\n",
            build->core_count, 100 * page->busy_share,
            (double)page->command_ns / (double)(page->wall_ns ?: 1), page->lane_count);
    if (build->store_use)
        print_store_use(build->store_use, out);
    if (*report->heap_profile.text && build->hit_count + build->query_count == build->command_count)
        fputs("No heap profile: only a tool that runs gives one; KILN_RECOMPUTE=1 has all run.\n",
              out);
    if (build->is_profiled && page->profile_count == 0)
        fputs("No profiles: only clang and rustc give them, and only when they run; "
              "KILN_RECOMPUTE=1 has all run.\n",
              out);
    else if (page->profile_count > 0)
        fprintf(out, "Profiles: %" PRIu32 ". Front end: %s; back end: %s; link: %s.\n",
                page->profile_count, TIME(page->front_end_ns), TIME(page->back_end_ns),
                TIME(page->link_ns));
}

static void print_share(struct report *report, const TRACE(TimeShare) *share) {
    begin_section(report, "Where the time went");
    print_row(report, quantity_of_ns(share->wall_ns), share->name);
    fprintf(report->out, " (%.0f%%", 100 * (double)share->wall_ns / (double)(report->wall_ns ?: 1));
    if (share->count > 1)
        fprintf(report->out, ", %" PRIu32 "x", share->count);
    if (share->inner_count > 0)
        fprintf(report->out, "; programs within: %" PRIu32, share->inner_count);
    fputs(")\n", report->out);
}

static void print_path_part(struct report *report, const TRACE(PathPart) *part) {
    begin_section(report, report->path_title);
    print_row(report, quantity_of_ns(part->duration_ns), part->name);
    fputs(part->outcome == KILN__TRACE__V1__OUTCOME__OUTCOME_HIT ? " (a hit)\n" : "\n",
          report->out);
}

static void print_program(struct report *report, const TRACE(Program) *program) {
    begin_section(report, "Programs, with their wall time, CPU time and peak memory");
    fprintf(report->out, "  %10s  %10s  %10s  %*s", TIME(program->duration_ns),
            program->cpu_ns ? TIME(program->cpu_ns) : "-",
            program->peak_bytes ? quantity_of_bytes(program->peak_bytes).text : "-",
            2 * (int)program->depth, "");
    print_short_name(program->name, report->out);
    if (program->exit_status)
        fprintf(report->out, " (status %" PRIu32 ")", program->exit_status);
    if (program->is_unfinished)
        fputs(" (unfinished)", report->out);
    if (program->folded_count > 0)
        fprintf(report->out, " (tiny programs: %" PRIu32 ", taking %s)", program->folded_count,
                TIME(program->folded_ns));
    fputc('\n', report->out);
}

static void print_causes(struct report *report, const TRACE(ReadBuildResponse) *page) {
    for (size_t i = 0; i < page->n_causes; i++) {
        begin_section(report, "Why commands ran");
        print_row(report, quantity_of_ns(page->causes[i]->duration_ns),
                  page->causes[i]->cause ? page->causes[i]->cause->text : "");
        fprintf(report->out, " (%" PRIu64 "x)\n", page->causes[i]->count);
    }
}

static void print_commands(struct report *report, const TRACE(ReadBuildResponse) *page) {
    for (size_t i = 0; i < page->n_slowest; i++) {
        begin_section(report, "Slowest");
        print_row(report, quantity_of_ns(page->slowest[i]->duration_ns), page->slowest[i]->name);
        fputs(page->slowest[i]->exit_status ? " (failed)\n" : "\n", report->out);
    }
    for (size_t i = 0; i < page->n_hungriest; i++) {
        begin_section(report, "Hungriest");
        print_row(report, quantity_of_bytes(page->hungriest[i]->peak_bytes),
                  page->hungriest[i]->name);
        fputc('\n', report->out);
        if (*report->heap_profile.text && *page->hungriest[i]->id)
            print_heap_of_command(report->options, report->heap_profile.text,
                                  page->hungriest[i]->id, page->hungriest[i]->peak_bytes,
                                  report->limit > HEAP_ROWS ? report->limit : HEAP_ROWS,
                                  report->out);
        *report->heap_profile.text = '\0';
    }
    for (size_t i = 0; i < page->n_headers; i++) {
        begin_section(report, "Headers whose change costs the most rebuilding");
        print_row(report, quantity_of_ns(page->headers[i]->compile_ns), page->headers[i]->path);
        fprintf(report->out, " (%" PRIu32 "x)\n", page->headers[i]->compile_count);
    }
}

static void print_cost(struct report *report, const TRACE(Cost) *cost) {
    if (cost->kind != COST(HEADER) && cost->kind != COST(TEMPLATE_SET))
        return;
    begin_section(report, cost->kind == COST(HEADER) ? "Headers, by the time to read them"
                                                     : "Templates, with any arguments");
    print_row(report, quantity_of_ns(cost->time_ns), cost->name);
    fprintf(report->out, " (%" PRIu64 "x)\n", cost->count);
    for (size_t i = 0;
         i < cost->n_chains && i < 2 && (cost->n_chains > 1 || cost->chains[0]->n_headers); i++)
        print_chain(cost->chains[i], 16, report->out);
}

static void print_profiles(struct report *report, const TRACE(ReadBuildResponse) *page) {
    for (size_t i = 0; i < page->n_compiles; i++) {
        begin_section(report, "Profiled compiles");
        print_compile(page->compiles[i], report->out);
    }
    for (size_t i = 0; i < page->n_items; i++) {
        begin_section(report, "rustc's queries and activities, by self time summed over threads");
        print_row(report, quantity_of_ns(page->items[i]->self_ns), page->items[i]->label);
        fprintf(report->out, " (wall time: %s)\n", TIME(page->items[i]->wall_ns));
    }
    for (size_t i = 0; i < page->n_costs; i++)
        print_cost(report, page->costs[i]);
}

static int print_page(void *context, const void *message, struct error *err) {
    struct report *report = context;
    const TRACE(ReadBuildResponse) *page = message;
    report->out = report->parts[PART_HEADING].stream;
    if (page->run && page->run->build)
        print_heading(report, page);
    report->out = report->parts[PART_SHARES].stream;
    for (size_t i = 0; i < page->n_time_shares && report->shows_times; i++)
        print_share(report, page->time_shares[i]);
    report->out = report->parts[PART_CAUSES].stream;
    print_causes(report, page);
    report->out = report->parts[PART_PATH].stream;
    for (size_t i = 0; i < page->n_whole_path && report->shows_times; i++)
        print_path_part(report, page->whole_path[i]);
    report->out = report->parts[PART_RANKINGS].stream;
    print_commands(report, page);
    print_profiles(report, page);
    for (size_t i = 0; i < page->n_advice; i++)
        print_advice(page->advice[i], report->parts[PART_ADVICE].stream);
    report->out = report->parts[PART_TREE].stream;
    for (size_t i = 0; i < page->n_programs; i++)
        print_program(report, page->programs[i]);
    return 0;
}

/* The lists stand together, between empty lines. */
static void join_parts(const struct report *report, FILE *out) {
    bool has_lists = false;
    for (enum part i = 0; i < PART_COUNT; i++) {
        const struct part_text *part = &report->parts[i];
        if (fflush(part->stream) != 0 || part->size == 0)
            continue;
        bool is_list = i >= PART_SHARES && i <= PART_RANKINGS;
        if (i == PART_TREE || (is_list && !MOVE_LEAVING(has_lists, true)))
            fputc('\n', out);
        fwrite(part->text, 1, part->size, out);
    }
}

static bool shows_tree;

int report_print(const struct options *options, const char *run_id, uint32_t limit, FILE *out,
                 struct error *err) {
    TRACE(ReadBuildRequest) request = TRACE_INIT(READ_BUILD_REQUEST);
    request.run_id = (char *)run_id;
    request.limit = limit;
    request.no_commands = !options->json && !shows_tree;
    AUTO(report) struct report report = {.limit = limit, .options = options};
    for (struct part_text *part = report.parts; part < report.parts + PART_COUNT; part++) {
        part->stream = open_memstream(&part->text, &part->size);
        if (!part->stream)
            return -ENOMEM;
    }
    int r = print_pages_to(out, options, kiln_trace_v1_trace_service_read_build_start,
                           &request.base, print_page, &report, err);
    join_parts(&report, out);
    return r;
}

static uint32_t row_limit = UINT32_MAX;

static int show(const struct options *options, struct error *err) {
    char *run_id;
    int r = find_run_operand(options, &run_id, err);
    if (r < 0)
        return r;
    if (row_limit == UINT32_MAX)
        row_limit = options->json ? 0 : DEFAULT_ROWS;
    return report_print(options, run_id, row_limit, stdout, err);
}

static const struct flag flags[] = {
    {"limit", FLAG_NUMBER, &row_limit, "N",
     "The most rows of each list; 0 for all. Default: 10, and all with --json."},
    {"tree", FLAG_SWITCH, &shows_tree, NULL, "Also show every program that ran, as a tree."},
    {0},
};

const struct command trace_build_commands[] = {
    {"trace build", "Show the report of a run of `kiln build`, at more length.", true, show,
     "  kiln trace build [--tree] [RUN]\n\nWith --json it has every command and program too.",
     flags},
    {0},
};
