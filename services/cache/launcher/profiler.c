#include "services/cache/launcher/profiler.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "libs/base/checksum.h"
#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"
#include "libs/build_log/session.h"
#include "services/cache/tools/lookup.h"
#include "services/cache/tools/unlock.h"

extern const struct span unlock_agent;

enum {
    MAX_TRIAL_BYTES = 1 << 20,
    MAX_TRIAL_WORDS = 12,
};

static void preload_unlocker(const struct profiler *profiler) {
    const char *others = getenv("LD_PRELOAD");
    AUTO(buffer) struct buffer list = {0};
    buffer_printf(&list, "%s%s%s", profiler->library, others ? ":" : "", others ?: "");
    setenv(UNLOCK_VARIABLE, others ? UNLOCK_FIRST : UNLOCK_ALONE, true);
    setenv("LD_PRELOAD", list.failed ? profiler->library : (const char *)list.data, true);
}

void profiler_enter(const struct profiler *profiler) {
    if (profiler->is_on && profiler->unlocks)
        preload_unlocker(profiler);
}

/* It lasts as long as the launcher. */
static bool publish_library(struct profiler *profiler) {
    int fd = memfd_create("kiln-unlock", MFD_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, unlock_agent) == 0 &&
           path_format(profiler->library, "/proc/%d/fd/%d", getpid(), fd) == 0;
}

/* --- Trials. */

struct trial {
    struct profile_trial trial;
    const struct profiler *profiler;
    const struct executable *tool;
};

static bool run_trial(const struct profile_trial *base, const char *const *arguments, bool unlocks,
                      struct buffer *text) {
    const struct trial *trial = (const struct trial *)base;
    struct executable tool = *trial->tool;
    const char *argv[MAX_TRIAL_WORDS] = {0};
    size_t count = command_count_names(tool.argv);
    for (size_t i = 0; i < MAX_TRIAL_WORDS - 1 && (i < count || *arguments); i++)
        argv[i] = i < count ? tool.argv[i] : *arguments++;
    tool.argv = (char **)argv;
    AUTO(fd) int fd = memfd_create("kiln-trial", MFD_CLOEXEC);
    pid_t pid = fd < 0 ? -1 : fork();
    if (pid == 0) {
        dup2(fd, STDOUT_FILENO);
        dup2(fd, STDERR_FILENO);
        if (unlocks)
            preload_unlocker(trial->profiler);
        executable_exec(&tool);
    }
    int status = -1;
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0 &&
           lseek(fd, 0, SEEK_SET) == 0 && fd_read_all(fd, MAX_TRIAL_BYTES, text) == 0;
}

/* The first launcher makes the trial, and leaves the answer in a file. */
static enum profile_way find_way(const struct profiler *profiler, const char *directory,
                                 const struct executable *tool) {
    AUTO(buffer) struct buffer identity = {0};
    char real[PATH_MAX], stem[PATH_MAX];
    const char *variable = profiler->rules->toolchain_variable;
    buffer_put_string(&identity, realpath(tool->path, real) ?: "");
    if (variable)
        buffer_put_string(&identity, getenv(variable) ?: "");
    for (size_t i = 0; i < command_count_names(tool->argv); i++)
        buffer_put_string(&identity, tool->argv[i]);
    uint64_t key;
    memcpy(&key, checksum_of(buffer_span(&identity)).bytes, sizeof(key));
    if (path_format(stem, "%s/trial-%016" PRIx64, directory, key) < 0)
        return PROFILE_NONE;
    AUTO(fd) int fd = open(stem, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    char way = PROFILE_NONE;
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || read(fd, &way, 1) != 0)
        return (enum profile_way)way;
    struct trial trial = {{run_trial, stem}, profiler, tool};
    way = (char)profiler->rules->find_way(&trial.trial);
    fd_write_all(fd, (struct span){&way, 1});
    return (enum profile_way)way;
}

/* --- A command. */

static bool prepare(struct profiler *profiler, enum profile_way way,
                    const struct command *command) {
    const struct profile_rules *rules = profiler->rules;
    /* Never in the place of a file of the project's. */
    if (way == PROFILE_BESIDE)
        return path_format(profiler->flag, "%s", rules->flag) == 0 &&
               rules->name_file_beside(command, profiler->file) &&
               mknod(profiler->file, S_IFREG | 0600, 0) == 0;
    return way == PROFILE_AT_PATH &&
           path_format(profiler->file, "%s.new", profiler->destination) == 0 &&
           path_format(profiler->flag, "%s=%s", rules->flag, profiler->file) == 0 &&
           (!rules->writes_directory || mkdir(profiler->file, 0700) == 0);
}

static bool can_profile(struct profiler *profiler, const struct executable *tool,
                        const struct command *command) {
    const struct tool *named = tool_named(tool->argv[0]);
    if (!named || !named->profile || !command->source || command->has_unclear_file ||
        command->reason == REASON_SELF_PROFILE || command_count_names(tool->argv) == 0)
        return false;
    profiler->rules = named->profile;
    if (!profiler->rules->suits(command, &profiler->unlocks))
        return false;
    return !profiler->rules->may_need_unlocking || publish_library(profiler);
}

void profiler_start(struct profiler *profiler, const char *build_directory, uint64_t command_id,
                    const struct executable *tool, const struct command *command) {
    char directory[PATH_MAX];
    if (!build_directory || path_format(directory, "%s/" BUILD_PROFILES_DIR, build_directory) < 0 ||
        access(directory, W_OK) < 0 || !can_profile(profiler, tool, command))
        return;
    size_t count = 0;
    while (tool->argv[count])
        count++;
    AUTO(memory) char **argv = calloc(count + 2, sizeof(*argv));
    if (!argv || path_format(profiler->destination, "%s/%" PRIx64, directory, command_id) < 0 ||
        !prepare(profiler, find_way(profiler, build_directory, tool), command))
        return;
    memcpy(argv, tool->argv, count * sizeof(*argv));
    argv[count] = profiler->flag;
    profiler->tool = *tool;
    profiler->tool.argv = MOVE(argv);
    profiler->is_on = true;
}

static int take_file(void *destination, int dir_fd, const char *name, int type) {
    if (renameat(dir_fd, name, AT_FDCWD, destination) == 0)
        return 0;
    AUTO(fd) int from = file_open_plain(dir_fd, name, 0);
    AUTO(fd) int to = from < 0 ? -1 : open(destination, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (to >= 0 && fd_copy(from, to) < 0)
        unlink(destination);
    unlinkat(dir_fd, name, 0);
    return 0;
}

void profiler_finish(struct profiler *profiler) {
    if (!MOVE_LEAVING(profiler->is_on, false))
        return;
    free(profiler->tool.argv);
    if (profiler->rules->writes_directory)
        directory_visit(AT_FDCWD, profiler->file, take_file, profiler->destination);
    else
        take_file(profiler->destination, AT_FDCWD, profiler->file, 0);
}
