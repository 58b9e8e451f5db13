/* A compiler whose inputs are few. It fills m.o with copies of m.c, and warns. */
#include <fcntl.h>
#include <unistd.h>

/* By this Kiln knows gcc's driver. */
const char mark[] = "spec failure: unrecognized spec option";

int main(void) {
    char text[64];
    ssize_t size = read(open("m.c", O_RDONLY), text, sizeof(text));
    int object = creat("m.o", 0666);
    for (ssize_t i = 0; i < size * size; i++)
        if (write(object, text, size) != size)
            return 1;
    return write(STDERR_FILENO, text, size) != size;
}
