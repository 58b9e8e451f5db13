/* kiln trace import, list, show, rm and stats: the commands about runs as a whole. */
#include <inttypes.h>

#include "cli/json_pages.h"
#include "cli/trace/advice.h"
#include "cli/trace/import_flags.h"
#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "libs/trace_import/labels.h"

static struct {
    struct flag_list labels;
    uint32_t limit;
} listing;

static int import(const struct options *options, struct error *err) {
    int r = expect_operands(options, 1, SIZE_MAX, "the files to import", err);
    if (r < 0)
        return r;
    AUTO(import_batch) struct import_batch batch = {0};
    for (char *const *path = options->operands; *path; path++)
        if (vector_add(&batch.files, .path = *path) < 0)
            return -ENOMEM;
    struct import_options chosen = import_options_of_flags(options);
    AUTO(rpc_message) TRACE(ImportResponse) *result = NULL;
    r = import_recordings(&chosen, &batch, &result, err);
    for (size_t i = 0; r == 0 && i <= result->n_later_runs; i++) {
        const TRACE(Run) *run = i ? result->later_runs[i - 1] : result->run;
        if (options->json)
            r = print_json(&run->base);
        else
            puts(run->id);
    }
    return r;
}

static void print_time(const TRACE(Run) *run) {
    time_t seconds = (time_t)(run->created_unix_ns / NS_PER_SECOND);
    char when[32] = "";
    struct tm parts;
    if (localtime_r(&seconds, &parts))
        strftime(when, sizeof(when), "%F %T", &parts);
    fputs(when, stdout);
}

static void print_labels(const TRACE(Run) *run, const char *before) {
    for (size_t i = 0; i < run->n_labels; i++) {
        fputs(before, stdout);
        print_name(run->labels[i]->key, stdout);
        fputs(*run->labels[i]->value ? "=" : "", stdout);
        print_name(run->labels[i]->value, stdout);
    }
}

static void print_runs(const TRACE(ListRunsResponse) *page, bool is_first) {
    if (is_first && page->n_runs > 0)
        printf("%-19s  %-19s %18s %10s %10s  %s\n", "Run", "Imported", "Holds", "Duration", "Size",
               "From");
    else if (is_first)
        puts(listing.labels.count ? "No run has these labels."
                                  : "No runs yet. Make one with `kiln build -- COMMAND` or `kiln "
                                    "trace record -- COMMAND`.");
    for (size_t i = 0; i < page->n_runs; i++) {
        const TRACE(Run) *run = page->runs[i];
        printf("%-19s  ", run->id);
        print_time(run);
        printf(" %10" PRIu64 " %-7s %10s %10s  ", run->total_events + run->total_samples,
               unit_of_run(run), quantity_of_ns(run->duration_ns).text,
               quantity_of_bytes(run->size_bytes).text);
        print_short_name(run->build       ? run->build->command
                         : run->n_sources ? run->sources[0]->name
                                          : "",
                         stdout);
        if (run->n_sources > 1)
            printf(" and %zu more", run->n_sources - 1);
        print_labels(run, "  ");
        putchar('\n');
    }
}

static int list(const struct options *options, struct error *err) {
    AUTO(arena) struct arena arena = {0};
    AUTO(rpc_client) struct rpc_client *client = NULL;
    TRACE(ListRunsRequest) request = TRACE_INIT(LIST_RUNS_REQUEST);
    int r = expect_operands(options, 0, 0, "", err);
    if (r < 0)
        return r;
    r = parse_labels(&listing.labels, &arena, &request.labels, &request.n_labels, err);
    if (r < 0)
        return r;
    r = connect_to_trace(options, &client, err);
    if (r < 0)
        return r;
    struct json_pages pages = {0};
    for (uint32_t left = listing.limit ?: UINT32_MAX; r == 0 && left > 0;) {
        AUTO(rpc_message) TRACE(ListRunsResponse) *page = NULL;
        request.page_size = left;
        if ((r = kiln_trace_v1_trace_service_list_runs(client, &request, &page, err)) < 0)
            return r;
        if (!*request.page_token)
            print_list_warnings(page->warnings, page->n_warnings);
        TRACE(ListRunsResponse) rows = *page;
        rows.next_page_token = "";
        if (options->json)
            r = json_pages_add(&pages, &rows.base);
        else
            print_runs(page, !*request.page_token);
        left = *page->next_page_token && page->n_runs < left ? left - (uint32_t)page->n_runs : 0;
        if (!(request.page_token = arena_strdup(&arena, page->next_page_token)))
            return -ENOMEM;
    }
    json_pages_finish(&pages);
    return r;
}

static void print_run(const TRACE(Run) *run) {
    printf("Run       %s, %s, imported ", run->id, quantity_of_bytes(run->size_bytes).text);
    print_time(run);
    printf("\nHolds     %" PRIu64 " %s%s in %s; threads: %" PRIu32 "; functions: %" PRIu32,
           run->total_events + run->total_samples, unit_of_run(run),
           run->truncated ? " (truncated)" : "", quantity_of_ns(run->duration_ns).text,
           run->thread_count, run->function_count);
    if (run->build) {
        fputs("\nBuild     ", stdout);
        print_name(run->build->command, stdout);
        printf(", status %" PRIu32 "%s; see `kiln trace build`", run->build->exit_status,
               run->build->is_interrupted ? ", interrupted" : "");
    }
    print_labels(run, "\nLabel     ");
    for (size_t i = 0; i < run->n_sources; i++) {
        fputs("\nFile      ", stdout);
        print_name(run->sources[i]->name, stdout);
        printf(", %s, %s", run->sources[i]->format,
               quantity_of_bytes(run->sources[i]->size_bytes).text);
    }
    for (size_t i = 0; i < run->n_sampled_events; i++) {
        fputs("\nEvent     ", stdout);
        print_name(run->sampled_events[i]->name, stdout);
        printf(", samples: %" PRIu64, run->sampled_events[i]->sample_count);
    }
    for (size_t i = 0; i < run->n_binaries; i++) {
        const TRACE(Binary) *binary = run->binaries[i];
        fputs("\nBinary    ", stdout);
        print_name(binary->name, stdout);
        printf(", records: %" PRIu64, binary->record_count);
        if (binary->instrumented_function_count > 0)
            printf(", instrumented functions: %" PRIu32, binary->instrumented_function_count);
        printf(", %s%s", *binary->sha256 ? "SHA-256 " : "not at hand", binary->sha256);
    }
    for (size_t i = 0; i < run->n_warnings; i++) {
        fputs("\nWarning   ", stdout);
        print_name(run->warnings[i], stdout);
    }
    putchar('\n');
}

static int show(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) TRACE(GetRunResponse) *response = NULL;
    TRACE(GetRunRequest) request = TRACE_INIT(GET_RUN_REQUEST);
    int r = find_run_operand(options, &request.run_id, err);
    if (r < 0)
        return r;
    r = connect_to_trace(options, &client, err);
    if (r < 0)
        return r;
    r = kiln_trace_v1_trace_service_get_run(client, &request, &response, err);
    if (r < 0)
        return r;
    if (options->json)
        return print_json(&response->base);
    if (response->run)
        print_run(response->run);
    return 0;
}

static int remove_runs(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = expect_operands(options, 1, SIZE_MAX, "the runs to remove", err);
    if (r < 0)
        return r;
    r = connect_to_trace(options, &client, err);
    if (r < 0)
        return r;
    for (char *const *id = options->operands; *id && r == 0; id++) {
        AUTO(rpc_message) TRACE(DeleteRunResponse) *response = NULL;
        TRACE(DeleteRunRequest) request = TRACE_INIT(DELETE_RUN_REQUEST);
        request.run_id = *id;
        r = kiln_trace_v1_trace_service_delete_run(client, &request, &response, err);
    }
    return r;
}

static int stats(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) TRACE(GetStatsResponse) *counts = NULL;
    TRACE(GetStatsRequest) request = TRACE_INIT(GET_STATS_REQUEST);
    int r = connect_to_trace(options, &client, err);
    if (r < 0)
        return r;
    r = kiln_trace_v1_trace_service_get_stats(client, &request, &counts, err);
    if (r < 0)
        return r;
    if (options->json)
        return print_json(&counts->base);
    printf("Runs      %" PRIu64 " (%s) on %s; limit: %s; expired: %" PRIu64 "\n", counts->run_count,
           quantity_of_bytes(counts->run_bytes).text, counts->backend,
           counts->max_run_bytes ? quantity_of_bytes(counts->max_run_bytes).text : "none",
           counts->expired_run_count);
    printf("Imports   %" PRIu64 " (%s, %" PRIu64 " events, %" PRIu64 " samples); failed: %" PRIu64
           "\n",
           counts->import_count, quantity_of_bytes(counts->imported_bytes).text,
           counts->imported_event_count, counts->imported_sample_count,
           counts->failed_import_count);
    printf("Symbols   %" PRIu64 " files uploaded (%s), %" PRIu64 " indexes built, %" PRIu64
           " addresses\n",
           counts->uploaded_file_count, quantity_of_bytes(counts->uploaded_bytes).text,
           counts->built_index_count, counts->symbolized_address_count);
    return 0;
}

static const struct flag list_flags[] = {
    {"label", FLAG_LIST, &listing.labels, "KEY[=VALUE]",
     "Only runs that have it. May be repeated."},
    {"limit", FLAG_NUMBER, &listing.limit, "N", "Only the newest N."},
    {0},
};

const struct command trace_commands[] = {
    {"trace import", "Store recordings as one run, and print its id.", true, import,
     "  kiln trace import FILE... [--binary ELF]...\n\n"
     "A file is an XRay log, perf.data, the text of `perf script`, trace-event JSON, a log of\n"
     "kiln-probe, rustc's .mm_profdata or a table that `summarize` printed, and may be in gzip or\n"
     "zstd. \"-\" is standard input. Each table after a file's first is a run of its own.\n\n"
     "  kiln trace import xray-log.app.* --binary build/app\n"
     "  perf record -g -o - ./app | kiln trace import - --label branch=main",
     import_flags},
    {"trace list", "List the runs, newest first.", true, list,
     "  kiln trace list --label branch=main --limit 5", list_flags},
    {"trace show", "Show a run's files, binaries, labels and warnings.", true, show,
     .usage = "  kiln trace show [RUN]"},
    {"trace rm", "Remove runs.", false, remove_runs, .usage = "  kiln trace rm RUN..."},
    {"trace stats", "Show what the trace service holds, and what it has done.", true, .run = stats},
    {0},
};
