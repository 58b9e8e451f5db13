/* What gcc's compilers for all languages share. */
#pragma once

#include "services/cache/tools/tool.h"

#define GCC_CATALOGS WORDS("gcc", "cpplib")

/* A `start` of tool.h. */
void gcc_start_compiler(const char *image, char *const *arguments, struct run_notes *notes);
