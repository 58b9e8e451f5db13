/* Whether KILN_REMAP=1 would make an entry serve another checkout.
 *
 * A review ends at the first leak, and that advises KILN_REMAP=1 if a prefix map would close it.
 * The advice is true only if no other obstacle lies behind. So the review is made once more, as if
 * the directories were mapped, and what it finds then is the better cause. An expansion would slow
 * the miss down for the sake of advice, so there is none where only an expansion could tell.
 *
 * Whether the launcher would remap the command at all is for it to say: see launcher/advice.h. */
#pragma once

#include "services/cache/daemon/store/local_store.h"
#include "services/cache/tools/path_review.h"

/* The same relocation, with the uses that its roots would have under KILN_REMAP=1. */
struct relocation relocation_as_if_mapped(const struct relocation *relocation);

/* As path_leaks_in_output, but as if the output were made under KILN_REMAP=1. */
bool output_leaks_if_mapped(const struct relocation *relocation, const struct input_set *set,
                            const char *directory, const struct output *output, int fd,
                            struct cause *cause);

/* `review` has the true relocation, and inputs that match here. Returns false if it knows of
 * nothing else in the way. Else it may replace the review's cause. */
bool remap_leaves_obstacle(struct path_review *review, struct local_store *store,
                           const struct result *result);
