#include "services/cache/tools/configurers.h"

#include <ctype.h>
#include <fcntl.h>
#include <strings.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/build_log/script.h"
#include "services/cache/tools/tool.h"

enum {
    MAX_SCRIPT_BYTES = 16 << 20,
};

/* Its other modes build and install. */
static bool cmake_configures(struct span arguments) {
    for (const char *word = NULL; (word = strings_next(arguments, word));)
        if (text_matches_any(word, WORDS("-E", "-P*", "--build", "--install", "--workflow",
                                         "--check-*", "--regenerate-*")))
            return false;
    return true;
}

static bool meson_configures(struct span arguments) {
    const char *script = strings_next(arguments, strings_next(arguments, NULL));
    const char *command = script ? strings_next(arguments, script) : NULL;
    return command && text_matches_any(path_basename(script), WORDS("meson", "meson.py")) &&
           strcmp(command, "setup") == 0;
}

bool configurer_is_running(const char *image, struct span arguments) {
    if (strcmp(path_basename(image), "cmake") == 0)
        return cmake_configures(arguments);
    return script_is_interpreter(image) && meson_configures(arguments);
}

static const char *skip_spaces(const char *at) {
    while (isspace((unsigned char)*at))
        at++;
    return at;
}

/* The first argument of file() says what it does, and a variable there could say anything. */
static bool cmake_script_uses_status(const char *text) {
    for (const char *at = text; (at = strcasestr(at, "file")); at++) {
        const char *rest = skip_spaces(at + strlen("file"));
        bool is_command =
            (at == text || (at[-1] != '_' && !isalnum((unsigned char)at[-1]))) && *rest == '(';
        if (is_command &&
            text_matches_any(skip_spaces(rest + 1), WORDS("SIZE*", "TIMESTAMP*", "COPY*",
                                                          "INSTALL*", "$*", "\"*", "[*", "#*")))
            return true;
    }
    return strstr(text, "NEWER_THAN") || strcasestr(text, "cmake_language");
}

static bool meson_script_uses_status(const char *text) {
    for (const char *at = text; (at = strstr(at, "size")); at++)
        if (*skip_spaces(at + strlen("size")) == '(')
            return true;
    return false;
}

bool configurer_is_script(const char *path) {
    return text_ends_with(path, ".cmake") ||
           text_matches_any(path_basename(path), WORDS("CMakeLists.txt", "meson.build"));
}

bool configurer_script_uses_status(const char *path) {
    bool is_for_meson = text_ends_with(path, "/meson.build");
    AUTO(buffer) struct buffer file = {0};
    int r = file_read(AT_FDCWD, path, MAX_SCRIPT_BYTES, &file);
    buffer_append(&file, "", 1);
    if (r < 0 || file.failed)
        return true;
    const char *text = (const char *)file.data;
    return is_for_meson ? meson_script_uses_status(text) : cmake_script_uses_status(text);
}
