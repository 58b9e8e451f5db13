/* The KILN_* variables that name a path.
 *
 * A build changes directory as it goes, and a service runs in "/", so a relative path would mean
 * something else to each program that inherits it. And a shell leaves "~/" as it is in quotes, as
 * do make and most CI systems. */
#pragma once

#include <stdbool.h>

#include "libs/base/error.h"

/* For `kiln`, before it starts anything: makes each of them absolute in this environment. */
void path_settings_make_absolute(void);

/* For a program that a build may start anywhere: puts HOME in place of a leading "~". */
void path_settings_expand_home(void);

/* Returns -EINVAL if the variable is relative and this program's parent was started with it too. It
 * was then set for some earlier directory, which need not be this one. */
int path_settings_check_inherited(const char *name, struct error *err);

/* The same for KILN_DIR, which led to `dir`. It passes if Kiln has been using that already. */
int path_settings_check_dir(const char *dir, struct error *err);
