/* The flags that are known to be blind to paths.
 *
 * A flag is blind if the tool, because of it, does nothing with a file's path but open the file or
 * copy the path whole into an output, where a search finds it. Others match paths against patterns
 * (-fsanitize-ignorelist), hash them (-fprofile-use, -fsanitize=hwaddress), cut them, sort by them
 * or lay text out around them. New compilers bring new flags of that sort, so the lists name the
 * blind ones: a flag that they lack costs hits in other checkouts, and never a wrong result. */
#pragma once

#include "libs/base/buffer.h"
#include "services/cache/action/command.h"

/* The first argument that is not known to be blind, or NULL. */
const char *blind_flags_find_exception(const struct command *command);

/* By its name. Those of RPM's hardening have no extension. */
bool blind_flags_is_spec_file(const char *path);

/* Whether the flags in a spec file of gcc's, or a configuration file of clang's, are all blind. */
bool blind_flags_cover_text(struct span text);
