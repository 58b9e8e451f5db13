/* The flags that `kiln trace import` and `kiln trace record` share. */
#pragma once

#include "cli/command.h"
#include "libs/trace_import/importer.h"

extern const struct flag import_flags[];

/* As those flags say. */
struct import_options import_options_of_flags(const struct options *options);
