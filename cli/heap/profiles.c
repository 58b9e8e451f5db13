/* kiln heap list, rm, export, import and stats. */
#include <fcntl.h>
#include <inttypes.h>

#include "cli/heap/client.h"
#include "cli/json_pages.h"
#include "libs/base/clock.h"
#include "libs/heap_client/transfer.h"

static struct {
    int format;
    const char *output;
    bool is_of_mappings;
} settings = {.format = -1};

static void print_row(const HEAP(Profile) * profile) {
    char start[24] = "";
    strftime(start, sizeof(start), "%Y-%m-%d %H:%M:%S",
             localtime_r(&(time_t){profile->start_unix_ns / NS_PER_SECOND}, &(struct tm){0}));
    bool is_unseen = profile->unseen_count > 0 && profile->unseen_count == profile->process_count;
    print_name(profile->id, stdout);
    printf("  %s  %-6s  %9" PRIu32 "  %10s  ", start,
           profile->is_live        ? "live"
           : profile->killed_count ? "killed"
                                   : "ended",
           profile->process_count,
           is_unseen ? "not seen" : quantity_of_bytes(profile->peak_bytes).text);
    print_short_name(profile->command, stdout);
    putchar('\n');
}

static int list(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    struct json_pages pages = {0};
    struct time_id token = {""};
    HEAP(ListProfilesRequest) request = HEAP_INIT(LIST_PROFILES_REQUEST);
    request.page_token = token.text;
    int r = services_connect(&options->services, "heap", &client, err);
    for (bool is_first = true; r == 0 && (is_first || *token.text); is_first = false) {
        AUTO(rpc_message) HEAP(ListProfilesResponse) *page = NULL;
        if ((r = kiln_heap_v1_heap_service_list_profiles(client, &request, &page, err)) < 0)
            return r;
        if (is_first)
            print_list_warnings(page->warnings, page->n_warnings);
        snprintf(token.text, sizeof(token.text), "%s", page->next_page_token);
        if (*page->next_page_token)
            *page->next_page_token = '\0';
        if (options->json)
            r = json_pages_add(&pages, &page->base);
        else if (is_first && page->n_profiles == 0)
            puts("There are no profiles yet; make one with `kiln heap run -- COMMAND`.");
        else if (is_first)
            printf("%-19s  %-19s  %-6s  %9s  %10s  %s\n", "PROFILE", "STARTED", "STATE",
                   "PROCESSES", "PEAK", "COMMAND");
        for (size_t i = 0; !options->json && i < page->n_profiles; i++)
            print_row(page->profiles[i]);
    }
    json_pages_finish(&pages);
    return r;
}

static int remove_profiles(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = expect_operands(options, 1, SIZE_MAX, "a profile", err);
    if (r < 0)
        return r;
    r = services_connect(&options->services, "heap", &client, err);
    if (r < 0)
        return r;
    for (char *const *id = options->operands; *id && r == 0; id++) {
        HEAP(DeleteProfileRequest) request = HEAP_INIT(DELETE_PROFILE_REQUEST);
        AUTO(rpc_message) HEAP(DeleteProfileResponse) *response = NULL;
        request.profile_id = *id;
        r = kiln_heap_v1_heap_service_delete_profile(client, &request, &response, err);
    }
    return r;
}

static int guess_format(const char *path) {
    static const char *const endings[][2] = {
        {".pprof", ".pb.gz"}, {".folded", ".txt"}, {".svg", ".svg"}, {".kiln", ".kiln"}};
    for (int i = 0; path && i < (int)ARRAY_SIZE(endings); i++)
        if (text_ends_with(path, endings[i][0]) || text_ends_with(path, endings[i][1]))
            return i;
    return -1;
}

static int export(const struct options *options, struct error *err) {
    HEAP(View) view = view_of_flags(0);
    HEAP(ExportRequest) request = HEAP_INIT(EXPORT_REQUEST);
    AUTO(export_file) struct export_file file = {settings.output, -1};
    int format = settings.format >= 0 ? settings.format : guess_format(settings.output);
    request.view = &view;
    request.format =
        format < 0 ? HEAP_ENUM(EXPORT_FORMAT, PPROF) : (HEAP(ExportFormat))(format + 1);
    request.is_of_mappings = settings.is_of_mappings;
    bool is_whole = request.format == HEAP_ENUM(EXPORT_FORMAT, KILN);
    if ((is_whole || request.format == HEAP_ENUM(EXPORT_FORMAT, PPROF)) &&
        export_file_is_terminal(&file))
        return error_set(err, -EINVAL,
                         "the format is binary; name a file with -o, or another --format");
    if (is_whole && (view.pid || *view.program || *view.command_id || view.depth))
        return error_set(err, -EINVAL, "--format kiln is of the whole profile");
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = find_profile_operand(options, &request.profile_id, err);
    if (r < 0)
        return r;
    r = services_connect(&options->services, "heap", &client, err);
    if (r < 0)
        return r;
    return heap_export_profile(client, &request, &file, err);
}

static int import(const struct options *options, struct error *err) {
    int r = expect_operands(options, 1, 1, "a file", err);
    if (r < 0)
        return r;
    const char *path = options->operands[0];
    AUTO(fd) int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_wrap(err, negative_errno(), "%s", path);
    AUTO(rpc_client) struct rpc_client *client = NULL;
    struct time_id id = {""};
    if ((r = services_connect(&options->services, "heap", &client, err)) < 0)
        return r;
    if ((r = heap_import_profile(client, fd, &id, err)) < 0)
        return error_wrap(err, r, "%s", path);
    puts(id.text);
    return 0;
}

static int stats(const struct options *options, struct error *err) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) HEAP(GetStatsResponse) *response = NULL;
    HEAP(GetStatsRequest) request = HEAP_INIT(GET_STATS_REQUEST);
    int r = services_connect(&options->services, "heap", &client, err);
    if (r < 0)
        return r;
    r = kiln_heap_v1_heap_service_get_stats(client, &request, &response, err);
    if (r < 0)
        return r;
    if (options->json)
        return print_json(&response->base);
    printf("Profiles: %" PRIu64 " in %s, on %s; %" PRIu64 " not stored yet.\n",
           response->profile_count, quantity_of_bytes(response->profile_bytes).text,
           response->backend, response->pending_profile_count);
    printf("Since the service started: %" PRIu64 " collected, %" PRIu64 " imported, %" PRIu64
           " expired; %" PRIu64 " collections failed.\nProcesses: %" PRIu64 ", of which %" PRIu64
           " were killed and %" PRIu64 " not seen into.\n",
           response->collected_profile_count, response->imported_profile_count,
           response->expired_profile_count, response->failed_collection_count,
           response->collected_process_count, response->killed_process_count,
           response->unseen_process_count);
    return 0;
}

static const struct flag export_flags[] = {
    {"format", FLAG_CHOICE, &settings.format, "pprof|folded|svg|kiln",
     "svg is a flame graph, and kiln is for `kiln heap import`. Default: by the file's name, or "
     "pprof."},
    {"o", FLAG_TEXT, &settings.output, "FILE", "Default: standard output."},
    {"output", FLAG_TEXT, &settings.output, "FILE", "The same as -o."},
    {"mappings", FLAG_SWITCH, &settings.is_of_mappings, NULL, "Anonymous mappings, not the heap."},
    {"", FLAG_TABLE, (void *)view_flags, NULL, NULL},
    {0},
};

const struct command heap_commands[] = {
    {"heap list", "List the allocation profiles, the newest first.", true, .run = list},
    {"heap export", "Write a profile for pprof, as folded stacks, or as a flame graph.", false,
     export, "  kiln heap export [PROFILE] --by peak -o heap.svg", export_flags},
    {"heap import", "Store a profile that was exported with --format kiln, and print its id.",
     false, import, .usage = "  kiln heap import FILE"},
    {"heap rm", "Remove profiles.", false, remove_profiles, .usage = "  kiln heap rm PROFILE..."},
    {"heap stats", "Show what the heap service holds and has done.", true, .run = stats},
    {0},
};
