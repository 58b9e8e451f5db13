#include "services/cache/observer/memory_policy.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"

static bool setting_has(const char *path, const char *word) {
    char text[64] = "";
    AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd_read_full(fd, text, sizeof(text) - 1) > 0 && strstr(text, word);
}

static bool is_unlimited(pid_t pid, int resource) {
    struct rlimit limit;
    return prlimit(pid, resource, NULL, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

bool memory_policy_allows_huge_pages(pid_t pid) {
    static int machine_allows = -1;
    if (machine_allows < 0)
        machine_allows =
            setting_has("/sys/kernel/mm/transparent_hugepage/enabled", "[madvise]") &&
            setting_has("/sys/kernel/mm/transparent_hugepage/hpage_pmd_size", "2097152") &&
            !setting_has("/proc/sys/vm/overcommit_memory", "2");
    return machine_allows && is_unlimited(pid, RLIMIT_AS) && is_unlimited(pid, RLIMIT_DATA);
}
