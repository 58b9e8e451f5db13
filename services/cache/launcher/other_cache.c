#include "services/cache/launcher/other_cache.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/preload/image.h"
#include "services/cache/action/elf.h"
#include "services/cache/launcher/other_cache_settings.h"
#include "services/cache/launcher/redirect/plan.h"
#include "services/cache/launcher/redirection.h"
#include "services/cache/tools/names.h"

static bool is_binary(const char *path) {
    char head[4];
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, path, 0);
    return fd >= 0 && fd_read_at(fd, 0, head, sizeof(head)) >= 0 &&
           memcmp(head, "\177ELF", sizeof(head)) == 0;
}

/* `real` is the cache's file. `settings` are the KEY=VALUE words that end at `compiler`. */
static bool may_pass_over(const char *real, char *const *settings, char *const *compiler) {
    if (text_is_on(getenv("KILN_DISABLE")) || !plan_names_other_cache(real) || !is_binary(real))
        return false;
    /* The compiler would not know these. */
    for (char *const *at = compiler; *at; at++)
        if (text_after(*at, "--ccache-"))
            return false;
    if (strcmp(path_basename(real), "sccache") == 0)
        return settings == compiler && sccache_settings_are_harmless();
    return ccache_settings_are_harmless(real, settings, (size_t)(compiler - settings));
}

static bool is_launcher(const char *word) {
    return strcmp(path_basename(word), "kiln-cc") == 0;
}

static char **skip_settings(char **words) {
    while (*words && **words != '-' && (*words)[strcspn(*words, "=/")] == '=')
        words++;
    return words;
}

/* Of `ccache [KEY=VALUE...] WORD...`, the words that are left without it; or NULL if it stays. */
static char **unwrap(const char *program, char **argv) {
    char **rest = skip_settings(argv + 1);
    char **compiler = rest;
    while (*compiler && is_launcher(*compiler))
        compiler++;
    if (!*compiler || **compiler == '-' ||
        !(tool_name_is_redirected(*compiler) || plan_names_other_cache(*compiler)))
        return NULL;
    /* A cache or a compiler that is not installed fails as it would have. */
    char path[PATH_MAX];
    char real[PATH_MAX];
    if (!image_search_path(*compiler, path) || access(path, X_OK) < 0)
        return NULL;
    if (!image_search_path(program, path) || !realpath(path, real) ||
        !may_pass_over(real, argv + 1, rest))
        return NULL;
    return compiler;
}

void other_cache_pass_over(const char **program, char ***argv, bool is_redirected) {
    if (!plan_names_other_cache(*program))
        return;
    const char *last = *program;
    char **rest = *argv;
    /* If a second cache stays, so does the first, which finds it in its own way. */
    while (rest && plan_names_other_cache(last)) {
        rest = unwrap(last, rest);
        last = rest ? *rest : NULL;
    }
    if (!rest && is_redirected)
        redirection_resume(*program, *argv);
    if (!rest)
        return;
    *program = last;
    *argv = rest;
}

bool other_cache_link_stays(const char *link, char *const *argv) {
    char real[PATH_MAX];
    return realpath(link, real) && plan_names_other_cache(real) && !may_pass_over(real, argv, argv);
}

/* In PATH_MAX bytes. It is empty if it cannot be found. */
static void find_parents_image(char *ret) {
    char path[PATH_MAX];
    path_format(path, "/proc/%d/exe", getppid());
    ssize_t length = readlink(path, ret, PATH_MAX - 1);
    ret[length < 0 ? 0 : length] = '\0';
}

bool other_cache_is_parent(void) {
    char image[PATH_MAX];
    find_parents_image(image);
    return plan_names_other_cache(image);
}

bool other_cache_parent_steps_aside(void) {
    static const char *const marks[] = {"falling back to running the real compiler", NULL};
    char image[PATH_MAX];
    find_parents_image(image);
    AUTO(fd) int fd = file_open_plain(AT_FDCWD, image, 0);
    if (strcmp(path_basename(image), "ccache") != 0 || elf_section_has(fd, ".rodata", marks) <= 0)
        return false;

    char path[PATH_MAX];
    path_format(path, "/proc/%d/cmdline", getppid());
    AUTO(buffer) struct buffer line = {0};
    AUTO(buffer) struct buffer words = {0};
    if (file_read(AT_FDCWD, path, SIZE_MAX, &line) < 0)
        return false;
    char **argv = strings_to_array(buffer_span(&line), &words);
    return argv && *argv && may_pass_over(image, argv + 1, skip_settings(argv + 1));
}
