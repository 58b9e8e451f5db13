/* Where a user keeps Rust's toolchain and the crates that cargo has fetched. */
#pragma once

#include "services/cache/tools/command.h"

/* For `find_homes` and `name_homes` of command.h. */
void rustc_find_homes(const struct command *command, const char *program, const char *directory,
                      struct homes *ret);
void rustc_name_homes(const char *program);

/* The files that mark a crate from a registry. NULL ends it. */
extern const char *const rustc_registry_files[];
