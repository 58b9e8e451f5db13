/* The flags of gcc, clang, assemblers and linkers that are blind to paths: see root_uses.h. */
#pragma once

#include "libs/base/buffer.h"
#include "services/cache/tools/command.h"

/* These give the first argument that is not known to be blind, or NULL. */
const char *blind_flags_find_for_driver(const struct command *command);
const char *blind_flags_find_for_linker(const struct command *command);

/* Whether the flags between spaces are all blind for a driver or a linker. */
bool blind_flags_cover_link(const char *flags);

/* By its name. Those of RPM's hardening have no extension. */
bool blind_flags_is_spec_file(const char *path);

/* Whether the flags in a spec file of gcc's, or a configuration file of clang's, are all blind. */
bool blind_flags_cover_text(struct span text);
