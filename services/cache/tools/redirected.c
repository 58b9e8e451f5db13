#include "services/cache/tools/redirected.h"

#include <stdlib.h>

#include "libs/base/cleanup.h"
#include "services/cache/tools/identity.h"
#include "services/cache/tools/lookup.h"

static bool is_real_tool(const char *path) {
    char image[PATH_MAX];
    return realpath(path, image) && identity_of_tool(image) != TOOL_NONE;
}

static bool serves_driver(char *const *argv) {
    AUTO(command) struct command command;
    command_parse(argv, &command);
    return command.rules->serves_driver && command.rules->serves_driver(&command);
}

bool redirected_is_left_alone(const char *path, char *const *argv) {
    const struct tool *named = tool_named(path);
    return named && named->has_common_name && (!is_real_tool(path) || serves_driver(argv));
}
