#include "services/cache/observer/ignored.h"

#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/observer/jobserver.h"

#define INSPECT (ACCESS_LOOK | ACCESS_READ)

/* Each row is a hole in the promise, so each has its reason. */
static const struct {
    const char *pattern;
    unsigned accesses;
} ignored[] = {
    /* Changes with every package. The libraries that it leads to are inputs. */
    {"/etc/ld.so.cache", INSPECT},
    /* The locale is in the key by its variables. Message catalogues are inputs. */
    {"/usr/lib/locale/*", INSPECT},
    {"/usr/share/locale/locale.alias", INSPECT},
    /* clang searches it for ROCm at each start. What it finds there, it opens. */
    {"/opt", ACCESS_LIST},

    /* No content, or none that a run could rely on. */
    {"/dev/null", INSPECT | ACCESS_WRITE | ACCESS_TRY_TERMINAL},
    {"/dev/zero", INSPECT},
    {"/dev/urandom", INSPECT},
    {"/dev/random", INSPECT},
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
    /* How much memory and how many cores to use. The processor's kind is a condition. */
    {"/proc/self/maps", INSPECT},
    {"/proc/self/stat*", INSPECT},
    {"/proc/self/cgroup", INSPECT},
    {"/proc/cpuinfo", INSPECT},
    {"/proc/meminfo", INSPECT},
    {"/proc/stat", INSPECT},
    {"/proc/sys/vm/*", INSPECT},
    {"/sys/devices/system/*", INSPECT | ACCESS_LIST},
    {"/sys/kernel/mm/*", INSPECT | ACCESS_LIST},
    {"/sys/fs/*", INSPECT | ACCESS_LIST},
    /* Limits and policies that libraries look up as they start. */
    {"/proc/sys/crypto/fips_enabled", INSPECT},
    {"/proc/sys/kernel/ngroups_max", INSPECT},
    {"/proc/sys/kernel/cap_last_cap", INSPECT},
    /* libselinux, in the shell tools of a wrapper script. */
    {"/proc/filesystems", INSPECT},
    {"/proc/mounts", INSPECT},
    {"/proc/self/mount*", INSPECT},
};

bool path_is_ignored(const char *path, enum access access) {
    for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
        if ((ignored[i].accesses & access) && text_matches(path, ignored[i].pattern))
            return !strstr(path, "/..");
    return jobserver_owns_path(path);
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
