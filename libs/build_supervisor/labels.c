#include "libs/build_supervisor/labels.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/process.h"
#include "libs/build_log/log.h"
#include "libs/trace_import/labels.h"

enum {
    MAX_GIVEN_LABELS = 60,
    MAX_GIVEN_BYTES = 1024,
    MAX_VALUE_BYTES = 900,
};

int labels_put_given(struct buffer *out, const struct flag_list *texts, struct error *err) {
    AUTO(arena) struct arena arena = {0};
    TRACE(Label) **labels = NULL;
    size_t count = 0;
    int r = parse_labels(texts, &arena, &labels, &count, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < count; i++) {
        if (i == MAX_GIVEN_LABELS || strlen(texts->items[i]) > MAX_GIVEN_BYTES)
            return error_set(err, -EINVAL, "--label: a build takes up to %d, of up to %d bytes",
                             MAX_GIVEN_LABELS, MAX_GIVEN_BYTES);
        build_log_put_label(out, labels[i]->key, labels[i]->value);
    }
    build_log_put_label(out, "build", "");
    return 0;
}

/* Of GitHub, GitLab, Buildkite, Jenkins and CircleCI. */
static const char *const commit_variables[] = {"GITHUB_SHA", "CI_COMMIT_SHA", "BUILDKITE_COMMIT",
                                               "GIT_COMMIT", "CIRCLE_SHA1",   NULL};
static const char *const branch_variables[] = {"GITHUB_HEAD_REF",
                                               "GITHUB_REF_NAME",
                                               "CI_COMMIT_REF_NAME",
                                               "BUILDKITE_BRANCH",
                                               "BRANCH_NAME",
                                               "CIRCLE_BRANCH",
                                               NULL};
static const char *const job_variables[] = {"GITHUB_RUN_ID", "CI_JOB_ID",        "BUILDKITE_JOB_ID",
                                            "BUILD_TAG",     "CIRCLE_BUILD_NUM", NULL};

static void put(struct buffer *out, const char *key, const char *value,
                const char *const *variables) {
    for (; (!value || !*value) && *variables; variables++)
        value = getenv(*variables);
    if (value && *value && strlen(value) <= MAX_VALUE_BYTES)
        build_log_put_label(out, key, value);
}

const char *labels_choose_branch(const char *branch) {
    for (const char *const *name = branch_variables; !*branch && *name; name++)
        branch = getenv(*name) ?: "";
    return branch;
}

void git_ask(char *const *arguments, struct buffer *ret) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    pid_t id;
    bool has_started = posix_spawnp(&id, "git", &actions, NULL, arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    int r = fd_read_all(ends[0], PATH_MAX, ret);
    close(ends[0]);
    if (!has_started || process_wait(id) != 0 || r < 0)
        ret->size = 0;
}

void labels_put_found(struct buffer *out) {
    AUTO(buffer) struct buffer answer = {0};
    git_ask((char *[]){"git", "rev-parse", "HEAD", "--abbrev-ref", "HEAD", NULL}, &answer);
    buffer_append(&answer, "", 1);
    char *rest = answer.failed ? NULL : (char *)answer.data;
    put(out, "commit", strsep(&rest, "\n"), commit_variables);
    /* CI systems check out a commit, and no branch. */
    const char *branch = strsep(&rest, "\n");
    put(out, "branch", branch && strcmp(branch, "HEAD") != 0 ? branch : NULL, branch_variables);
    put(out, "ci_job", NULL, job_variables);
    /* The gateway tells by it whether this machine's cache is among those that it asks. */
    char host[HOST_NAME_MAX + 1] = "";
    if (gethostname(host, sizeof(host) - 1) == 0)
        put(out, "host", host, (const char *const[]){NULL});
}
