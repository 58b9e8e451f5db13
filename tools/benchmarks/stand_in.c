/* stand-in-gcc -c SOURCE -o OUTPUT TEXT
 *
 * Fills a cache through the real launcher, thirty times faster than a compiler would: it reads the
 * source, and writes that and the text. */
#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"

int main(int argc, char **argv) {
    AUTO(buffer) struct buffer content = {0};
    if (argc != 6 || file_read(AT_FDCWD, argv[2], 1 << 20, &content) < 0)
        return 2;
    buffer_printf(&content, "%s\n", argv[5]);
    AUTO(fd) int fd = open(argv[4], O_WRONLY | O_CREAT | O_TRUNC, 0666);
    return fd_write_all(fd, buffer_span(&content)) < 0;
}
