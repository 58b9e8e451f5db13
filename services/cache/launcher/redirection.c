#include "services/cache/launcher/redirection.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>

#include "libs/base/checksum.h"
#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/staged_file.h"
#include "libs/base/text.h"
#include "libs/build_log/session.h"
#include "services/cache/launcher/tool.h"
#include "services/cache/redirect/plan.h"

extern const struct span redirect_library;

/* A file system may forbid executing. */
static bool is_loadable(const char *path) {
    AUTO(fd) int fd = preload_list_can_hold(path) ? file_open_plain(AT_FDCWD, path, 0) : -1;
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || (size_t)status.st_size != redirect_library.size)
        return false;
    void *image = mmap(NULL, redirect_library.size, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (image == MAP_FAILED)
        return false;
    bool is_whole = memcmp(image, redirect_library.data, redirect_library.size) == 0;
    munmap(image, redirect_library.size);
    return is_whole;
}

/* Beside the builds' directories, since a daemon that a build starts may outlive it. */
static bool publish_for_good(const char *directory, char *ret) {
    uint64_t version;
    memcpy(&version, checksum_of(redirect_library).bytes, sizeof(version));
    if (path_format(ret, "%.*sredirect-%016" PRIx64 ".so",
                    (int)(path_basename(directory) - directory), directory, version) < 0)
        return false;
    AUTO(staged_file) struct staged_file file = {0};
    return is_loadable(ret) || (staged_file_open(&file, AT_FDCWD, directory, 0644) == 0 &&
                                fd_write_all(file.fd, redirect_library) == 0 &&
                                staged_file_commit(&file, ret) == 0 && is_loadable(ret));
}

static bool publish(const char *directory, const char *spare, char *ret) {
    if (publish_for_good(directory, ret))
        return true;
    AUTO(fd) int fd = open(spare, O_WRONLY | O_CLOEXEC);
    return fd >= 0 && fd_write_all(fd, redirect_library) == 0 && path_format(ret, "%s", spare) == 0;
}

const char *redirection_leave(void) {
    const char *directory = getenv(BUILD_DIR_VARIABLE);
    if (!directory)
        return NULL;
    const char *library = getenv(BUILD_LIBRARY_VARIABLE);
    char *preload = getenv("LD_PRELOAD");
    if (library && preload && !preload_list_remove(preload - strlen(PRELOAD_PREFIX), library))
        unsetenv("LD_PRELOAD");
    /* What the process inherited stays where it is. */
    unsetenv(BUILD_DIR_VARIABLE);
    unsetenv(BUILD_LAUNCHER_VARIABLE);
    unsetenv(BUILD_LIBRARY_VARIABLE);
    return directory;
}

/* Last, so that what the user preloads sees the program that the build asks for. */
static void add_to_preloads(const char *library) {
    const char *others = getenv("LD_PRELOAD");
    AUTO(buffer) struct buffer list = {0};
    buffer_printf(&list, "%s%s%s", others ?: "", others ? ":" : "", library);
    if (!list.failed)
        setenv("LD_PRELOAD", (const char *)list.data, true);
}

void redirection_start(char **arguments) {
    if (!arguments[0] || !arguments[1] || !arguments[2])
        return;
    static char launcher[PATH_MAX], library[PATH_MAX];
    static struct tool command;
    struct redirection redirection = {arguments[0], launcher, library};
    command.argv = arguments + 2;
    image_search_path(*command.argv, command.path);
    /* A build within a build is one of its own. */
    redirection_leave();
    setenv(BUILD_DIR_VARIABLE, redirection.directory, true);
    if (readlink("/proc/self/exe", launcher, sizeof(launcher) - 1) < 0 ||
        !publish(redirection.directory, arguments[1], library))
        tool_exec(&command);
    enum plan plan = plan_for(&redirection, command.path, command.argv);
    if (plan == PLAN_REDIRECT) {
        command.argv = arguments - 1;
        command.argv[0] = "kiln-cc";
        command.argv[1] = PROGRAM_FLAG;
        command.argv[2] = strdup(command.path);
        path_format(command.path, "%s", launcher);
    } else if (plan == PLAN_AS_IT_IS) {
        setenv(BUILD_LAUNCHER_VARIABLE, launcher, true);
        setenv(BUILD_LIBRARY_VARIABLE, library, true);
        add_to_preloads(library);
    }
    tool_exec(&command);
}
