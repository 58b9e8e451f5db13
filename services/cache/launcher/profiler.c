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
#include "services/cache/action/program.h"
#include "services/cache/observer/agent/unlock.h"

extern const struct span unlock_agent;

/* What a trial finds. */
enum way {
    WAY_NONE = 'n',
    WAY_PATH = 'p',   /* the flag names the place */
    WAY_BESIDE = 'b', /* clang before 16 writes beside the object */
};

enum {
    MAX_TRIAL_BYTES = 1 << 20,
    MAX_TRIAL_WORDS = 12,
};

void profiler_enter(const struct profiler *profiler) {
    if (!profiler->is_on || !profiler->unlocks)
        return;
    const char *others = getenv("LD_PRELOAD");
    AUTO(buffer) struct buffer list = {0};
    buffer_printf(&list, "%s%s%s", profiler->library, others ? ":" : "", others ?: "");
    setenv(UNLOCK_VARIABLE, others ? UNLOCK_FIRST : UNLOCK_ALONE, true);
    setenv("LD_PRELOAD", list.failed ? profiler->library : (const char *)list.data, true);
}

/* It lasts as long as the launcher. */
static bool publish_library(struct profiler *profiler) {
    int fd = memfd_create("kiln-unlock", MFD_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, unlock_agent) == 0 &&
           path_format(profiler->library, "/proc/%d/fd/%d", getpid(), fd) == 0;
}

/* --- Trials. */

/* Returns whether it succeeded, and appends all that it printed. */
static bool run_trial(const struct profiler *unlocker, struct executable tool,
                      const char *const *words, struct buffer *text) {
    const char *argv[MAX_TRIAL_WORDS] = {0};
    size_t count = command_count_names(tool.argv);
    for (size_t i = 0; i < MAX_TRIAL_WORDS - 1 && (i < count || *words); i++)
        argv[i] = i < count ? tool.argv[i] : *words++;
    tool.argv = (char **)argv;
    AUTO(fd) int fd = memfd_create("kiln-trial", MFD_CLOEXEC);
    pid_t pid = fd < 0 ? -1 : fork();
    if (pid == 0) {
        dup2(fd, STDOUT_FILENO);
        dup2(fd, STDERR_FILENO);
        if (unlocker)
            profiler_enter(unlocker);
        executable_exec(&tool);
    }
    int status = -1;
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0 &&
           lseek(fd, 0, SEEK_SET) == 0 && fd_read_all(fd, MAX_TRIAL_BYTES, text) == 0;
}

/* A rustc that takes itself for a nightly one has more settings to print. */
static enum way try_rustc(struct profiler *profiler, const struct executable *tool,
                          const char *stem) {
    char flag[PATH_MAX];
    AUTO(buffer) struct buffer plain = {0};
    AUTO(buffer) struct buffer unlocked = {0};
    struct profiler unlocker = *profiler;
    unlocker.is_on = unlocker.unlocks = true;
    return path_format(flag, "-Zself-profile=%s.d", stem) == 0 &&
                   run_trial(NULL, *tool, (const char *const[]){"--print=cfg", NULL}, &plain) &&
                   run_trial(&unlocker, *tool, (const char *const[]){"--print=cfg", flag, NULL},
                             &unlocked) &&
                   span_equal(buffer_span(&plain), buffer_span(&unlocked))
               ? WAY_PATH
               : WAY_NONE;
}

static bool writes_trace(const struct executable *tool, const char *flag, const char *stem) {
    char object[PATH_MAX], trace[PATH_MAX];
    AUTO(buffer) struct buffer text = {0};
    const char *const words[] = {flag, "-xc", "-c", "/dev/null", "-o", object, NULL};
    return path_format(object, "%s.o", stem) == 0 && path_format(trace, "%s.json", stem) == 0 &&
           run_trial(NULL, *tool, words, &text) && text.size == 0 && access(trace, F_OK) == 0;
}

static enum way try_clang(const struct executable *tool, const char *stem) {
    char flag[PATH_MAX];
    if (!writes_trace(tool, "-ftime-trace", stem) ||
        path_format(flag, "-ftime-trace=%s.json", stem) < 0)
        return WAY_NONE;
    return writes_trace(tool, flag, stem) ? WAY_PATH : WAY_BESIDE;
}

/* The first launcher makes the trial, and leaves the answer in a file. */
static enum way find_way(struct profiler *profiler, const char *directory,
                         const struct executable *tool) {
    AUTO(buffer) struct buffer identity = {0};
    char real[PATH_MAX], stem[PATH_MAX];
    buffer_printf(&identity, "%s\n%s", realpath(tool->path, real) ?: "",
                  getenv("RUSTUP_TOOLCHAIN") ?: "");
    for (size_t i = 0; i < command_count_names(tool->argv); i++)
        buffer_put_string(&identity, tool->argv[i]);
    uint64_t key;
    memcpy(&key, checksum_of(buffer_span(&identity)).bytes, sizeof(key));
    if (path_format(stem, "%s/trial-%016" PRIx64, directory, key) < 0)
        return WAY_NONE;
    AUTO(fd) int fd = open(stem, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    char way = WAY_NONE;
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || read(fd, &way, 1) != 0)
        return (enum way)way;
    way = (char)(profiler->is_rust ? try_rustc(profiler, tool, stem) : try_clang(tool, stem));
    fd_write_all(fd, (struct span){&way, 1});
    return (enum way)way;
}

/* --- A command. */

/* Where the flag would show in an output, draw a warning, or write more than one file. */
static bool suits_clang(const struct command *command) {
    static const char *const unfit[] = {"--",
                                        "-frecord-*",
                                        "-grecord-*",
                                        "-gcodeview*",
                                        "-fembed-bitcode*",
                                        "-v",
                                        "-###",
                                        "-MJ*",
                                        "-save-temps*",
                                        "--save-temps*",
                                        "-fsyntax-only",
                                        "--analyze",
                                        "-S",
                                        "-arch",
                                        "--offload*",
                                        "--cuda*",
                                        "-fopenmp-targets*",
                                        "assembler*",
                                        "-xassembler*",
                                        "-gen-cdb*",
                                        NULL};
    static const char *const others[] = {".s", ".S", ".sx", ".pcm", NULL};
    size_t source_count = 0;
    bool compiles = false;
    for (char *const *at = command->arguments; *at; at++) {
        if (text_matches_any(*at, unfit))
            return false;
        compiles |= strcmp(*at, "-c") == 0;
        source_count += **at != '-' && (*at == command->source || command_is_source(*at));
    }
    return compiles && !command->preprocesses && (command->output || source_count == 1) &&
           !text_matches_any(strrchr(command->source, '.') ?: "", others);
}

/* Debug info for Windows records the command line. */
static bool suits_rustc(const struct command *command, bool *ret_unlocks) {
    *ret_unlocks = true;
    for (char *const *at = command->arguments; *at; at++) {
        const char *target = command_option_value(at, "--target") ?: "";
        if (strcmp(*at, "--") == 0 || strstr(target, "windows") || strstr(target, "uefi"))
            return false;
        /* If its compiler refuses that flag, it must go on doing so. */
        *ret_unlocks &= !text_after(*at, "-Z");
    }
    return true;
}

/* Never in the place of a file of the project's. */
static bool reserve_file_beside(struct profiler *profiler, const struct command *command) {
    const char *object = command->output ?: path_basename(command->source);
    const char *suffix = strrchr(path_basename(object), '.') ?: object + strlen(object);
    return !text_after(object, "/dev/") && strcmp(suffix, ".json") != 0 &&
           path_format(profiler->file, "%.*s.json", (int)(suffix - object), object) == 0 &&
           mknod(profiler->file, S_IFREG | 0600, 0) == 0;
}

static bool prepare(struct profiler *profiler, enum way way, const struct command *command) {
    if (way == WAY_BESIDE)
        return path_format(profiler->flag, "-ftime-trace") == 0 &&
               reserve_file_beside(profiler, command);
    return way == WAY_PATH && path_format(profiler->file, "%s.new", profiler->destination) == 0 &&
           path_format(profiler->flag, "%s=%s",
                       profiler->is_rust ? "-Zself-profile" : "-ftime-trace",
                       profiler->file) == 0 &&
           (!profiler->is_rust || mkdir(profiler->file, 0700) == 0);
}

void profiler_start(struct profiler *profiler, const char *build_directory, uint64_t command_id,
                    const struct executable *tool, const struct command *command) {
    char directory[PATH_MAX];
    enum program program = program_of(tool->argv[0]);
    profiler->is_rust = program == PROGRAM_RUSTC;
    if (!build_directory || path_format(directory, "%s/" BUILD_PROFILES_DIR, build_directory) < 0 ||
        access(directory, W_OK) < 0 || !command->source || command->has_unclear_file ||
        command->reason == REASON_SELF_PROFILE || command_count_names(tool->argv) == 0 ||
        !(profiler->is_rust ? suits_rustc(command, &profiler->unlocks) && publish_library(profiler)
                            : program == PROGRAM_DRIVER && suits_clang(command)))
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
    if (profiler->is_rust)
        directory_visit(AT_FDCWD, profiler->file, take_file, profiler->destination);
    else
        take_file(profiler->destination, AT_FDCWD, profiler->file, 0);
}
