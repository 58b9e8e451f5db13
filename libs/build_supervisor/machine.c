#include "libs/build_supervisor/machine.h"

#include <fcntl.h>
#include <sched.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"
#include "libs/base/text.h"

#define GROUPS_DIR "/sys/fs/cgroup"
#define NONE UINT64_MAX

enum {
    MAX_FILE_BYTES = 1 << 16,
};

/* With a newline before it, so that every line follows one. Empty if it cannot be read. */
static char *read_text(const char *directory, const char *name, struct buffer *room) {
    char path[PATH_MAX];
    if (path_format(path, "%s/%s", directory, name) < 0)
        return "";
    buffer_append(room, "\n", 1);
    if (file_read(AT_FDCWD, path, MAX_FILE_BYTES, room) < 0)
        return "";
    buffer_append(room, "", 1);
    return room->failed ? "" : (char *)room->data;
}

/* The number after the first `before`, or NONE. */
static uint64_t read_number(const char *directory, const char *name, const char *before) {
    AUTO(buffer) struct buffer room = {0};
    const char *at = strstr(read_text(directory, name, &room), before);
    char *end;
    at = at ? at + strlen(before) : "";
    uint64_t number = strtoull(at, &end, 10);
    return end == at || *at == '-' ? NONE : number;
}

/* Gives the directory of the group that has the controller, in version 1 or else in version 2. */
static bool find_group(const char *controller, char *ret) {
    AUTO(buffer) struct buffer room = {0};
    char *rest = read_text("/proc/self", "cgroup", &room);
    bool is_found = false;
    while (*rest) {
        /* NUMBER:CONTROLLER,...:PATH */
        char *line = strsep(&rest, "\n");
        if (!rest)
            break;
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        if (!*controllers)
            is_found = path_format(ret, GROUPS_DIR "%s", line) == 0;
        while (controllers)
            if (strcmp(strsep(&controllers, ","), controller) == 0)
                return path_format(ret, GROUPS_DIR "/%s%s", controller, line) == 0;
    }
    return is_found;
}

/* The least that the group and those above it give. A container sees only the top one. */
static uint64_t find_limit(const char *controller, uint64_t (*read_limit)(const char *directory)) {
    char directory[PATH_MAX];
    uint64_t least = NONE;
    for (bool is_within = find_group(controller, directory); is_within;
         is_within = path_go_up(directory) && path_below(directory, GROUPS_DIR)) {
        uint64_t limit = read_limit(directory);
        least = limit < least ? limit : least;
    }
    return least;
}

static uint64_t read_core_limit(const char *directory) {
    uint64_t quota = read_number(directory, "cpu.max", "\n");
    uint64_t period = read_number(directory, "cpu.max", " ");
    if (period == NONE) {
        quota = read_number(directory, "cpu.cfs_quota_us", "\n");
        period = read_number(directory, "cpu.cfs_period_us", "\n");
    }
    return quota == NONE || period == NONE || period == 0 ? NONE : (quota + period - 1) / period;
}

static uint64_t read_memory_limit(const char *directory) {
    uint64_t bytes = read_number(directory, "memory.max", "\n");
    return bytes == NONE ? read_number(directory, "memory.limit_in_bytes", "\n") : bytes;
}

uint32_t machine_count_cores(void) {
    cpu_set_t cores;
    uint64_t count = (uint64_t)(sched_getaffinity(0, sizeof(cores), &cores) == 0
                                    ? CPU_COUNT(&cores)
                                    : sysconf(_SC_NPROCESSORS_ONLN));
    uint64_t limit = find_limit("cpu", read_core_limit);
    return (uint32_t)(limit < count ? limit : count);
}

uint64_t machine_memory_bytes(void) {
    uint64_t kib = read_number("/proc", "meminfo", "\nMemAvailable:");
    uint64_t limit = find_limit("memory", read_memory_limit);
    if (kib == NONE)
        return 0;
    return limit < kib * 1024 ? limit : kib * 1024;
}

static uint64_t read_oom_kills(const char *directory) {
    uint64_t count = read_number(directory, "memory.events", "\noom_kill ");
    return count == NONE ? read_number(directory, "memory.oom_control", "\noom_kill ") : count;
}

uint64_t machine_count_oom_kills(void) {
    char directory[PATH_MAX];
    uint64_t count = find_group("memory", directory) ? read_oom_kills(directory) : NONE;
    count = count == NONE ? read_number("/proc", "vmstat", "\noom_kill ") : count;
    return count == NONE ? 0 : count;
}
