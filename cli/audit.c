/* kiln cache audit */
#include <inttypes.h>
#include <stdio.h>

#include "cli/cache.h"
#include "cli/why.h"
#include "cli/wrapped_command.h"
#include "libs/base/clock.h"
#include "libs/base/process.h"

/* In a process of its own, since a build must start before this one has any thread. */
static int run_audited_build(const struct options *options, int *ret_wait_status) {
    char self[PATH_MAX];
    size_t count = 0;
    while (options->operands[count])
        count++;
    AUTO(memory) const char **words = calloc(count + 5, sizeof(*words));
    if (!words || !realpath("/proc/self/exe", self))
        return negative_errno();
    const char *start[] = {self, "build", "--quiet", "--"};
    memcpy(mempcpy(words, start, sizeof(start)), options->operands, (count + 1) * sizeof(char *));
    if (options->services.dir)
        setenv("KILN_DIR", options->services.dir, true);
    sigset_t mask;
    sigprocmask(SIG_SETMASK, NULL, &mask);
    pid_t pid = process_start((char *const *)words, (char *[]){"KILN_AUDIT=1", NULL}, &mask);
    if (pid < 0)
        return pid;
    return waitpid(pid, ret_wait_status, 0) < 0 ? negative_errno() : 0;
}

static int ask_for_kinds(struct rpc_client *client, uint64_t since_unix_ns, char **kinds,
                         size_t count, Kiln__Cache__V1__WhyResponse **ret, struct error *err) {
    Kiln__Cache__V1__WhyRequest request = KILN__CACHE__V1__WHY_REQUEST__INIT;
    request.kinds = kinds;
    request.n_kinds = count;
    request.since_unix_ns = since_unix_ns;
    return kiln_cache_v1_cache_service_why(client, &request, ret, err);
}

/* Returns 1 if there is any finding. */
static int report(const struct options *options, uint64_t since_unix_ns, struct error *err) {
    static char *findings[] = {"audit_stale_entry", "audit_not_deterministic", "audit_differs"};
    AUTO(rpc_client) struct rpc_client *client = NULL;
    int r = connect_to_cache(options, &client, err);
    if (r < 0)
        return r;
    AUTO(rpc_message) Kiln__Cache__V1__WhyResponse *found = NULL;
    r = ask_for_kinds(client, since_unix_ns, findings, ARRAY_SIZE(findings), &found, err);
    if (r < 0)
        return r;
    if (options->json) {
        r = print_json(&found->base);
        return r < 0 ? r : found->miss_count > 0;
    }
    AUTO(rpc_message) Kiln__Cache__V1__WhyResponse *agreed = NULL;
    r = ask_for_kinds(client, since_unix_ns, (char *[]){"audited"}, 1, &agreed, err);
    if (r < 0)
        return r;
    why_print_misses(found);
    uint64_t count = agreed->miss_count + found->miss_count;
    printf("Ran %" PRIu64 " hit%s again, and %" PRIu64 " gave another result.\n", count,
           count == 1 ? "" : "s", found->miss_count);
    return found->miss_count > 0;
}

static int audit(const struct options *options, struct error *err) {
    if (!*options->operands)
        return report(options, 0, err);
    uint64_t start_unix_ns = (uint64_t)clock_read_ns(CLOCK_REALTIME);
    int wait_status;
    int r = run_audited_build(options, &wait_status);
    if (r < 0)
        return error_wrap(err, r, "run the build");
    r = report(options, start_unix_ns, err);
    return wait_status != 0 ? end_like_command(wait_status) : r;
}

const struct command audit_commands[] = {
    {"cache audit", "Run the hits of a build again, and list those that give another result.", true,
     audit,
     .usage =
         "  kiln cache audit [-- COMMAND...]\n\n"
         "Without a command it lists what KILN_AUDIT has found. It exits with 1 if there is any\n"
         "finding, or with the command's status if that has failed.\n\n"
         "  kiln cache audit -- make -j8"},
    {0},
};
