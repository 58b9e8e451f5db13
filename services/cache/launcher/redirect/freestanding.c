#undef _FORTIFY_SOURCE /* its headers would define these functions too */
#include "services/cache/launcher/redirect/freestanding.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libs/base/text.h"

/* --- System calls. */

long raw_syscall(long number, long a, long b, long c, long d, long e, long f) {
#if defined(__x86_64__)
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
#else
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                     x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
#endif
}

/* It creates no file. */
int open(const char *file, int oflag, ...) {
    return (int)RAW_SYSCALL(SYS_openat, AT_FDCWD, file, oflag);
}

int close(int fd) {
    return (int)RAW_SYSCALL(SYS_close, fd);
}

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset) {
    return RAW_SYSCALL(SYS_pread64, fd, buf, nbytes, offset);
}

ssize_t write(int fd, const void *buf, size_t n) {
    return RAW_SYSCALL(SYS_write, fd, buf, n);
}

int access(const char *name, int type) {
    return (int)RAW_SYSCALL(SYS_faccessat, AT_FDCWD, name, type);
}

int stat(const char *file, struct stat *buf) {
    return (int)RAW_SYSCALL(SYS_newfstatat, AT_FDCWD, file, buf);
}

int fstat(int fd, struct stat *buf) {
    return (int)RAW_SYSCALL(SYS_fstat, fd, buf);
}

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset) {
    long r = raw_syscall(SYS_mmap, (long)addr, (long)len, prot, flags, fd, offset);
    return r < 0 ? MAP_FAILED : (void *)r;
}

int munmap(void *addr, size_t len) {
    return (int)RAW_SYSCALL(SYS_munmap, addr, len);
}

int getrlimit(__rlimit_resource_t resource, struct rlimit *rlimits) {
    return (int)RAW_SYSCALL(SYS_prlimit64, 0, resource, NULL, rlimits);
}

pid_t getpid(void) {
    return (pid_t)RAW_SYSCALL(SYS_getpid, 0);
}

pid_t getppid(void) {
    return (pid_t)RAW_SYSCALL(SYS_getppid, 0);
}

uid_t getuid(void) {
    return (uid_t)RAW_SYSCALL(SYS_getuid, 0);
}

gid_t getgid(void) {
    return (gid_t)RAW_SYSCALL(SYS_getgid, 0);
}

/* --- Memory. */

void *memset(void *s, int c, size_t n) {
    while (n > 0)
        ((char *)s)[--n] = (char)c;
    return s;
}

void *mempcpy(void *dest, const void *src, size_t n) {
    for (size_t i = 0; i < n; i++)
        ((char *)dest)[i] = ((const char *)src)[i];
    return (char *)dest + n;
}

void *memmove(void *dest, const void *src, size_t n) {
    if (dest < src)
        return (char *)mempcpy(dest, src, n) - n;
    while (n-- > 0)
        ((char *)dest)[n] = ((const char *)src)[n];
    return dest;
}

void *memcpy(void *dest, const void *src, size_t n) {
    return memmove(dest, src, n);
}

void *memccpy(void *dest, const void *src, int c, size_t n) {
    for (size_t i = 0; i < n; i++)
        if ((((char *)dest)[i] = ((const char *)src)[i]) == (char)c)
            return (char *)dest + i + 1;
    return NULL;
}

int memcmp(const void *s1, const void *s2, size_t n) {
    const unsigned char *a = s1, *b = s2;
    for (size_t i = 0; i < n; i++)
        if (a[i] != b[i])
            return a[i] - b[i];
    return 0;
}

void *memchr(const void *s, int c, size_t n) {
    for (const char *at = s; n > 0; at++, n--)
        if (*at == (char)c)
            return (char *)at;
    return NULL;
}

void *memmem(const void *haystack, size_t haystacklen, const void *needle, size_t needlelen) {
    for (size_t i = 0; i + needlelen <= haystacklen; i++)
        if (memcmp((const char *)haystack + i, needle, needlelen) == 0)
            return (char *)haystack + i;
    return NULL;
}

/* --- Strings. */

size_t strlen(const char *s) {
    size_t length = 0;
    while (s[length])
        length++;
    return length;
}

size_t strnlen(const char *string, size_t maxlen) {
    const char *end = memchr(string, '\0', maxlen);
    return end ? (size_t)(end - string) : maxlen;
}

int strncmp(const char *s1, const char *s2, size_t n) {
    size_t length = strnlen(s2, n);
    return memcmp(s1, s2, length < n ? length + 1 : n);
}

int strcmp(const char *s1, const char *s2) {
    return memcmp(s1, s2, strlen(s2) + 1);
}

char *stpcpy(char *dest, const char *src) {
    return (char *)mempcpy(dest, src, strlen(src) + 1) - 1;
}

char *strchr(const char *s, int c) {
    for (; *s != (char)c; s++)
        if (!*s)
            return NULL;
    return (char *)s;
}

char *strrchr(const char *s, int c) {
    for (size_t i = strlen(s) + 1; i-- > 0;)
        if (s[i] == (char)c)
            return (char *)s + i;
    return NULL;
}

char *strstr(const char *haystack, const char *needle) {
    return memmem(haystack, strlen(haystack), needle, strlen(needle));
}

size_t strspn(const char *s, const char *accept) {
    size_t length = 0;
    while (s[length] && strchr(accept, s[length]))
        length++;
    return length;
}

size_t strcspn(const char *s, const char *reject) {
    size_t length = 0;
    while (!strchr(reject, s[length]))
        length++;
    return length;
}

char *getenv(const char *name) {
    for (char **entry = environ; entry && *entry; entry++) {
        const char *rest = text_after(*entry, name);
        if (rest && *rest == '=')
            return (char *)rest + 1;
    }
    return NULL;
}
