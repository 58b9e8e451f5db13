/* Kiln's settings where a build or a step has taken them out of the environment. The launcher puts
 * them into its own, and hides them from the tool. */
#pragma once

#include "libs/base/buffer.h"

/* `entry` is NAME=VALUE. A variable that is there already stays as it is. */
void added_settings_add(const char *entry);

/* Each with its NUL. They stay where they are until the next is added. */
struct span added_settings_names(void);
