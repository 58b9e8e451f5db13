/* When the locale counts. The C library reads its variables where no agent sees it.
 *
 * A locale changes a tool's results in two ways: by a catalog that translates its messages, and by
 * the character set, which decides how they quote and escape. So an entry is of one of two sorts.
 *
 * 1. It needs the very same variables. That is so if the run was translated, printed a character
 *    beyond ASCII or a diagnostic with a quotation mark, wrote a report in text, or had a tool, a
 *    flag or a pattern whose use of the locale is not known.
 * 2. It holds in any locale in which no catalog would translate the run. For a silent run only the
 *    catalogs of a tool that translates words of its outputs count. */
#pragma once

#include "services/cache/action/protocol.h"
#include "services/cache/tools/tool.h"

/* The bits of CONDITION_LOCALE and CONDITION_LOCALE_OF_TEXT that make an entry of the first sort.
 * `output` is the command's own, or empty. */
unsigned locale_conditions(const struct input_set *set, const struct finished_run *run,
                           const char *output, bool has_text);

/* Whether the query's locale is another than the entry's, and has a catalog that counts. */
bool locale_would_translate(const struct input_set *set, const struct query *query);
