#include "libs/build_supervisor/job_name.h"

#include <limits.h>
#include <stdio.h>

#include "libs/base/cleanup.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "libs/build_supervisor/labels.h"

static const char *find_label(const struct flag_list *labels, const char *prefix) {
    const char *value = NULL;
    for (size_t i = 0; i < labels->count; i++)
        value = text_after(labels->items[i], prefix) ?: value;
    return value;
}

/* The first line of git's answer, or "". */
static const char *ask(char *const *arguments, struct buffer *storage) {
    git_ask(arguments, storage);
    buffer_append(storage, "", 1);
    if (storage->failed)
        return "";
    char *text = (char *)storage->data;
    text[strcspn(text, "\n")] = '\0';
    return text;
}

/* The last two names of the URL, which are the same for any protocol, and hold no password. */
static struct span shorten_origin(const char *url) {
    size_t end = strlen(url);
    end -= end > 0 && url[end - 1] == '/';
    end -= end >= 4 && strncmp(url + end - 4, ".git", 4) == 0 ? 4 : 0;
    size_t start = end;
    for (int count = 0; start > 0; start--)
        if (strchr("/:@", url[start - 1]) && ++count == 2)
            break;
    return (struct span){url + start, end - start};
}

static bool is_number(const char *text) {
    return *text && !text[strspn(text, "0123456789")];
}

/* Without the checkout's path and the number of jobs, which differ between machines. */
static void add_command(struct sha256 *hash, char *const *command, const char *top) {
    static const char *const job_flags[] = {"-j", "--jobs", "--parallel", NULL};
    bool follows_jobs = false;
    for (; *command; command++) {
        const char *word = *command;
        bool is_count = MOVE_LEAVING(follows_jobs, false) && is_number(word);
        follows_jobs = text_matches_any(word, job_flags);
        if (is_count)
            continue;
        while (*word) {
            const char *jobs = text_after(word, "-j") ?: text_after(word, "--jobs=");
            const char *rest = top[0] && top[1] ? text_after(word, top) : NULL;
            size_t size = jobs ? (size_t)(jobs - word) : !rest;
            sha256_add(hash, (struct span){word, size});
            word = jobs ? jobs + strspn(jobs, "0123456789") : rest ?: word + 1;
        }
        sha256_add(hash, (struct span){"", 1});
    }
}

static bool is_main(const char *branch) {
    AUTO(buffer) struct buffer answer = {0};
    if (text_matches_any(branch, (const char *const[]){"", "main", "master", NULL}) ||
        strcmp(branch, getenv("CI_DEFAULT_BRANCH") ?: "") == 0)
        return true;
    const char *head =
        ask((char *[]){"git", "rev-parse", "--abbrev-ref", "origin/HEAD", NULL}, &answer);
    return strcmp(text_after(head, "origin/") ?: "", branch) == 0;
}

struct job_name job_name_find(char *const *command, const struct flag_list *labels) {
    AUTO(buffer) struct buffer origin = {0};
    AUTO(buffer) struct buffer top_storage = {0};
    AUTO(buffer) struct buffer branch_storage = {0};
    const char *project = find_label(labels, "project=");
    struct span name =
        project
            ? span_of_text(project)
            : shorten_origin(ask((char *[]){"git", "config", "remote.origin.url", NULL}, &origin));
    char directory[PATH_MAX] = "";
    const char *top = ask((char *[]){"git", "rev-parse", "--show-toplevel", NULL}, &top_storage);
    if (getcwd(directory, sizeof(directory)) && !*top)
        top = directory;

    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, name);
    const char *below = path_below(directory, top) ?: "";
    sha256_add(&hash, (struct span){below, strlen(below) + 1});
    add_command(&hash, command, top);
    struct digest digest = sha256_finish(&hash);
    struct job_name result = {.job = digest_to_hex(&digest)};

    const char *branch =
        find_label(labels, "branch=")
            ?: labels_choose_branch(
                   ask((char *[]){"git", "branch", "--show-current", NULL}, &branch_storage));
    if (!is_main(branch))
        snprintf(result.branch, sizeof(result.branch), "%s", branch);
    return result;
}
