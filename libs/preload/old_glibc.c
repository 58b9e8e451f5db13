/* A preloaded library that asks for a newer glibc than a program has stops that program. These two
 * came with glibc 2.33, so such a library has its own, which it does not export. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int stat(const char *file, struct stat *buf) {
    return (int)syscall(SYS_newfstatat, AT_FDCWD, file, buf, 0);
}

int fstat(int fd, struct stat *buf) {
    return (int)syscall(SYS_fstat, fd, buf);
}
