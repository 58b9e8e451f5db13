/* kiln run */
#include <stdio.h>

#include "cli/client.h"
#include "cli/wrapped_command.h"
#include "libs/base/process.h"
#include "libs/local/local.h"

static struct flag_list variables;

/* The launcher's own words for it. Returns NULL when out of memory. */
static const char **list_words(const char *launcher, char *const *command) {
    size_t count = 0;
    while (command[count])
        count++;
    const char **words = calloc(2 * variables.count + count + 4, sizeof(*words));
    if (!words)
        return NULL;
    const char **end = words;
    *end++ = launcher;
    *end++ = "--step";
    for (size_t i = 0; i < variables.count; i++) {
        *end++ = "--env";
        *end++ = variables.items[i];
    }
    *end++ = "--";
    memcpy(end, command, count * sizeof(*command));
    return words;
}

static int run_step(const struct options *options, struct error *err) {
    int r = expect_operands(options, 1, SIZE_MAX, "a command after --", err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < variables.count; i++)
        if (strchr(variables.items[i], '='))
            return error_set(err, -EINVAL, "--env takes the name of a variable, without a value");
    if (options->services.dir)
        setenv("KILN_DIR", options->services.dir, true);
    char name[PATH_MAX];
    char launcher[PATH_MAX];
    local_find_program("cc", name);
    r = process_find_program(name, launcher, err);
    if (r < 0)
        return run_bare(options->operands, "the cache", error_text(err, r));
    AUTO(memory) const char **words = list_words(launcher, options->operands);
    if (!words)
        return -ENOMEM;
    execv(launcher, (char *const *)words);
    return run_bare(options->operands, "the cache", strerror(errno));
}

static const struct flag flags[] = {
    {"env", FLAG_LIST, &variables, "NAME",
     "Show the command this variable, and none that is not named. May be repeated."},
    {0},
};

const struct command run_commands[] = {
    {"run", "Run any command as a step, or take its result from the cache.", false, run_step,
     "  kiln run [--env NAME]... -- COMMAND...\n\n"
     "You declare that its result depends on what it reads, and not on the time, the host or\n"
     "chance. With --env it is shared through the store too.\n\n"
     "  kiln run -- ./configure --prefix=/usr\n"
     "  kiln run --env PATH -- python3 tools/gen.py",
     flags},
    {0},
};
