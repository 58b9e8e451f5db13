/* The heap profile that a launcher runs under, as by `kiln build --heap` or `kiln heap run`.
 *
 * Its variables are taken out of the environment before the key is made, so profiled and plain
 * builds share their entries. An observed tool gets them from the observer (injector.h), where no
 * script or macro can see them. A tool that just runs gets them back. */
#pragma once

#include "services/cache/observer/injector.h"

/* Leaves it zero outside a profile. */
void heap_profile_take(struct heap_profile *profile);
/* Ties the tool's processes to a command of a build's log. */
void heap_profile_name_command(struct heap_profile *profile, uint64_t command_id);

/* Whether the profile may make allocations fail, so that the tool's result is not its usual one. */
bool heap_profile_has_limit(void);

/* In the process that is about to become the tool. */
void heap_profile_give_back(const struct heap_profile *profile, const char *path,
                            char *const *argv);
