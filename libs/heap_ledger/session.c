#include "libs/heap_ledger/session.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>

#include "libs/base/cleanup.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/mask.h"
#include "libs/base/time_id.h"

enum {
    /* The collector holds its lock for microseconds. One that is stopped must stop no program. */
    MAX_LOCK_TRIES = 100,
};

static int lock_directory(const char *path) {
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return negative_errno();
    for (int i = 0; i < MAX_LOCK_TRIES && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EAGAIN; i++)
        clock_sleep_ns(NS_PER_MS);
    return fd;
}

int heap_session_create(const char *kiln_dir, char *ret, struct error *err) {
    struct time_id id = time_id_new(clock_read_ns(CLOCK_REALTIME));
    int r = path_format(ret, "%s/" HEAP_SESSIONS_DIR "/%s", kiln_dir, id.text)
                ?: directory_create(AT_FDCWD, ret, 0700) ?: lock_directory(ret);
    return r < 0 ? error_wrap(err, r, "cannot write to KILN_DIR (%s)", kiln_dir) : r;
}

int heap_session_find_kiln_dir(const char *session, char *ret) {
    int r = *session == '/' ? path_format(ret, "%s", session) : -EINVAL;
    if (r < 0 || !path_go_up(ret) || !text_ends_with(ret, "/" HEAP_SESSIONS_DIR))
        return r ?: -EINVAL;
    path_go_up(ret);
    path_go_up(ret);
    return 0;
}

int heap_session_describe(const char *session, const char *key, const char *value) {
    char path[PATH_MAX];
    int r = path_format(path, "%s/" HEAP_ABOUT_FILE, session);
    AUTO(fd) int fd = r < 0 ? -1 : open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (fd < 0)
        return r ?: negative_errno();
    return fd_write_all(fd, (struct span){&(char){HEAP_ABOUT_VERSION}, lseek(fd, 0, SEEK_END) == 0})
               ?: fd_write_all(fd, (struct span){key, strlen(key) + 1})
                      ?: fd_write_all(fd, (struct span){value, strlen(value) + 1});
}

void ledger_header_init(struct ledger_header *header, pid_t process_id, const char *program,
                        char *const *arguments) {
    memset(header, 0, sizeof(*header));
    memcpy(header->magic, LEDGER_MAGIC, sizeof(header->magic));
    header->used_bytes = sizeof(*header);
    header->process_id = (uint32_t)process_id;
    header->start_unix_ns = clock_read_ns(CLOCK_REALTIME);
    memcpy(header->program, program, strnlen(program, sizeof(header->program) - 1));
    ledger_header_set_command(header, arguments, environ);
}

void ledger_header_set_command(struct ledger_header *header, char *const *arguments,
                               char *const *environment) {
    struct mask mask;
    mask_init(&mask, arguments ? environment : NULL);
    memset(header->command, 0, sizeof(header->command));
    mask_join_command(&mask, arguments, header->command, sizeof(header->command));
}

bool ledger_is_allowed(void) {
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) < 0 || limit.rlim_cur >= sizeof(struct ledger_header);
}

int ledger_create(const char *session, const struct ledger_header *header, char *ret) {
    if (!ledger_is_allowed())
        return -EFBIG;
    AUTO(fd) int directory = lock_directory(session);
    int r = directory < 0
                ? directory
                : path_format(ret, "%s/%s", session, time_id_new(header->start_unix_ns).text);
    int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
    AUTO(fd) int fd = r < 0 ? -1 : open(ret, flags, LEDGER_MODE);
    if (r == 0 && fd < 0 && errno == EMFILE) {
        fd_cleanup(&directory);
        fd = open(ret, flags, LEDGER_MODE);
    }
    if (fd < 0)
        return r ?: negative_errno();
    /* A reader tries the lock only of a ledger that is not empty, so this does not wait. */
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return negative_errno();
    return fd_write_all(fd, (struct span){header, sizeof(*header)}) ?: MOVE_FD(fd);
}

/* Why a preloaded library does not see into such a program, or COVERAGE_FULL. */
static enum coverage coverage_of_image(enum image_kind kind) {
    static const enum coverage coverages[] = {
        [IMAGE_DYNAMIC] = COVERAGE_FULL,          [IMAGE_STATIC] = COVERAGE_STATIC,
        [IMAGE_PRIVILEGED] = COVERAGE_PRIVILEGED, [IMAGE_FOREIGN] = COVERAGE_FOREIGN,
        [IMAGE_SANITIZED] = COVERAGE_SANITIZED,
    };
    return coverages[kind];
}

bool heap_is_launcher(const char *path) {
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof(target) - 1);
    target[length < 0 ? 0 : length] = '\0';
    return strcmp(path_basename(*target ? target : path), "kiln-cc") == 0;
}

bool heap_is_unseen(const char *path, enum image_kind kind) {
    return coverage_of_image(kind) != COVERAGE_FULL && !heap_is_launcher(path);
}

bool ledger_note_if_unseen(const char *session, const struct started_program *program,
                           char *ret_path) {
    if (!heap_is_unseen(program->path, program->kind))
        return false;
    struct ledger_header header;
    ledger_header_init(&header, program->process_id, program->path, NULL);
    ledger_header_set_command(&header, program->arguments, program->environment);
    header.parent_id = (uint32_t)program->parent_id;
    header.command_id = program->command_id;
    header.coverage = coverage_of_image(program->kind);
    header.ending = ENDING_UNKNOWN;
    char path[PATH_MAX];
    AUTO(fd) int fd = ledger_create(session, &header, ret_path ?: path);
    return fd >= 0;
}
