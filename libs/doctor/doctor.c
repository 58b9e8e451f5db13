/* kiln doctor: whether the cache can work here, and how well. */
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <sys/wait.h>

#include "cli/command.h"
#include "kiln/cache/v1/cache.rpc.h"
#include "libs/base/clock.h"
#include "libs/base/file.h"
#include "libs/base/flags.h"
#include "libs/base/staged_file.h"
#include "libs/base/text.h"
#include "libs/base/utf8.h"
#include "libs/base/version.h"
#include "libs/local/local.h"
#include "libs/reapi/client.h"

#define REMOTE_TIMEOUT_NS (10 * NS_PER_SECOND)

enum {
    MAX_FINDINGS = 16,
    DAEMON_TIMEOUT_MS = 30000,
};

struct examination {
    Kiln__Cache__V1__DoctorReport report;
    Kiln__Cache__V1__Finding *list[MAX_FINDINGS];
    Kiln__Cache__V1__Finding findings[MAX_FINDINGS];
    char details[MAX_FINDINGS][1200];
};

static char ok[] = "ok";
static char note[] = "note";
static char problem[] = "problem";

__attribute__((format(printf, 4, 5))) static void find(struct examination *examination, char *name,
                                                       char *status, const char *format, ...) {
    size_t index = examination->report.n_findings++;
    Kiln__Cache__V1__Finding *finding = examination->list[index] = &examination->findings[index];
    kiln__cache__v1__finding__init(finding);
    finding->name = name;
    finding->status = status;
    finding->detail = examination->details[index];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->detail, sizeof(examination->details[index]), format, arguments);
    va_end(arguments);
    utf8_repair(finding->detail);
    examination->report.healthy &= status != problem;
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

static void examine_launcher(struct examination *examination) {
    AUTO(buffer) struct buffer output = {0};
    int r = run_launcher("--version", &output);
    if (r != 0) {
        find(examination, "launcher", problem, "cannot run kiln-cc: %s",
             r < 0 ? strerror(-r) : "it fails");
        return;
    }
    if (span_equal(buffer_span(&output), span_of_text("kiln-cc " KILN_VERSION "\n")))
        find(examination, "launcher", ok, "kiln-cc " KILN_VERSION);
    else
        find(examination, "launcher", problem,
             "kiln-cc is not of version " KILN_VERSION "; install again");
    if (run_launcher("--self-test", &output) == 0)
        find(examination, "observation", ok, "ptrace and seccomp work");
    else
        find(examination, "observation", problem,
             "nothing will be stored: observing a compiler takes /proc, ptrace and seccomp, and no "
             "other tracer");
}

static void examine_daemon(struct examination *examination, const struct options *options) {
    AUTO(rpc_client) struct rpc_client *client = NULL;
    AUTO(rpc_message) Kiln__Cache__V1__GetStatsResponse *stats = NULL;
    Kiln__Cache__V1__GetStatsRequest request = KILN__CACHE__V1__GET_STATS_REQUEST__INIT;
    struct error err = {0};
    int r = rpc_client_new_local(options->dir, "cache",
                                 &(struct rpc_client_options){.timeout_ms = DAEMON_TIMEOUT_MS},
                                 &client, &err);
    if (r < 0 || (r = kiln_cache_v1_cache_service_get_stats(client, &request, &stats, &err)) < 0) {
        find(examination, "daemon", problem, "%s", error_text(&err, r));
        return;
    }
    bool is_same = strcmp(stats->version, KILN_VERSION) == 0;
    find(examination, "daemon", is_same ? ok : problem, "kiln-cache %s%s", stats->version,
         is_same ? "" : ", which is another version; `kiln down` ends it");
    uint64_t wanted = stats->max_size_bytes;
    flags_parse_size(getenv("KILN_MAX_SIZE") ?: "", &wanted);
    find(examination, "size", wanted == stats->max_size_bytes ? ok : note, "%s; limit: %s%s",
         quantity_of_bytes(stats->size_bytes).text,
         stats->max_size_bytes ? quantity_of_bytes(stats->max_size_bytes).text : "none",
         wanted == stats->max_size_bytes ? "" : "; KILN_MAX_SIZE takes effect after `kiln down`");
}

/* Tries what a hit would do, from KILN_DIR to the working directory. */
static void examine_delivery(struct examination *examination, const struct staged_file *stored) {
    AUTO(staged_file) struct staged_file copy = {0};
    AUTO(staged_file) struct staged_file link = {0};
    int r = staged_file_open(&copy, AT_FDCWD, ".", 0600);
    if (r < 0) {
        find(examination, "delivery", note,
             "not tried, since this directory cannot be written to: %s", strerror(-r));
        return;
    }
    int reflink = fd_reflink(stored->fd, copy.fd);
    int hard_link = staged_file_link(&link, AT_FDCWD, ".", stored->path);
    find(examination, "reflinks", reflink == 0 ? ok : note, "%s from KILN_DIR to here%s%s",
         reflink == 0 ? "work" : "none", reflink == 0 ? "" : ": ",
         reflink == 0 ? "" : strerror(-reflink));
    find(examination, "hard_links", hard_link == 0 ? ok : note, "%s from KILN_DIR to here%s%s",
         hard_link == 0 ? "work" : "none", hard_link == 0 ? "" : ": ",
         hard_link == 0 ? "" : strerror(-hard_link));
    if (reflink == 0)
        find(examination, "delivery", ok, "by reflink");
    else if (hard_link != 0)
        find(examination, "delivery", note,
             "by copy; with KILN_DIR on this file system, large hits would be quicker");
    else if (text_is_on(getenv("KILN_HARD_LINK")))
        find(examination, "delivery", note,
             "by hard link, since KILN_HARD_LINK is set; gzip and others refuse such files");
    else
        find(examination, "delivery", ok, "by copy, which for large outputs is made ahead of time");
}

static void examine_directory(struct examination *examination, const struct options *options) {
    char dir[PATH_MAX];
    char run_dir[PATH_MAX];
    struct error err = {0};
    int r = local_find_dir(options->dir, dir, &err);
    AUTO(fd) int run_fd = r < 0 ? r : local_open_run_dir(dir, &err);
    AUTO(staged_file) struct staged_file file = {0};
    static const char block[4096];
    struct statvfs disk = {0};
    r = run_fd < 0 ? run_fd : path_format(run_dir, "%s/run", dir);
    if (r >= 0 && ((r = staged_file_open(&file, AT_FDCWD, run_dir, 0600)) < 0 ||
                   (r = fd_write_all(file.fd, (struct span){block, sizeof(block)})) < 0))
        error_wrap(&err, r, "cannot write to KILN_DIR (%s)", dir);
    if (r < 0) {
        find(examination, "directory", problem, "%s", error_text(&err, r));
        return;
    }
    fstatvfs(run_fd, &disk);
    find(examination, "directory", ok, "%s, with %s free", dir,
         quantity_of_bytes(disk.f_bavail * disk.f_frsize).text);
    examine_delivery(examination, &file);
}

static void examine_remote(struct examination *examination) {
    const char *name = rpc_own_variable(NULL, "KILN_REMOTE");
    if (!name)
        return;
    struct rpc_url url;
    AUTO(rpc_client) struct rpc_client *client = NULL;
    struct error err = {0};
    int r = connect_to_remote(&url, &client, &err);
    if (r < 0) {
        find(examination, "remote", problem, "%s", error_text(&err, r));
        return;
    }
    struct reapi reapi = {*client, url.path,
                          .deadline_ns = clock_monotonic_ns() + REMOTE_TIMEOUT_NS};
    r = reapi_ask_abilities(&reapi, &err) ?: reapi_probe(&reapi, &err);
    if (r < 0)
        find(examination, "remote", problem, "%s: %s", name, error_text(&err, r));
    else
        find(examination, "remote", ok, "%s answers, and takes %s from this client", name,
             reapi.abilities.takes_actions ? "uploads" : "no uploads");
}

static int doctor(const struct options *options, struct error *err) {
    struct examination examination = {.report = KILN__CACHE__V1__DOCTOR_REPORT__INIT};
    examination.report.findings = examination.list;
    examination.report.healthy = true;
    struct utsname system;
    uname(&system);
    find(&examination, "version", ok, "kiln " KILN_VERSION);
    find(&examination, "kernel", strverscmp(system.release, "5.8") >= 0 ? ok : problem,
         "%s %s on %s; 5.8 or later is needed", system.sysname, system.release, system.machine);
    examine_launcher(&examination);
    examine_daemon(&examination, options);
    examine_directory(&examination, options);
    examine_remote(&examination);

    int r = options->json ? print_json(&examination.report.base) : 0;
    for (size_t i = 0; !options->json && i < examination.report.n_findings; i++)
        printf("%-8s %-12s %s\n", examination.findings[i].status, examination.findings[i].name,
               examination.findings[i].detail);
    return r ?: !examination.report.healthy;
}

const struct command doctor_commands[] = {
    {"doctor",
     "Check versions, observation, links between KILN_DIR and here, and the shared store.", true,
     .run = doctor},
    {0},
};
