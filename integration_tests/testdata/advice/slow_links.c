/* Preloaded, it makes each hard link wait for LINK_WAIT_MS; with ONLY_OUTPUTS, just those that lead
 * out of rustc's incremental directory. */
#define _GNU_SOURCE 1
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int linkat(int fromfd, const char *from, int tofd, const char *to, int flags) {
    if (!getenv("ONLY_OUTPUTS") || !strstr(to, "-working/"))
        usleep(1000 * strtoul(getenv("LINK_WAIT_MS") ?: "0", NULL, 10));
    return (int)syscall(SYS_linkat, fromfd, from, tofd, to, flags);
}
