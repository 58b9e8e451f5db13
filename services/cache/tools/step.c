#include "services/cache/tools/step.h"

#include <string.h>

#include "libs/build_log/log.h"
#include "libs/build_log/script.h"

static void describe_step(struct description *description, struct command_start *ret) {
    ret->action = ACTION_STEP;
}

static const struct command_rules rules = {.describe = describe_step};

/* People know a step by its script, or else by a program of the project's. */
void step_parse_command(char *const *argv, struct command *ret) {
    *ret = (struct command){.arguments = argv + 1, .rules = &rules};
    size_t script = script_find(*argv, argv);
    if (script || (strchr(*argv, '/') && !strstr(*argv, "/bin/")))
        ret->source = argv[script];
}
