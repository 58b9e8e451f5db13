#include "services/heap/storage/sessions.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/lock.h"
#include "libs/base/mask.h"
#include "libs/base/utf8.h"
#include "libs/heap_ledger/session.h"

enum {
    PIECE_BYTES = 1 << 20,
    MAX_ABOUT_BYTES = 4 << 20,
    MAX_COMMAND_BYTES = 2048,
};

/* Two threads that try a directory's lock at once would take each other for a process. */
static pthread_mutex_t trying = PTHREAD_MUTEX_INITIALIZER;

static int add_session(void *ids, int dir_fd, const char *name, int type) {
    struct time_id id = {""};
    memcpy(id.text, name, strnlen(name, TIME_ID_LENGTH));
    const char *rest = name + strlen(id.text);
    return type == DT_DIR && (!*rest || strcmp(rest, HEAP_ENDED_SUFFIX) == 0)
               ? time_id_list_add(ids, id.text)
               : 0;
}

int sessions_list(const char *dir, time_id_list *ids) {
    int r = directory_visit(AT_FDCWD, dir, add_session, ids);
    return r == -ENOENT ? 0 : r;
}

/* Returns its descriptor. */
static int open_directory(const char *dir, const char *id, char *ret_path) {
    static const char *const suffixes[] = {"", HEAP_ENDED_SUFFIX};
    int r = -ENOENT;
    for (size_t i = 0; i < ARRAY_SIZE(suffixes) && r == -ENOENT; i++) {
        r = path_format(ret_path, "%s/%s%s", dir, id, suffixes[i]);
        if (r == 0 && (r = open(ret_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
            r = negative_errno();
    }
    return r;
}

/* --- Reading. */

struct header_copy {
    struct ledger_header header;
    size_t size;
    bool is_locked;
};

/* Reading ahead may join a ledger's pages with the holes after them into one large page, which the
 * process could not write to again without room for all of it. */
static void disable_readahead(int fd) {
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
}

static int copy_header(int dir_fd, const char *name, struct header_copy *ret) {
    AUTO(fd) int fd = file_open_plain(dir_fd, name, 0);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return negative_errno();
    /* The lock first, so that the header of one that is free is its last. */
    ret->is_locked = status.st_size > 0 && flock(fd, LOCK_SH | LOCK_NB) < 0;
    disable_readahead(fd);
    ssize_t size = status.st_size > 0 ? pread(fd, &ret->header, sizeof(ret->header), 0) : 0;
    ret->size = size < 0 ? 0 : (size_t)size;
    if (status.st_mode & LEDGER_CUT_OFF_BIT) {
        ret->header.flags |= LEDGER_IS_CUT_OFF;
        ret->header.ending = ret->header.ending ?: ENDING_UNKNOWN;
    }
    return 0;
}

static int add_ledger(void *ids, int dir_fd, const char *name, int type) {
    return type == DT_REG ? time_id_list_add(ids, name) : 0;
}

static int add_process(struct profile *profile, int dir_fd, const char *id, struct error *err) {
    struct header_copy copy = {0};
    int r = copy_header(dir_fd, id, &copy);
    if (r < 0 || (copy.size == 0 && profile->summary->is_live))
        return r;
    HEAP(Process) process;
    if ((r = process_read_header((struct span){&copy.header, copy.size}, copy.is_locked,
                                 &profile->arena, &process, err)) < 0)
        return error_wrap(err, r, "ledger %s", id);
    profile->summary->is_live |= copy.is_locked;
    if (process_is_intermediate(&process) || profile->processes.count == MAX_PROCESSES)
        return 0;
    HEAP(Process) *kept = arena_new_array(&profile->arena, 1, sizeof(*kept));
    if (!kept || !(process.id = arena_strdup(&profile->arena, id)))
        return -ENOMEM;
    *kept = process;
    return vector_push(&profile->processes, kept);
}

static int read_about(int dir_fd, struct profile *profile) {
    HEAP(Profile) *summary = profile->summary;
    AUTO(buffer) struct buffer text = {0};
    file_read(dir_fd, HEAP_ABOUT_FILE, MAX_ABOUT_BYTES, &text);
    struct cursor in = cursor_over(buffer_span(&text));
    for (bool is_known = cursor_fixed(&in, 1) == HEAP_ABOUT_VERSION;
         is_known && in.rest.size > 0 && !in.failed;) {
        const char *key = cursor_text(&in);
        const char *value = cursor_text(&in);
        char *copy = arena_strndup(&profile->arena, value, strnlen(value, MAX_COMMAND_BYTES));
        if (!copy)
            return -ENOMEM;
        utf8_repair(copy);
        mask_in_place(NULL, NULL, copy);
        if (strcmp(key, HEAP_ABOUT_COMMAND) == 0)
            summary->command = copy;
        else if (strcmp(key, HEAP_ABOUT_RUN) == 0 && time_id_is_valid(copy))
            summary->run_id = copy;
    }
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof(host) - 1);
    utf8_repair(host);
    return (summary->host = arena_strdup(&profile->arena, host)) ? 0 : -ENOMEM;
}

static bool is_locked(int dir_fd) {
    HOLD(&trying);
    return flock(dir_fd, LOCK_EX | LOCK_NB) < 0 || flock(dir_fd, LOCK_UN) < 0;
}

int session_open(const char *dir, const char *id, struct profile *ret, struct error *err) {
    AUTO(fd) int fd = open_directory(dir, id, ret->session);
    if (fd < 0)
        return fd;
    if (!(ret->summary = arena_new_array(&ret->arena, 1, sizeof(*ret->summary))))
        return -ENOMEM;
    memcpy(ret->id.text, id, sizeof(ret->id.text));
    *ret->summary = (HEAP(Profile))HEAP_INIT(PROFILE);
    ret->summary->start_unix_ns = time_id_unix_ns(&ret->id);
    ret->summary->is_live = is_locked(fd);
    AUTO(vector) time_id_list ledgers = {0};
    int r = read_about(fd, ret) ?: directory_visit(fd, ".", add_ledger, &ledgers);
    vector_sort(&ledgers, time_id_compare);
    for (size_t i = ledgers.count; i-- > 0 && r == 0;)
        r = add_process(ret, fd, ledgers.items[i].text, err);
    return r ?: profile_sum_up(ret);
}

int session_read_ledger(const struct profile *profile, const char *process_id, size_t max_bytes,
                        struct buffer *out) {
    /* It may have ended since it was opened. */
    char dir[PATH_MAX], path[PATH_MAX];
    path_go_up(memcpy(dir, profile->session, sizeof(dir)));
    AUTO(fd) int dir_fd = open_directory(dir, profile->id.text, path);
    AUTO(fd) int fd = dir_fd < 0 ? -1 : file_open_plain(dir_fd, process_id, 0);
    struct ledger_header header = {0};
    if (fd >= 0)
        disable_readahead(fd);
    if (fd < 0 || pread(fd, &header, sizeof(header), 0) < 0)
        return dir_fd < 0 ? dir_fd : negative_errno();
    size_t start = out->size;
    uint64_t size = header.used_bytes < sizeof(header) ? sizeof(header) : header.used_bytes;
    for (uint64_t done = 0; done < size; done += PIECE_BYTES) {
        size_t wanted = size - done < PIECE_BYTES ? size - done : PIECE_BYTES;
        if (done >= max_bytes)
            break;
        char *room = buffer_reserve(out, wanted);
        ssize_t got = room ? fd_read_full(fd, room, wanted) : -ENOMEM;
        if (got < 0)
            return (int)got;
        out->size += (size_t)got;
        /* The header may lie, and the rest of the file is a hole. */
        if ((size_t)got < wanted || (!*room && memcmp(room, room + 1, wanted - 1) == 0))
            break;
    }
    /* More may have been added meanwhile. */
    if (out->size - start >= sizeof(header))
        memcpy(out->data + start + offsetof(struct ledger_header, used_bytes), &header.used_bytes,
               sizeof(header.used_bytes));
    return 0;
}

/* --- Ending. */

struct quiet {
    int64_t now_ns;
    int64_t length_ns;
};

static bool is_recent(const struct quiet *quiet, uint64_t unix_ns) {
    return (uint64_t)quiet->now_ns + (uint64_t)quiet->length_ns - unix_ns <
           2 * (uint64_t)quiet->length_ns;
}

static int check_ended(void *quiet, int dir_fd, const char *name, int type) {
    struct header_copy copy = {0};
    if (type != DT_REG || !time_id_is_valid(name) || copy_header(dir_fd, name, &copy) < 0)
        return 0;
    return copy.is_locked ||
                   is_recent(quiet, (uint64_t)copy.header.start_unix_ns + copy.header.latest_ns)
               ? -EBUSY
               : 0;
}

int session_end(const char *dir, const char *id, int64_t quiet_ns, struct error *err) {
    char path[PATH_MAX], ended[PATH_MAX];
    HOLD(&trying);
    AUTO(fd) int fd = open_directory(dir, id, path);
    struct stat status;
    if (fd < 0 || text_ends_with(path, HEAP_ENDED_SUFFIX))
        return fd < 0 ? fd : 1;
    struct quiet quiet = {clock_read_ns(CLOCK_REALTIME), quiet_ns};
    if (fstat(fd, &status) < 0 || is_recent(&quiet, (uint64_t)timespec_to_ns(status.st_mtim)) ||
        flock(fd, LOCK_EX | LOCK_NB) < 0)
        return 0;
    int r = directory_visit(fd, ".", check_ended, &quiet);
    r = r ?: path_format(ended, "%s" HEAP_ENDED_SUFFIX, path);
    r = r ?: rename(path, ended) < 0 ? negative_errno() : 1;
    /* A child that is being started may have the descriptor too. */
    flock(fd, LOCK_UN);
    return r == -EBUSY ? 0 : r < 0 ? error_wrap(err, r, "end %s", path) : r;
}

bool session_has_ended(const char *dir, const char *id) {
    char path[PATH_MAX];
    AUTO(fd) int fd = open_directory(dir, id, path);
    return fd >= 0 && text_ends_with(path, HEAP_ENDED_SUFFIX);
}

void session_remove(const char *dir, const char *id) {
    char path[PATH_MAX];
    if (path_format(path, "%s/%s" HEAP_ENDED_SUFFIX, dir, id) == 0)
        directory_remove(path);
}
