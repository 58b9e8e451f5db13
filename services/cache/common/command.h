/* What little the cache needs to know of gcc's and clang's command lines.
 *
 * No result depends on it: inputs and outputs are observed. It only tells the commands that are
 * worth observing from those that are not, or that observation cannot account for. */
#pragma once

#include <stdbool.h>

#include "services/cache/common/reason.h"

/* Whether a program's name is a driver's: gcc, c++, x86_64-linux-gnu-g++-12, clang-14. */
bool command_is_driver(const char *program);

/* Why a compiler with this one argument cannot be cached, or REASON_NONE. */
enum reason command_argument_reason(const char *argument);

/* Why the command cannot be cached, or REASON_NONE and its source file. */
enum reason command_classify(char *const *argv, const char **ret_source);
