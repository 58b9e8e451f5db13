#include "libs/heap_client/pending_profile.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/mask.h"
#include "libs/base/process.h"
#include "libs/heap_client/transfer.h"
#include "libs/local/local.h"
#include "libs/preload/image.h"
#include "libs/preload/list.h"

enum {
    /* A process that was killed with the command may take a moment to let go of its memory. */
    MAX_COLLECT_TRIES = 8,
    FIRST_PAUSE_NS = 2 * 1000 * 1000,
};

void pending_profile_cleanup(struct pending_profile *profile) {
    fd_cleanup(&profile->lock_fd);
    fd_cleanup(&profile->library_fd);
    arena_cleanup(&profile->arena);
    vector_cleanup(&profile->variables);
}

int pending_profile_begin(struct pending_profile *profile, const struct services *services,
                          char *const *command, struct error *err) {
    if (!ledger_is_allowed())
        return error_set(err, -EFBIG, "`ulimit -f` leaves no room for one");
    int r = local_find_dir(services->dir, profile->kiln_dir, err);
    if (r < 0)
        return r;
    r = heap_session_create(profile->kiln_dir, profile->dir, err);
    if (r < 0)
        return r;
    profile->lock_fd = r;
    char text[2048];
    struct mask mask;
    mask_init(&mask, environ);
    mask_join_command(&mask, command, text, sizeof(text));
    r = heap_session_describe(profile->dir, HEAP_ABOUT_COMMAND, text);
    if (r < 0) {
        directory_remove(profile->dir);
        return error_wrap(err, r, "cannot write to KILN_DIR (%s)", profile->kiln_dir);
    }
    return 0;
}

int pending_profile_add_variable(struct pending_profile *profile, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return -ENOMEM;
    char *copy = arena_strdup(&profile->arena, text);
    free(text);
    if (!copy || !vector_reserve(&profile->variables, 2))
        return -ENOMEM;
    profile->variables.items[profile->variables.count++] = copy;
    profile->variables.items[profile->variables.count] = NULL;
    return 0;
}

/* --- The library. */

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

static int open_library(struct pending_profile *profile, const char *prefix) {
    int r = path_format(profile->library, "%s/lib/" HEAP_LIBRARY_FILE,
                        strcmp(prefix, "/") == 0 ? "" : prefix);
    if (r < 0)
        return r;
    profile->library_fd = open(profile->library, O_RDONLY | O_CLOEXEC);
    return profile->library_fd < 0 ? negative_errno() : 0;
}

/* In the lib directory beside this program's. */
static int find_library(struct pending_profile *profile, struct error *err) {
    char prefix[PATH_MAX] = "";
    if (readlink("/proc/self/exe", prefix, sizeof(prefix) - 1) < 0)
        return error_wrap(err, negative_errno(), "find " HEAP_LIBRARY_FILE);
    path_go_up(prefix);
    path_go_up(prefix);
    int r = open_library(profile, prefix);
    if (r < 0)
        return error_wrap(err, r, "%s, which tools/install puts there", profile->library);
    if (preload_list_can_hold(profile->library))
        return 0;
    return path_format(profile->library, "/proc/%d/fd/%d", getpid(), profile->library_fd);
}

static int add_sampling_variables(struct pending_profile *profile,
                                  const struct heap_sampling *sampling) {
    for (size_t i = 0; i < HEAP_SAMPLING_VARIABLE_COUNT; i++) {
        char entry[HEAP_SAMPLING_ENTRY_BYTES];
        if (!heap_sampling_format(sampling, i, entry))
            continue;
        int r = pending_profile_add_variable(profile, "%s", entry);
        if (r < 0)
            return r;
    }
    return 0;
}

int pending_profile_offer_library(struct pending_profile *profile,
                                  const struct heap_sampling *sampling, struct error *err) {
    int r = find_library(profile, err);
    if (r < 0)
        return r;
    r = check_glibc(profile->library, err);
    if (r < 0)
        return r;
    r = pending_profile_add_variable(profile, HEAP_SESSION_VARIABLE "=%s", profile->dir);
    if (r < 0)
        return r;
    r = pending_profile_add_variable(profile, HEAP_LIBRARY_VARIABLE "=%s", profile->library);
    if (r < 0)
        return r;
    return add_sampling_variables(profile, sampling);
}

/* --- The end. */

static int collect(struct rpc_client *client, char *id, HEAP(CollectResponse) * *ret,
                   struct error *err) {
    HEAP(CollectRequest) request = HEAP_INIT(COLLECT_REQUEST);
    request.profile_id = id;
    int64_t pause_ns = FIRST_PAUSE_NS;
    for (int tries = 1;; tries++) {
        AUTO(rpc_message) HEAP(CollectResponse) *response = NULL;
        int r = kiln_heap_v1_heap_service_collect(client, &request, &response, err);
        if (r < 0)
            return r;
        if (!response->profile)
            return -EIO;
        if (!response->profile->is_live || tries == MAX_COLLECT_TRIES) {
            *ret = MOVE(response);
            return 0;
        }
        clock_sleep_ns(pause_ns);
        pause_ns *= 2;
    }
}

/* Returns 1 if the gateway had it already. */
static int copy_to_gateway(const struct pending_profile *profile, const struct services *services,
                           struct rpc_client *local, struct error *err) {
    AUTO(export_file)
    struct export_file file = {profile->kiln_dir, file_create_nameless(profile->kiln_dir)};
    if (file.fd < 0)
        return file.fd;
    AUTO(rpc_client) struct rpc_client *gateway = NULL;
    int r = services_connect(services, "heap", &gateway, err);
    if (r < 0)
        return r;
    HEAP(ExportRequest) request = HEAP_INIT(EXPORT_REQUEST);
    request.profile_id = pending_profile_id(profile);
    request.format = HEAP_ENUM(EXPORT_FORMAT, KILN);
    r = heap_export_profile(local, &request, &file, err);
    if (r < 0)
        return r;
    if (lseek(file.fd, 0, SEEK_SET) < 0)
        return negative_errno();
    return heap_import_profile(gateway, file.fd, &(struct time_id){""}, err);
}

static int move_to_gateway(const struct pending_profile *profile, const struct services *services,
                           struct rpc_client *local, struct error *err) {
    int r = copy_to_gateway(profile, services, local, err);
    if (r < 0)
        return r;
    /* A gateway that had it already leads to this very copy, as that of `kiln up` does. */
    if (r > 0)
        return 0;
    HEAP(DeleteProfileRequest) request = HEAP_INIT(DELETE_PROFILE_REQUEST);
    request.profile_id = pending_profile_id(profile);
    AUTO(rpc_message) HEAP(DeleteProfileResponse) *response = NULL;
    return kiln_heap_v1_heap_service_delete_profile(local, &request, &response, err);
}

static int mask_ledger(void *mask, int dir_fd, const char *name, int type) {
    struct ledger_header header;
    char *command = header.command;
    off_t offset = offsetof(struct ledger_header, command);
    if (type != DT_REG || !time_id_is_valid(name))
        return 0;
    AUTO(fd) int fd = openat(dir_fd, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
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
static void mask_ledgers(const struct pending_profile *profile) {
    struct mask mask;
    mask_init(&mask, environ);
    if (mask.count > 0)
        directory_visit(AT_FDCWD, profile->dir, mask_ledger, &mask);
}

int pending_profile_finish(struct pending_profile *profile, const struct services *services,
                           profile_visitor *visit, void *context, struct error *err) {
    mask_ledgers(profile);
    flock(profile->lock_fd, LOCK_UN);
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) HEAP(CollectResponse) *response = NULL;
    int r = services_connect_local(services, "heap", &client, err);
    if (r == 0)
        r = collect(client, pending_profile_id(profile), &response, err);
    /* The service drops one that is empty, and may have been first. */
    if (r == -ENOENT)
        return visit ? visit(context, client, &(HEAP(Profile))HEAP_INIT(PROFILE), err) : 0;
    if (r != 0)
        return error_wrap(err, r, "profile %s is not stored yet, and kiln-heap will try again",
                          pending_profile_id(profile));
    const HEAP(Profile) *collected = response->profile;
    r = visit ? visit(context, client, collected, err) : 0;
    if (r < 0)
        return r;
    if (!services->gateway_url || collected->process_count == 0)
        return 0;
    if (collected->is_live)
        return error_set(err, -EBUSY, "the profile stays on this machine, since it is live");
    r = move_to_gateway(profile, services, client, err);
    if (r < 0)
        return error_wrap(err, r, "the profile stays on this machine, since KILN_GATEWAY failed");
    return 0;
}
