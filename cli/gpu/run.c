/* kiln gpu run */
#include "cli/client.h"
#include "libs/base/process.h"
#include "libs/base/text.h"
#include "libs/gpu_client/reserved_run.h"

enum {
    /* As env, nice and timeout have it: the failure is the wrapper's, and not the command's. */
    STATUS_NOT_RUN = 125,
};

static struct gpu_run_options settings;
static bool is_quiet;

static void print_place(const GPU(ReserveResponse) *response) {
    fprintf(stderr, "kiln gpu run: waiting for %s of GPU memory: ",
            quantity_of_bytes(settings.reserve_bytes).text);
    if (response->is_kept_out_by_pins)
        fputs("it cannot fit until a blob is unpinned; see `kiln gpu list`\n", stderr);
    else if (response->ahead_count)
        fprintf(stderr, "%u ahead in line\n", response->ahead_count);
    else
        fprintf(stderr, "%s is free; see `kiln gpu stats`\n",
                quantity_of_bytes(response->available_bytes).text);
}

static int fail(int status, const char *reason) {
    fprintf(stderr, "kiln gpu run: %s\n", reason);
    return status;
}

static int run(const struct options *options, struct error *err) {
    int r = expect_operands(options, 1, SIZE_MAX, "a command after --", err);
    if (r < 0)
        return fail(STATUS_NOT_RUN, error_text(err, r));
    if (settings.reserve_bytes == 0)
        return fail(STATUS_NOT_RUN, "say how much memory it needs, as in --reserve 8G");
    char path[PATH_MAX];
    r = process_find_program(options->operands[0], path, err);
    if (r < 0)
        return fail(process_status_of_error(r), error_text(err, r));
    settings.services = options->services;
    settings.command = options->operands;
    settings.on_wait = is_quiet ? NULL : print_place;
    r = gpu_run_reserved(&settings, err);
    return r < 0 ? fail(STATUS_NOT_RUN, error_text(err, r)) : r;
}

const struct command gpu_run_commands[] = {
    {"gpu run", "Wait until enough of the GPU's memory is free, and then run a command.", false,
     run,
     "kiln gpu run --reserve SIZE -- COMMAND [ARGUMENT...]\n\n"
     "The memory is kept for it until it ends. Nothing stops it from using more. It exits with\n"
     "the command's status, or with 125 if the command got no turn.\n\n"
     "  kiln gpu run --reserve 8G -- ./train_test\n"
     "  bazel test //... --test_env=KILN_DIR --run_under='/usr/local/bin/kiln gpu run --reserve 8G "
     "--'",
     (const struct flag[]){
         {"reserve", FLAG_SIZE, &settings.reserve_bytes, "SIZE",
          "The most that the command allocates."},
         {"max-wait", FLAG_TIME, &settings.max_wait_ns, "TIME",
          "Give up after this long in line, as 600s."},
         {"quiet", FLAG_SWITCH, &is_quiet, NULL, "Do not tell of the wait on standard error."},
         {0},
     }},
    {0},
};
