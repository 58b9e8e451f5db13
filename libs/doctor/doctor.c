#include "libs/doctor/doctor.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/flags.h"
#include "libs/base/staged_file.h"
#include "libs/base/text.h"
#include "libs/base/utf8.h"
#include "libs/base/version.h"
#include "libs/blobstore/aws_settings.h"
#include "libs/direct_s3/direct_s3.h"
#include "libs/local/local.h"
#include "libs/reapi/client.h"
#include "libs/rpc/store_client.h"

#define REMOTE_TIMEOUT_NS (10 * NS_PER_SECOND)

enum {
    DAEMON_TIMEOUT_MS = 30000,
};

static char ok[] = "ok";
static char note[] = "note";
static char problem[] = "problem";

__attribute__((format(printf, 4, 5))) static void
add_finding(struct diagnosis *diagnosis, char *name, char *status, const char *format, ...) {
    size_t index = diagnosis->report.n_findings++;
    Kiln__Cache__V1__Finding *finding = &diagnosis->findings[index];
    diagnosis->list[index] = finding;
    kiln__cache__v1__finding__init(finding);
    finding->name = name;
    finding->status = status;
    finding->detail = diagnosis->details[index];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->detail, sizeof(diagnosis->details[index]), format, arguments);
    va_end(arguments);
    utf8_repair(finding->detail);
    diagnosis->report.healthy &= status != problem;
}

/* Runs the kiln-cc beside this program, or else the one on PATH. Returns its wait status. */
static int run_launcher(char *flag, struct buffer *output) {
    char self[PATH_MAX];
    char path[PATH_MAX];
    if (!realpath("/proc/self/exe", self) || !path_go_up(self) ||
        path_format(path, "%s/kiln-cc", self) < 0 || access(path, X_OK) < 0)
        path_format(path, "kiln-cc");
    int fds[2];
    if (pipe2(fds, O_CLOEXEC) < 0)
        return negative_errno();
    AUTO(fd) int read_fd = fds[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fds[1], STDOUT_FILENO);
    pid_t pid;
    int r = -posix_spawnp(&pid, path, &actions, NULL, (char *[]){"kiln-cc", flag, NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(fds[1]);
    if (r < 0)
        return r;
    fd_read_all(read_fd, PATH_MAX, output);
    return waitpid(pid, &r, 0) < 0 ? negative_errno() : r;
}

static void check_launcher(struct diagnosis *diagnosis) {
    AUTO(buffer) struct buffer output = {0};
    int r = run_launcher("--version", &output);
    if (r != 0) {
        add_finding(diagnosis, "launcher", problem, "cannot run kiln-cc: %s",
                    r < 0 ? strerror(-r) : "it fails");
        return;
    }
    if (span_equal(buffer_span(&output), span_of_text("kiln-cc " KILN_VERSION "\n")))
        add_finding(diagnosis, "launcher", ok, "kiln-cc " KILN_VERSION);
    else
        add_finding(diagnosis, "launcher", problem,
                    "kiln-cc is not of version " KILN_VERSION "; install again");
    if (run_launcher("--self-test", &output) == 0)
        add_finding(diagnosis, "observation", ok, "ptrace and seccomp work");
    else
        add_finding(
            diagnosis, "observation", problem,
            "nothing will be stored: observing a compiler takes /proc, ptrace and seccomp, and no "
            "other tracer");
}

static void check_daemon(struct diagnosis *diagnosis, const struct services *services) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) Kiln__Cache__V1__GetStatsResponse *stats = NULL;
    Kiln__Cache__V1__GetStatsRequest request = KILN__CACHE__V1__GET_STATS_REQUEST__INIT;
    struct error err = {0};
    int r = rpc_client_new_local(services->dir, "cache",
                                 &(struct rpc_client_options){.timeout_ms = DAEMON_TIMEOUT_MS},
                                 &client, &err);
    if (r == 0)
        r = kiln_cache_v1_cache_service_get_stats(client, &request, &stats, &err);
    if (r != 0) {
        add_finding(diagnosis, "daemon", problem, "%s", error_text(&err, r));
        return;
    }
    bool is_same = strcmp(stats->version, KILN_VERSION) == 0;
    add_finding(diagnosis, "daemon", is_same ? ok : problem, "kiln-cache %s%s", stats->version,
                is_same ? "" : ", which is another version; `kiln down` ends it");
    uint64_t wanted = stats->max_size_bytes;
    flags_parse_size(getenv("KILN_MAX_SIZE") ?: "", &wanted);
    add_finding(diagnosis, "size", wanted == stats->max_size_bytes ? ok : note, "%s; limit: %s%s",
                quantity_of_bytes(stats->size_bytes).text,
                stats->max_size_bytes ? quantity_of_bytes(stats->max_size_bytes).text : "none",
                wanted == stats->max_size_bytes ? ""
                                                : "; KILN_MAX_SIZE takes effect after `kiln down`");
}

/* Tries what a hit would do, from KILN_DIR to the working directory. */
static void check_delivery(struct diagnosis *diagnosis, const struct staged_file *stored) {
    AUTO(staged_file) struct staged_file copy = {0};
    AUTO(staged_file) struct staged_file link = {0};
    int r = staged_file_open(&copy, AT_FDCWD, ".", 0600);
    if (r < 0) {
        add_finding(diagnosis, "delivery", note,
                    "not tried, since this directory cannot be written to: %s", strerror(-r));
        return;
    }
    int reflink = fd_reflink(stored->fd, copy.fd);
    int hard_link = staged_file_link(&link, AT_FDCWD, ".", stored->path);
    add_finding(diagnosis, "reflinks", reflink == 0 ? ok : note, "%s from KILN_DIR to here%s%s",
                reflink == 0 ? "work" : "none", reflink == 0 ? "" : ": ",
                reflink == 0 ? "" : strerror(-reflink));
    add_finding(diagnosis, "hard_links", hard_link == 0 ? ok : note, "%s from KILN_DIR to here%s%s",
                hard_link == 0 ? "work" : "none", hard_link == 0 ? "" : ": ",
                hard_link == 0 ? "" : strerror(-hard_link));
    if (reflink == 0)
        add_finding(diagnosis, "delivery", ok, "by reflink");
    else if (hard_link != 0)
        add_finding(diagnosis, "delivery", note,
                    "by copy; with KILN_DIR on this file system, large hits would be quicker");
    else if (text_is_on(getenv("KILN_HARD_LINK")))
        add_finding(diagnosis, "delivery", note,
                    "by hard link, since KILN_HARD_LINK is set; gzip and others refuse such files");
    else
        add_finding(diagnosis, "delivery", ok,
                    "by copy, which for large outputs is made ahead of time");
}

static int write_trial_file(const char *kiln_dir, struct staged_file *ret) {
    static const char block[4096];
    char run_dir[PATH_MAX];
    int r = path_format(run_dir, "%s/run", kiln_dir);
    if (r < 0)
        return r;
    r = staged_file_open(ret, AT_FDCWD, run_dir, 0600);
    if (r < 0)
        return r;
    return fd_write_all(ret->fd, (struct span){block, sizeof(block)});
}

static void check_directory(struct diagnosis *diagnosis, const struct services *services) {
    char dir[PATH_MAX];
    struct error err = {0};
    int r = local_find_dir(services->dir, dir, &err);
    AUTO(fd) int run_fd = r < 0 ? r : local_open_run_dir(dir, &err);
    if (run_fd < 0) {
        add_finding(diagnosis, "directory", problem, "%s", error_text(&err, run_fd));
        return;
    }
    AUTO(staged_file) struct staged_file file = {0};
    r = write_trial_file(dir, &file);
    if (r < 0) {
        add_finding(diagnosis, "directory", problem, "cannot write to KILN_DIR (%s): %s", dir,
                    strerror(-r));
        return;
    }
    struct statvfs disk = {0};
    fstatvfs(run_fd, &disk);
    add_finding(diagnosis, "directory", ok, "%s, with %s free", dir,
                quantity_of_bytes(disk.f_bavail * disk.f_frsize).text);
    check_delivery(diagnosis, &file);
}

/* A bucket tells whether it takes uploads only when it is sent one. */
static int try_upload(struct reapi *reapi, struct error *err) {
    struct span bytes = span_of_text("kiln doctor\n");
    struct reapi_blob blob = {blob_id_of(bytes), true, .bytes = bytes};
    return reapi_upload(reapi, &blob, 1, err);
}

static void check_bucket(struct diagnosis *diagnosis, const char *url) {
    AUTO(buffer) struct buffer environment = {0};
    aws_environment_of_self(&environment);
    AUTO(direct_s3) struct direct_s3 *bucket = NULL;
    struct error err = {0};
    int r = direct_s3_new(url, buffer_span(&environment), &bucket, &err);
    if (r < 0) {
        add_finding(diagnosis, "remote", problem, "%s", error_text(&err, r));
        return;
    }
    struct reapi reapi = direct_s3_client(bucket);
    reapi.deadline_ns = clock_monotonic_ns() + REMOTE_TIMEOUT_NS;
    r = reapi_probe(&reapi, &err);
    if (r < 0) {
        add_finding(diagnosis, "remote", problem, "%s: %s", url, error_text(&err, r));
        return;
    }
    r = text_is_on(getenv("KILN_REMOTE_READ_ONLY")) ? -EACCES : try_upload(&reapi, &err);
    if (r < 0 && r != -EACCES)
        add_finding(diagnosis, "remote", problem, "%s: %s", url, error_text(&err, r));
    else
        add_finding(diagnosis, "remote", ok, "%s answers, and takes %s from this client", url,
                    r == 0 ? "uploads" : "no uploads");
}

static void check_server(struct diagnosis *diagnosis, const char *name) {
    struct rpc_url url;
    AUTO(rpc_client) struct rpc_client *client = NULL;
    struct error err = {0};
    int r = services_connect_remote_store(NULL, &url, &client, &err);
    if (r < 0) {
        add_finding(diagnosis, "remote", problem, "%s", error_text(&err, r));
        return;
    }
    struct reapi reapi = {*client, url.path,
                          .deadline_ns = clock_monotonic_ns() + REMOTE_TIMEOUT_NS};
    r = reapi_ask_abilities(&reapi, &err);
    if (r == 0)
        r = reapi_probe(&reapi, &err);
    if (r < 0)
        add_finding(diagnosis, "remote", problem, "%s: %s", name, error_text(&err, r));
    else
        add_finding(diagnosis, "remote", ok, "%s answers, and takes %s from this client", name,
                    reapi.abilities.takes_actions ? "uploads" : "no uploads");
}

static void check_remote(struct diagnosis *diagnosis) {
    const char *url = rpc_own_variable(NULL, "KILN_REMOTE");
    if (url && direct_s3_is_url(url))
        check_bucket(diagnosis, url);
    else if (url)
        check_server(diagnosis, shown_url_of(url).text);
}

void doctor_diagnose(const struct services *services, struct diagnosis *ret) {
    ret->report = (Kiln__Cache__V1__DoctorReport)KILN__CACHE__V1__DOCTOR_REPORT__INIT;
    ret->report.findings = ret->list;
    ret->report.healthy = true;
    struct utsname system;
    uname(&system);
    add_finding(ret, "version", ok, "kiln " KILN_VERSION);
    add_finding(ret, "kernel", strverscmp(system.release, "5.8") >= 0 ? ok : problem,
                "%s %s on %s; 5.8 or later is needed", system.sysname, system.release,
                system.machine);
    check_launcher(ret);
    check_daemon(ret, services);
    check_directory(ret, services);
    check_remote(ret);
}
