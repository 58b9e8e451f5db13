#include "libs/client/export_file.h"

#include <fcntl.h>

#include "libs/base/cleanup.h"
#include "libs/base/file.h"

void export_file_cleanup(struct export_file *file) {
    fd_cleanup(&file->fd);
}

static bool is_standard_output(const struct export_file *file) {
    return !file->path || strcmp(file->path, "-") == 0;
}

bool export_file_is_terminal(const struct export_file *file) {
    return is_standard_output(file) && isatty(STDOUT_FILENO);
}

int export_file_write(struct export_file *file, struct span bytes, struct error *err) {
    bool is_standard = is_standard_output(file);
    if (file->fd < 0)
        file->fd = is_standard ? dup(STDOUT_FILENO)
                               : open(file->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int r = file->fd < 0 ? negative_errno() : fd_write_all(file->fd, bytes);
    return r < 0 ? error_wrap(err, r, "write to %s", is_standard ? "standard output" : file->path)
                 : 0;
}
