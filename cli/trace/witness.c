#include "cli/trace/witness.h"

#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

__attribute__((constructor)) static int leave_link(int argc, char **argv) {
    const char *directory = getenv(WITNESS_VARIABLE);
    char program[PATH_MAX] = "";
    char link[PATH_MAX];
    struct stat status;
    if (!directory || argc < 1 || stat("/proc/self/exe", &status) < 0 ||
        readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
        return -1;
    int length = snprintf(link, sizeof(link), "%s/%s.%llu", directory, basename(argv[0]),
                          (unsigned long long)status.st_ino);
    return length < PATH_MAX ? symlink(program, link) : -1;
}

__attribute__((visibility("default"))) unsigned la_version(unsigned version) {
    return 0;
}
