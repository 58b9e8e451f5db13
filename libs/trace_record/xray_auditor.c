/* The library that each process of a command loads under XRay; see program_link.h. */
#include "libs/trace_record/program_link.h"

#include <link.h>
#include <stdlib.h>

__attribute__((constructor)) static int leave_link(int argc, char **argv) {
    const char *directory = getenv(PROGRAM_LINKS_VARIABLE);
    char program[PATH_MAX] = "";
    if (!directory || argc < 1 || readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
        return -1;
    return program_link_create(directory, argv[0], getpid(), "/proc/self/exe", program);
}

/* It does not decline, since xray_auditor_tls.c has to see the program's libraries. */
__attribute__((visibility("default"))) unsigned la_version(unsigned version) {
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}
