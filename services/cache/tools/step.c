#include "services/cache/tools/step.h"

#include <string.h>
#include <sys/stat.h>

#include "libs/build_log/log.h"

static bool is_file(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static void describe_step(struct description *description, struct command_start *ret) {
    ret->action = ACTION_STEP;
}

static const struct command_rules rules = {.describe = describe_step};

/* People know a step by its script: the program itself, or the first file that it is given. */
void step_parse_command(char *const *argv, struct command *ret) {
    *ret = (struct command){.arguments = argv + 1, .rules = &rules};
    char *const *operand = argv + 1;
    while (*operand && **operand == '-')
        operand++;
    bool is_installed = !strchr(*argv, '/') || strstr(*argv, "/bin/");
    if (!is_installed)
        ret->source = *argv;
    else if (*operand && is_file(*operand))
        ret->source = *operand;
}
