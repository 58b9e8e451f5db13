/* Prints what the libraries have to tell, on stderr.
 *
 * Progress is one line. A terminal has it redrawn in place. Anywhere else, as in a CI log, a new
 * line comes every ten seconds. */
#pragma once

#include "libs/client/feedback.h"

extern const struct feedback stderr_feedback;
