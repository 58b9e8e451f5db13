/* Makes a file from the store look as if the tool had created it.
 *
 * What a new file gets depends on the umask, the process's groups, its directory's mode, ACL and
 * flags, the mount's options and the security modules. None of that is worked out here. The caller
 * creates an empty file where the output is to be, and that is the model. */
#pragma once

#include <stdbool.h>

/* Whether the two are alike in all that file_attributes_copy cannot change. */
bool file_attributes_can_copy(int fd, int model_fd);
/* Gives the file the model's group and mode, and the present time. */
int file_attributes_copy(int fd, int model_fd);
