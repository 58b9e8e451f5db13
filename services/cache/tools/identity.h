/* Tells the programs whose ways Kiln knows from all others.
 *
 * Every real compiler reads the clock, looks at the mtimes of its inputs and passes on its whole
 * environment, with no effect on its output. Observation cannot show that, so it takes knowing the
 * program. A name proves nothing, since wrappers take the names of the tools that they stand for.
 * A program is known only if it has a tool's name and its file has that tool's mark: a string of
 * its own code. Whatever is not known gets the strictest treatment, so a missing mark costs hits,
 * and never gives a wrong result. */
#pragma once

#include "services/cache/tools/table.h"

enum role {
    /* A program of table.h, such as a compiler. It reads variables through getenv. */
    ROLE_TOOL,
    /* Such as cat or sed. It may read any variable, and may compare the times of two files, but it
     * gives away no time. */
    ROLE_UTILITY,
    /* The same, except that a script can ask it for the clock. */
    ROLE_SHELL,
    /* It may put anything that it learns into an output. */
    ROLE_UNKNOWN,
};

/* `image` is an executable, with no symbolic links in its path. Returns TOOL_NONE unless it has a
 * tool's name and that tool's mark. */
enum tool_id identity_of_tool(const char *image);

/* For a program that is no tool. */
enum role identity_of_other_program(const char *image);

bool identity_is_launcher(const char *image);
bool identity_is_bash(const char *image);
bool identity_is_gnu_make(const char *image);

/* Whether it is one of the libraries that toolchains and the C library load for themselves, or a
 * well-known allocator. */
bool identity_is_standard_plugin(const char *library);
bool identity_is_fakeroot(const char *library);
