/* Finds the names in a command that are likely to be others next time, as those of a probe are.
 *
 * They become roots (action/root.h), so an entry serves another name on the same proof as another
 * checkout. A wrong guess gives no wrong result, and a name that stays the same costs nothing. So
 * the guess goes by a name's shape, and is generous. */
#pragma once

#include "services/cache/launcher/checkout.h"

/* Call it once the checkout has its directories. `directory` is the command's. */
void temporary_names_add(const struct command *command, const char *directory,
                         struct checkout *checkout);
