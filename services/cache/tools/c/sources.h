/* The files that gcc and clang compile, by their extensions. */
#pragma once

#include <stdbool.h>

bool c_is_source(const char *path);

/* The preprocessor passes such a file over, and the compiler takes it as it is. */
bool c_is_preprocessed(const char *path);
