#include "libs/heap_client/pending_profile.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/mask.h"
#include "libs/base/process.h"
#include "libs/local/local.h"
#include "libs/preload/image.h"
#include "libs/preload/list.h"

enum {
    /* A process that was killed with the command may take a moment to let go of its memory. */
    MAX_COLLECT_TRIES = 8,
    FIRST_PAUSE_NS = 2 * 1000 * 1000,
};

void heap_session_cleanup(struct heap_session *session) {
    fd_cleanup(&session->lock_fd);
    fd_cleanup(&session->library_fd);
    arena_cleanup(&session->arena);
    vector_cleanup(&session->variables);
}

int heap_session_begin(const struct options *options, char *const *command,
                       struct heap_session *session, struct error *err) {
    if (!ledger_is_allowed())
        return error_set(err, -EFBIG, "`ulimit -f` leaves no room for one");
    int r = local_find_dir(options->dir, session->kiln_dir, err)
                ?: heap_session_create(session->kiln_dir, session->dir, err);
    if (r < 0)
        return r;
    session->lock_fd = r;
    char text[2048];
    struct mask mask;
    mask_init(&mask, environ);
    mask_join_command(&mask, command, text, sizeof(text));
    r = heap_session_describe(session->dir, HEAP_ABOUT_COMMAND, text);
    if (r == 0)
        return 0;
    directory_remove(session->dir);
    return error_wrap(err, r, "cannot write to KILN_DIR (%s)", session->kiln_dir);
}

int heap_session_add_variable(struct heap_session *session, const char *format, ...) {
    AUTO(memory) char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    char *copy = vasprintf(&text, format, arguments) < 0 ? (text = NULL)
                                                         : arena_strdup(&session->arena, text);
    va_end(arguments);
    if (!copy || !vector_reserve(&session->variables, 2))
        return -ENOMEM;
    session->variables.items[session->variables.count++] = copy;
    session->variables.items[session->variables.count] = NULL;
    return 0;
}

/* This program may have brought its own C library. If the system's is too old for the profiler, no
 * program would start with it. */
static int check_glibc(char *library, struct error *err) {
    AUTO(buffer) struct buffer complaints = {0};
    process_capture((char *[]){OWN_LOADER, "--list", library, NULL}, STDERR_FILENO, &complaints);
    if (complaints.size > 0 &&
        memmem(complaints.data, complaints.size, "`GLIBC_", strlen("`GLIBC_")))
        return error_set(err, -ENOTSUP, "this system's glibc is too old for %s, which needs 2.35",
                         library);
    return 0;
}

/* In the lib directory beside this program's. */
static int find_library(struct heap_session *session, struct error *err) {
    char prefix[PATH_MAX] = "";
    if (readlink("/proc/self/exe", prefix, sizeof(prefix) - 1) < 0)
        return error_wrap(err, negative_errno(), "find " HEAP_LIBRARY_FILE);
    path_go_up(prefix);
    path_go_up(prefix);
    int r = path_format(session->library, "%s/lib/" HEAP_LIBRARY_FILE,
                        strcmp(prefix, "/") == 0 ? "" : prefix);
    if (r == 0 && (session->library_fd = open(session->library, O_RDONLY | O_CLOEXEC)) < 0)
        r = negative_errno();
    if (r < 0)
        return error_wrap(err, r, "%s, which tools/install puts there", session->library);
    return preload_list_can_hold(session->library)
               ? 0
               : path_format(session->library, "/proc/%d/fd/%d", getpid(), session->library_fd);
}

int heap_session_offer_library(struct heap_session *session, const struct sampling *sampling,
                               struct error *err) {
    const struct {
        const char *name;
        uint64_t value;
    } numbers[] = {
        {HEAP_SAMPLE_VARIABLE, sampling->sample_bytes},
        {HEAP_LIMIT_VARIABLE, sampling->max_allocation_bytes},
        {HEAP_LEDGER_VARIABLE, sampling->max_ledger_bytes},
        {HEAP_SEED_VARIABLE, sampling->seed},
    };
    int r = find_library(session, err) ?: check_glibc(session->library, err);
    r = r ?: heap_session_add_variable(session, HEAP_SESSION_VARIABLE "=%s", session->dir);
    r = r ?: heap_session_add_variable(session, HEAP_LIBRARY_VARIABLE "=%s", session->library);
    for (size_t i = 0; i < ARRAY_SIZE(numbers) && r == 0; i++)
        if (numbers[i].value)
            r = heap_session_add_variable(session, "%s=%" PRIu64, numbers[i].name,
                                          numbers[i].value);
    return r;
}

static int collect(struct rpc_client *client, char *id, HEAP(CollectResponse) * *ret,
                   struct error *err) {
    HEAP(CollectRequest) request = HEAP_INIT(COLLECT_REQUEST);
    request.profile_id = id;
    for (int tries = 1;; clock_sleep_ns((int64_t)FIRST_PAUSE_NS << tries++ >> 1)) {
        AUTO(rpc_message) HEAP(CollectResponse) *response = NULL;
        int r = kiln_heap_v1_heap_service_collect(client, &request, &response, err);
        if (r < 0 || !response->profile)
            return r ?: -EIO;
        if (!response->profile->is_live || tries == MAX_COLLECT_TRIES)
            return *ret = MOVE(response), 0;
    }
}

static int move_to_gateway(const struct options *options, const struct heap_session *session,
                           struct rpc_client *local, struct error *err) {
    HEAP(ExportRequest) request = HEAP_INIT(EXPORT_REQUEST);
    HEAP(DeleteProfileRequest) removal = HEAP_INIT(DELETE_PROFILE_REQUEST);
    request.profile_id = removal.profile_id = heap_session_id(session);
    request.format = HEAP_ENUM(EXPORT_FORMAT, KILN);
    AUTO(export_file)
    struct export_file file = {session->kiln_dir, file_create_nameless(session->kiln_dir)};
    AUTO(rpc_client) struct rpc_client *gateway = NULL;
    AUTO(rpc_message) HEAP(DeleteProfileResponse) *removed = NULL;
    int r = file.fd < 0 ? file.fd : connect_to_service(options, "heap", &gateway, err);
    r = r
            ?: read_pages(local, kiln_heap_v1_heap_service_export_start, &request.base,
                          write_export_page, &file, err);
    r = r ?: (int)lseek(file.fd, 0, SEEK_SET);
    r = r ?: import_profile(gateway, file.fd, &(struct time_id){""}, err);
    /* A gateway that had it already leads to this very copy, as that of `kiln up` does. */
    return r ?: kiln_heap_v1_heap_service_delete_profile(local, &removal, &removed, err);
}

static int mask_ledger(void *mask, int dir_fd, const char *name, int type) {
    struct ledger_header header;
    char *command = header.command;
    off_t offset = offsetof(struct ledger_header, command);
    AUTO(fd)
    int fd = type == DT_REG && time_id_is_valid(name)
                 ? openat(dir_fd, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC)
                 : -1;
    if (fd < 0 || fd_read_at(fd, (uint64_t)offset, command, sizeof(header.command)) < 0)
        return 0;
    command[sizeof(header.command) - 1] = '\0';
    char before[sizeof(header.command)];
    memcpy(before, command, sizeof(before));
    mask_in_place(mask, NULL, command);
    /* What cannot be masked is not kept. */
    if (strcmp(before, command) != 0 && pwrite(fd, command, sizeof(before), offset) < 0)
        unlinkat(dir_fd, name, 0);
    return 0;
}

/* Each process masks its own command, but one whose environment was cleared, as by `env -i`, does
 * not know all of the secrets that this one does. */
static void mask_ledgers(const struct heap_session *session) {
    struct mask mask;
    mask_init(&mask, environ);
    if (mask.count > 0)
        directory_visit(AT_FDCWD, session->dir, mask_ledger, &mask);
}

int heap_session_finish(const struct options *options, struct heap_session *session,
                        profile_visitor *look, void *context, struct error *err) {
    mask_ledgers(session);
    flock(session->lock_fd, LOCK_UN);
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) HEAP(CollectResponse) *response = NULL;
    int r = connect_to_local(options, "heap", &client, err)
                ?: collect(client, heap_session_id(session), &response, err);
    /* The service drops one that is empty, and may have been first. */
    if (r == -ENOENT)
        return look ? look(context, client, &(HEAP(Profile))HEAP_INIT(PROFILE), err) : 0;
    if (r != 0)
        return error_wrap(err, r, "profile %s is not stored yet, and kiln-heap will try again",
                          heap_session_id(session));
    const HEAP(Profile) *profile = response->profile;
    if ((look && (r = look(context, client, profile, err)) < 0) || !find_gateway() ||
        profile->process_count == 0)
        return r;
    if (profile->is_live)
        return error_set(err, -EBUSY, "the profile stays on this machine, since it is live");
    r = move_to_gateway(options, session, client, err);
    return r < 0
               ? error_wrap(err, r, "the profile stays on this machine, since KILN_GATEWAY failed")
               : 0;
}
