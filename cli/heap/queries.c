/* kiln heap top, diff and watch. */
#include <inttypes.h>

#include "cli/heap/client.h"
#include "cli/json_pages.h"
#include "libs/base/clock.h"
#include "libs/rpc/json.h"

enum {
    TEXT_DEPTH = 8,
    TEXT_STACKS = 10,
    TEXT_PROCESSES = 5,
};

static struct {
    uint32_t limit;
    uint32_t process_limit;
    bool is_of_mappings;
    uint64_t interval_ns;
} settings = {UINT32_MAX, UINT32_MAX, .interval_ns = NS_PER_SECOND};

static uint32_t limit_of(const struct options *options, uint32_t given, uint32_t for_text) {
    return given != UINT32_MAX ? given : options->json ? 0 : for_text;
}

/* --- top. */

/* A process may come in several messages, each with some of its stacks. */
struct json_top {
    json_t *process; /* that has not been printed */
    bool has_begun;
    bool has_processes;
};

static void json_top_cleanup(struct json_top *top) {
    json_decref(MOVE(top->process));
}

static void print_pending(struct json_top *top) {
    if (!top->process)
        return;
    fputs(MOVE_LEAVING(top->has_processes, true) ? ",\n    " : "\n    ", stdout);
    json_dumpf(top->process, stdout, 0);
    json_top_cleanup(top);
}

static int add_json_page(void *context, const void *page, struct error *err) {
    static const char *const lists[] = {"stacks", "mapped_stacks", "refused_stacks"};
    struct json_top *top = context;
    json_auto_t *json = rpc_message_to_json(page);
    if (!json)
        return -ENOMEM;
    if (!MOVE_LEAVING(top->has_begun, true)) {
        fputs("{\n  \"profile\": ", stdout);
        json_dumpf(json_object_get(json, "profile"), stdout, JSON_ENCODE_ANY);
        fputs(",\n  \"processes\": [", stdout);
    }
    const json_t *processes = json_object_get(json, "processes");
    for (size_t i = 0; i < json_array_size(processes); i++) {
        json_t *process = json_array_get(processes, i);
        if (!top->process || !json_is_true(json_object_get(process, "is_continuation"))) {
            print_pending(top);
            top->process = json_incref(process);
            continue;
        }
        for (size_t list = 0; list < ARRAY_SIZE(lists); list++)
            if (json_array_extend(json_object_get(top->process, lists[list]),
                                  json_object_get(process, lists[list])) < 0)
                return -ENOMEM;
    }
    return 0;
}

static int top(const struct options *options, struct error *err) {
    HEAP(View) view = view_of_flags(options->json ? 0 : TEXT_DEPTH);
    HEAP(TopRequest) request = HEAP_INIT(TOP_REQUEST);
    request.view = &view;
    request.limit = limit_of(options, settings.limit, TEXT_STACKS);
    request.process_limit = limit_of(options, settings.process_limit, TEXT_PROCESSES);
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(json_top) struct json_top json = {0};
    struct top_printer text = {stdout, .measure = view.measure};
    int r = find_profile_operand(options, &request.profile_id, err);
    if (r < 0)
        return r;
    r = services_connect(&options->services, "heap", &client, err);
    if (r < 0)
        return r;
    r = read_pages(client, kiln_heap_v1_heap_service_top_start, &request.base,
                   options->json ? add_json_page : print_top_page,
                   options->json ? (void *)&json : &text, err);
    if (r == 0 && options->json) {
        print_pending(&json);
        fputs(json.has_processes ? "\n  ]\n}\n" : "]\n}\n", stdout);
    } else if (r == 0 && text.shown_count < text.process_count) {
        printf("\n%" PRIu32 " of its processes are not shown; see --processes and --program.\n",
               text.process_count - text.shown_count);
    }
    return r;
}

/* --- diff. */

static void print_change(uint64_t before, uint64_t after, uint64_t error_bytes) {
    uint64_t change = after > before ? after - before : before - after;
    printf("%c%s, from %s", after < before ? '-' : '+', estimate_of(change, error_bytes).text,
           quantity_of_bytes(before).text);
    printf(" to %s%s\n", quantity_of_bytes(after).text,
           change && change <= error_bytes ? ", which may be chance" : "");
}

static int print_diff_page(void *context, const void *page, struct error *err) {
    const HEAP(DiffResponse) *response = page;
    if (response->base_profile && response->profile) {
        print_profile(response->base_profile, stdout);
        print_profile(response->profile, stdout);
        fputs("\nIn all: ", stdout);
        print_change(response->base_bytes, response->bytes, response->error_bytes);
    }
    for (size_t i = 0; i < response->n_changes; i++) {
        const HEAP(StackChange) *change = response->changes[i];
        fputs("  ", stdout);
        print_change(change->base_bytes, change->bytes, change->error_bytes);
        print_frames(change->frames, change->n_frames, stdout);
    }
    return 0;
}

static int diff(const struct options *options, struct error *err) {
    int r = expect_operands(options, 2, 2, "two profiles", err);
    if (r < 0)
        return r;
    HEAP(View) view = view_of_flags(options->json ? 0 : TEXT_DEPTH);
    HEAP(DiffRequest) request = HEAP_INIT(DIFF_REQUEST);
    request.base_profile_id = options->operands[0];
    request.profile_id = options->operands[1];
    request.view = &view;
    request.is_of_mappings = settings.is_of_mappings;
    request.limit = limit_of(options, settings.limit, TEXT_STACKS);
    AUTO(rpc_client) struct rpc_client *client = NULL;
    struct json_pages pages = {0};
    r = services_connect(&options->services, "heap", &client, err);
    if (r < 0)
        return r;
    r = read_pages(client, kiln_heap_v1_heap_service_diff_start, &request.base,
                   options->json ? read_json_page : print_diff_page, &pages, err);
    if (r == 0)
        json_pages_finish(&pages);
    return r;
}

/* --- watch. */

static void print_moment(const HEAP(WatchResponse) * response, HEAP(Measure) measure) {
    char now[16] = "";
    strftime(now, sizeof(now), "%H:%M:%S",
             localtime_r(&(time_t){response->unix_ns / NS_PER_SECOND}, &(struct tm){0}));
    for (size_t i = 0; i < response->n_processes; i++) {
        const HEAP(Process) *process = response->processes[i];
        printf("%s %8" PRIu32 "  ", now, process->pid);
        if (process->coverage == HEAP_ENUM(COVERAGE, FULL))
            printf("%10s retained  %10s peak  ", quantity_of_bytes(process->retained_bytes).text,
                   quantity_of_bytes(process->peak_bytes).text);
        else
            printf("%-38s", "its heap is not seen");
        printf("%10s mapped  ", quantity_of_bytes(process->mapped_retained_bytes).text);
        print_short_name(path_basename(process->program), stdout);
        putchar('\n');
        HEAP(Process) stacks = *process;
        stacks.is_continuation = true;
        print_process(&stacks, measure, stdout);
    }
    if (response->profile && !response->profile->is_live)
        printf("%s The profile has ended.\n", now);
}

static int print_watch_page(void *context, const void *page, struct error *err) {
    const HEAP(Measure) *measure = context;
    json_auto_t *json = measure ? NULL : rpc_message_to_json(page);
    if (measure)
        print_moment(page, *measure);
    else if (json && json_dumpf(json, stdout, 0) == 0)
        putchar('\n');
    return fflush(stdout) == 0 ? 0 : error_wrap(err, negative_errno(), "write to standard output");
}

/* What is live is on this machine. */
static int watch(const struct options *options, struct error *err) {
    HEAP(View) view = view_of_flags(options->json ? 0 : TEXT_DEPTH);
    HEAP(WatchRequest) request = HEAP_INIT(WATCH_REQUEST);
    uint64_t interval_ms = settings.interval_ns / NS_PER_MS;
    request.view = &view;
    request.interval_ms = interval_ms < UINT32_MAX ? (uint32_t)interval_ms ?: 1 : UINT32_MAX;
    request.limit = settings.limit == UINT32_MAX ? 0 : settings.limit;
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = find_profile_operand(options, &request.profile_id, err);
    if (r < 0)
        return r;
    r = services_connect_local(&options->services, "heap", &client, err);
    if (r < 0)
        return r;
    return read_pages(client, kiln_heap_v1_heap_service_watch_start, &request.base,
                      print_watch_page, options->json ? NULL : &view.measure, err);
}

static const struct flag top_flags[] = {
    {"", FLAG_TABLE, (void *)view_flags, NULL, NULL},
    {"limit", FLAG_NUMBER, &settings.limit, "N",
     "The most stacks of a process; 0 for all. Default: 10, and all with --json."},
    {"processes", FLAG_NUMBER, &settings.process_limit, "N",
     "The most processes, by their peaks; 0 for all. Default: 5, and all with --json."},
    {0},
};

static const struct flag diff_flags[] = {
    {"", FLAG_TABLE, (void *)view_flags, NULL, NULL},
    {"mappings", FLAG_SWITCH, &settings.is_of_mappings, NULL,
     "Compare anonymous mappings, not the heap."},
    {"limit", FLAG_NUMBER, &settings.limit, "N",
     "The most stacks; 0 for all. Default: 10, and all with --json."},
    {0},
};

static const struct flag watch_flags[] = {
    {"", FLAG_TABLE, (void *)view_flags, NULL, NULL},
    {"interval", FLAG_TIME, &settings.interval_ns, "TIME", "Such as 200ms. Default: 1s."},
    {"limit", FLAG_NUMBER, &settings.limit, "N", "The most stacks of a process. Default: none."},
    {0},
};

const struct command heap_query_commands[] = {
    {"heap top", "Show where a profile's processes allocated their memory.", true, top,
     "  kiln heap top [PROFILE]\n\nThe default is the latest profile, which may be live.\n\n"
     "  kiln heap top --by peak --program cc1plus --expand-frames",
     top_flags},
    {"heap diff", "Show which stacks hold more or less memory in one profile than in another.",
     true, diff,
     "  kiln heap diff BASE PROFILE\n\n  kiln heap diff 19b3c0ffee1234abcde latest --by peak",
     diff_flags},
    {"heap watch", "Follow a live profile of this machine until it ends.", true, watch,
     "  kiln heap watch [PROFILE]\n\nWith --json, each line is a message.", watch_flags},
    {0},
};
