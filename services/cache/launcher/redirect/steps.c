#include "services/cache/launcher/redirect/steps.h"

#include <alloca.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libs/base/cleanup.h"
#include "libs/build_log/session.h"
#include "libs/build_log/step_rules.h"

enum {
    /* The caller's stack may be small, but to map a file takes longer than to read it. */
    MAX_READ_BYTES = 1024,
};

static __attribute__((noinline)) int open_rules(const char *build_directory) {
    char *path = alloca(strlen(build_directory) + sizeof("/" BUILD_STEPS_FILE));
    stpcpy(stpcpy(path, build_directory), "/" BUILD_STEPS_FILE);
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

bool steps_include(const char *build_directory, const char *path, char *const *argv) {
    AUTO(fd) int fd = open_rules(build_directory);
    if (fd < 0)
        return false;
    struct step_rule rule;
    char bytes[MAX_READ_BYTES];
    ssize_t size = pread(fd, bytes, sizeof(bytes), 0);
    if (size < MAX_READ_BYTES)
        return size > 0 && step_rules_match((struct span){bytes, (size_t)size}, path, argv, &rule);
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    void *all = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (all == MAP_FAILED)
        return false;
    bool matches = step_rules_match((struct span){all, (size_t)status.st_size}, path, argv, &rule);
    munmap(all, (size_t)status.st_size);
    return matches;
}
