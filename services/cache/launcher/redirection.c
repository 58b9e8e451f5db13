#include "services/cache/launcher/redirection.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "libs/base/checksum.h"
#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/mask.h"
#include "libs/base/staged_file.h"
#include "libs/base/text.h"
#include "libs/build_log/programs.h"
#include "libs/build_log/session.h"
#include "libs/preload/image.h"
#include "libs/preload/list.h"
#include "services/cache/action/executable.h"
#include "services/cache/launcher/added_settings.h"
#include "services/cache/launcher/carried_settings.h"
#include "services/cache/launcher/redirect/environment.h"
#include "services/cache/launcher/redirect/plan.h"

/* Only root can write there, so no other user can put code in the auditor's place. */
#define PUBLIC_DIR "/var/cache/kiln-build"

extern const struct span redirect_library, redirect_auditor, redirect_auditor_32;

/* The loader puts one of these for $PLATFORM, so a 32-bit one finds an auditor that it can load. */
static const struct {
    const char *name;
    const struct span *content;
} platforms[] = {
#if defined(__x86_64__)
    {"x86_64", &redirect_auditor},
    {"haswell", &redirect_auditor},
    {"xeon_phi", &redirect_auditor},
    {"i686", &redirect_auditor_32},
#else
    {"aarch64", &redirect_auditor},
#endif
};

/* A file system may forbid executing. */
static bool is_loadable(const char *path, struct span content) {
    AUTO(fd) int fd = preload_list_can_hold(path) ? file_open_plain(AT_FDCWD, path, 0) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || (size_t)status.st_size != content.size ||
        access(path, X_OK) < 0)
        return false;
    void *image = mmap(NULL, content.size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (image == MAP_FAILED)
        return false;
    bool is_whole = memcmp(image, content.data, content.size) == 0;
    munmap(image, content.size);
    return is_whole;
}

/* Beside the builds' directories, since a daemon that a build starts may outlive it. */
static bool name_file(const char *directory, struct span version, const char *name, char *ret) {
    uint64_t number;
    memcpy(&number, checksum_of(version).bytes, sizeof(number));
    return path_format(ret, "%.*sredirect-%016" PRIx64 "-%s",
                       (int)(path_basename(directory) - directory), directory, number, name) == 0;
}

/* A write past `ulimit -f` would end the process. */
static bool write_whole(int fd, struct span content) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= content.size &&
           fd_write_all(fd, content) == 0;
}

static bool write_for_good(const char *directory, const char *path, struct span content) {
    AUTO(staged_file) struct staged_file file = {0};
    return is_loadable(path, content) ||
           (staged_file_open(&file, AT_FDCWD, directory, 0755) == 0 &&
            write_whole(file.fd, content) && staged_file_commit(&file, path) == 0 &&
            is_loadable(path, content));
}

static bool write_fallback(const char *fallback, struct span content, char *ret) {
    AUTO(fd) int fd = open(fallback, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && write_whole(fd, content) && path_format(ret, "%s", fallback) == 0;
}

static bool publish_library(const char *directory, const char *fallback, char *ret) {
    return (name_file(directory, redirect_library, "preload.so", ret) &&
            write_for_good(directory, ret, redirect_library)) ||
           write_fallback(fallback, redirect_library, ret);
}

/* `beside` is a path in the directory that is to hold them. */
static bool write_auditors(const char *staging, const char *beside, char *ret) {
    for (size_t i = 0; i < ARRAY_SIZE(platforms); i++)
        if (!name_file(beside, redirect_auditor, platforms[i].name, ret) ||
            !write_for_good(staging, ret, *platforms[i].content))
            return false;
    return name_file(beside, redirect_auditor, "", ret);
}

/* A program of root's may become any user, who must still be able to load the auditor. */
static bool publish_auditor_for_all(char *ret) {
    if (geteuid() != 0)
        return false;
    mode_t mask = umask(022);
    mkdir(PUBLIC_DIR, 0755);
    struct stat status;
    bool is_published = lstat(PUBLIC_DIR, &status) == 0 && status.st_uid == 0 &&
                        (status.st_mode & (S_IFMT | 0777)) == (S_IFDIR | 0755) &&
                        write_auditors(PUBLIC_DIR, PUBLIC_DIR "/", ret);
    umask(mask);
    return is_published;
}

static bool publish_auditor(const char *directory, const char *fallback, char *ret) {
    return publish_auditor_for_all(ret) || write_auditors(directory, directory, ret) ||
           write_fallback(fallback, redirect_auditor, ret);
}

/* An ordinary hit never calls malloc. */
static void apply(const struct redirection *redirection, enum plan plan) {
    static char *storage[1024];
    static bool is_taken;
    size_t size = environment_room_size(redirection, environ);
    void *room = size > sizeof(storage) || MOVE_LEAVING(is_taken, true) ? malloc(size) : storage;
    if (room)
        environ = environment_for(redirection, plan, environ, room);
}

/* Secrets stay out of the file, and so out of a build that clears its environment. */
static void add_unless_secret(const char *entry, struct buffer *settings) {
    AUTO(memory) char *masked = mask_copy(NULL, entry);
    if (masked && strcmp(masked, entry) == 0)
        buffer_append(settings, entry, strlen(entry) + 1);
}

/* A build that clears its environment is still to follow KILN_DISABLE, KILN_REMAP and the like. */
static void save_settings(const char *directory) {
    AUTO(buffer) struct buffer settings = {0};
    AUTO(buffer) struct buffer carried = {0};
    carried_settings_list(&carried);
    if (carried.failed)
        return;
    for (const char *entry = NULL; (entry = strings_next(buffer_span(&carried), entry));)
        add_unless_secret(entry, &settings);
    for (char **entry = environ; *entry; entry++)
        if (text_after(*entry, "KILN_") && !text_after(*entry, "KILN_BUILD") &&
            !text_after(*entry, "KILN_DIR="))
            add_unless_secret(*entry, &settings);
    char path[PATH_MAX];
    if (settings.size == 0 || path_format(path, "%s/" BUILD_SETTINGS_FILE, directory) < 0)
        return;
    AUTO(fd) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0)
        write_whole(fd, buffer_span(&settings));
}

static void restore_settings(const char *directory) {
    char path[PATH_MAX];
    AUTO(buffer) struct buffer settings = {0};
    if (path_format(path, "%s/" BUILD_SETTINGS_FILE, directory) < 0 ||
        file_read(AT_FDCWD, path, SIZE_MAX, &settings) < 0)
        return;
    for (const char *entry = NULL; (entry = strings_next(buffer_span(&settings), entry));)
        added_settings_add(entry);
}

/* The build that redirection_leave has left. Its directory is NULL if there was none. */
static struct redirection left;

const char *redirection_leave(void) {
    const char *directory = getenv(BUILD_DIR_VARIABLE);
    if (!directory)
        return NULL;
    struct redirection redirection;
    if (environment_read(environ, &redirection)) {
        left = redirection;
        apply(&redirection, PLAN_BARE);
        if (!redirection.is_handed_on)
            restore_settings(directory);
    }
    /* What the process inherited stays where it is. */
    unsetenv(BUILD_DIR_VARIABLE);
    unsetenv(BUILD_LAUNCHER_VARIABLE);
    unsetenv(BUILD_LIBRARY_VARIABLE);
    unsetenv(BUILD_AUDITOR_VARIABLE);
    return directory;
}

void redirection_resume(const char *path, char **argv) {
    static struct executable program;
    program.argv = argv;
    program.hidden_variables = added_settings_names();
    path_format(program.path, "%s", path);
    if (left.is_handed_on) {
        setenv(BUILD_DIR_VARIABLE, left.directory, true);
        setenv(BUILD_LAUNCHER_VARIABLE, left.launcher, true);
        setenv(BUILD_LIBRARY_VARIABLE, left.library, true);
        setenv(BUILD_AUDITOR_VARIABLE, left.auditor, true);
    }
    if (left.directory)
        apply(&left, plan_for_other_cache(&left, path, argv, environ));
    executable_exec(&program);
}

void redirection_start(char **arguments) {
    if (words_count(arguments) < 4)
        return;
    static char launcher[PATH_MAX], library[PATH_MAX], auditor[PATH_MAX];
    static struct executable command;
    struct redirection redirection = {arguments[0], launcher, library, auditor,
                                      .is_handed_on = true};
    command.argv = arguments + 3;
    image_search_path(*command.argv, command.path);
    /* A build within a build is one of its own. */
    redirection_leave();
    save_settings(redirection.directory);
    struct program_start start = {(uint64_t)getpid(), .time_ns = (uint64_t)clock_monotonic_ns()};
    program_log_add_start(redirection.directory, &start, command.path, command.argv, environ);
    setenv(BUILD_DIR_VARIABLE, redirection.directory, true);
    if (readlink("/proc/self/exe", launcher, sizeof(launcher) - 1) < 0 ||
        !publish_library(redirection.directory, arguments[1], library) ||
        !publish_auditor(redirection.directory, arguments[2], auditor)) {
        dprintf(STDERR_FILENO, "kiln: only tools that are run through kiln-cc are cached, since "
                               "the library that finds the others cannot be written\n");
        executable_exec(&command);
    }
    setenv(BUILD_LAUNCHER_VARIABLE, launcher, true);
    setenv(BUILD_LIBRARY_VARIABLE, library, true);
    setenv(BUILD_AUDITOR_VARIABLE, auditor, true);
    enum plan plan = plan_for(&redirection, command.path, command.argv, environ);
    apply(&redirection, plan);
    if (plan == PLAN_REDIRECT) {
        command.argv = arguments;
        command.argv[0] = "kiln-cc";
        command.argv[1] = PROGRAM_FLAG;
        command.argv[2] = strdup(command.path);
        path_format(command.path, "%s", launcher);
    }
    executable_exec(&command);
}
