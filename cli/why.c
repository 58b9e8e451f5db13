/* kiln cache why */
#include "cli/why.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/cache.h"
#include "libs/base/arena.h"
#include "libs/base/buffer.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

enum {
    MAX_LINES = 20,
};

/* Paths below the working directory are shown without it. */
static void print_shortened(const char *text) {
    char directory[PATH_MAX];
    size_t length = getcwd(directory, sizeof(directory)) ? strlen(directory) : 0;
    for (const char *at = text; *at; at++) {
        if (length > 1 && (at == text || strchr(" (", at[-1])) && text_after(at, directory) &&
            at[length] == '/' && at[length + 1])
            at += length + 1;
        putchar(*at);
    }
}

static void print_rest(uint64_t count) {
    if (count > MAX_LINES)
        printf("... and %" PRIu64 " more; --json has them.\n", count - MAX_LINES);
}

static void print_causes(const Kiln__Cache__V1__WhyResponse *response) {
    for (size_t i = 0; i < response->n_causes && i < MAX_LINES; i++) {
        const Kiln__Cache__V1__CauseTotal *total = response->causes[i];
        print_shortened(total->cause ? total->cause->text : "");
        printf(": %" PRIu64 " compile%s%s%s\n", total->count, total->count == 1 ? "" : "s",
               total->duration_ns ? ", " : "",
               total->duration_ns ? quantity_of_ns(total->duration_ns).text : "");
    }
    print_rest(response->n_causes);
}

void why_print_misses(const Kiln__Cache__V1__WhyResponse *response) {
    for (size_t i = 0; i < response->n_misses && i < MAX_LINES; i++) {
        const Kiln__Cache__V1__Miss *miss = response->misses[i];
        time_t seconds = (time_t)(miss->time_unix_ns / NS_PER_SECOND);
        char when[32];
        strftime(when, sizeof(when), "%F %T", localtime_r(&seconds, &(struct tm){0}));
        printf("%s  %s ", when, miss->tool);
        print_shortened(miss->source);
        if (miss->n_outputs > 0) {
            fputs(*miss->source ? " -> " : "-> ", stdout);
            print_shortened(miss->outputs[0]);
        }
        printf("%s%s\n    ", miss->duration_ns ? ", " : "",
               miss->duration_ns ? quantity_of_ns(miss->duration_ns).text : "");
        print_shortened(miss->cause ? miss->cause->text : "");
        putchar('\n');
    }
    print_rest(response->n_misses);
}

/* As the launcher records it: absolute, with no links among its directories. A name that leads to
 * no file here is left as it is, and matches the end of any path. */
static char *path_to_ask_for(char *operand, struct arena *arena) {
    char path[PATH_MAX];
    if ((access(operand, F_OK) < 0 && !strchr("./", *operand)) || file_locate(operand, path) < 0)
        return operand;
    return arena_strdup(arena, path) ?: operand;
}

static int why(const struct options *options, struct error *err) {
    AUTO(arena) struct arena arena = {0};
    AUTO(buffer) struct buffer paths = {0};
    for (char *const *operand = options->operands; *operand; operand++)
        buffer_append(&paths, &(char *){path_to_ask_for(*operand, &arena)}, sizeof(char *));
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) Kiln__Cache__V1__WhyResponse *response = NULL;
    Kiln__Cache__V1__WhyRequest request = KILN__CACHE__V1__WHY_REQUEST__INIT;
    request.paths = (char **)paths.data;
    request.n_paths = paths.size / sizeof(char *);
    int r = paths.failed ? -ENOMEM : connect_to_cache(options, &client, err);
    if (r < 0 || (r = kiln_cache_v1_cache_service_why(client, &request, &response, err)) < 0)
        return r;
    if (options->json)
        return print_json(&response->base);
    if (response->miss_count == 0)
        printf("No recent miss%s%s.\n", request.n_paths ? " has the source or output " : "",
               request.n_paths ? request.paths[0] : "");
    else if (request.n_paths > 0)
        why_print_misses(response);
    else
        print_causes(response);
    return 0;
}

const struct command why_commands[] = {
    {"cache why",
     "Rank the causes of recent misses; or, given an OUTPUT or a SOURCE, list its own.", true, why,
     .usage = "  kiln cache why [OUTPUT or SOURCE]..."},
    {0},
};
