#include "services/cache/observer/ignored.h"

#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/observer/jobserver.h"

#define INSPECT (ACCESS_LOOK | ACCESS_READ)

struct row {
    const char *pattern;
    unsigned accesses;
};

/* Each row is a hole in the promise, so each has its reason. */
static const struct row for_all[] = {
    /* No content. */
    {"/dev/null", INSPECT | ACCESS_WRITE | ACCESS_TRY_TERMINAL},
    {"/dev/zero", INSPECT},
    /* bash tries its terminal at each start, and closes it again. */
    {"/dev/tty", ACCESS_LOOK | ACCESS_TRY_TERMINAL},
    {"/dev/pts/*", ACCESS_LOOK | ACCESS_TRY_TERMINAL},
    /* Steps of realpath. */
    {"/dev", ACCESS_LOOK},
    {"/proc", ACCESS_LOOK},
    {"/proc/self", ACCESS_LOOK},
    /* The program's own file, and the names of files that it has open: all inputs already. */
    {"/proc/self/exe", INSPECT},
    {"/proc/self/fd", INSPECT | ACCESS_LIST},
    {"/proc/self/fd/*", ACCESS_LOOK},
    /* Addresses, which are chance. Runtimes read it to find their stack. */
    {"/proc/self/maps", INSPECT},
    /* What libc and libselinux look up as they start. It goes with the kernel, which is part of the
     * host's condition. */
    {"/proc/filesystems", INSPECT},
    {"/proc/sys/crypto/fips_enabled", INSPECT},
    {"/proc/sys/kernel/ngroups_max", INSPECT},
    {"/proc/sys/kernel/cap_last_cap", INSPECT},
    {"/sys/fs/selinux", ACCESS_LOOK},
    {"/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", INSPECT},
    {NULL, 0},
};

static const struct row for_trusted[] = {
    /* clang searches it for ROCm at each start. What it finds there, it opens. */
    {"/opt", ACCESS_LIST},
    /* Seeds for temporary names and for unique symbols. */
    {"/dev/urandom", INSPECT},
    {"/dev/random", INSPECT},
    /* How much memory and how many cores to use. The processor's kind is a condition. */
    {"/proc/self/stat*", INSPECT},
    {"/proc/self/cgroup", INSPECT},
    {"/proc/cpuinfo", INSPECT},
    {"/proc/meminfo", INSPECT},
    {"/proc/stat", INSPECT},
    {"/proc/sys/vm/*", INSPECT},
    {"/sys/devices/system/*", INSPECT | ACCESS_LIST},
    {"/sys/kernel/mm/*", INSPECT | ACCESS_LIST},
    {"/sys/fs/*", INSPECT | ACCESS_LIST},
    /* libselinux, in the utilities of a wrapper script. */
    {"/proc/mounts", INSPECT},
    {"/proc/self/mount*", INSPECT},
    {NULL, 0},
};

static bool has_row(const struct row *rows, const char *path, enum access access) {
    for (; rows->pattern; rows++)
        if ((rows->accesses & access) && text_matches(path, rows->pattern))
            return !strstr(path, "/..");
    return false;
}

bool path_is_ignored(const char *path, enum access access, bool trusted) {
    return has_row(for_all, path, access) || (trusted && has_row(for_trusted, path, access)) ||
           jobserver_owns_path(path);
}

bool path_names_output_stream(const char *path) {
    static const char *const paths[] = {"/dev/stdout", "/dev/stderr",     "/dev/fd/1",
                                        "/dev/fd/2",   "/proc/self/fd/1", "/proc/self/fd/2",
                                        NULL};
    return text_matches_any(path, paths);
}

bool path_is_of_locale(const char *path) {
    static const char *const paths[] = {"/usr/lib/locale/*", "/usr/share/locale/locale.alias",
                                        NULL};
    return text_matches_any(path, paths) && !strstr(path, "/..");
}

bool path_tells_of_machine(const char *path) {
    static const char *const paths[] = {"/proc/cpuinfo", "/proc/meminfo", "/dev/urandom",
                                        "/dev/random", NULL};
    return text_matches_any(path, paths);
}

bool path_tells_time(const char *path) {
    static const char *const zones[] = {"/etc/localtime", "/usr/share/zoneinfo/*", NULL};
    static const char *zone;
    static const char *zone_dir;
    if (!zone) {
        zone = getenv("TZ") ?: "";
        zone += *zone == ':';
        zone_dir = getenv("TZDIR") ?: "";
    }
    return text_matches_any(path, zones) || (*zone_dir && text_after(path, zone_dir)) ||
           (*zone == '/' && strcmp(path, zone) == 0);
}
