/* CMake and Meson, as they configure a project.
 *
 * Both examine every source, only to see that it is there. If that made its content an input, as it
 * does for other programs in a step, each edit would have the project configured again. They use a
 * file's size or time only where one of their scripts says so. */
#pragma once

#include <stdbool.h>

#include "libs/base/buffer.h"

/* `image` is an executable, with no links in its path. The arguments each end in NUL. */
bool configurer_is_running(const char *image, struct span arguments);

/* By its name. CMake can include a file of any name, so any of the project's may be one too. */
bool configurer_is_script(const char *path);
/* Whether that script may ask for a file's size or time. */
bool configurer_script_uses_status(const char *path);
