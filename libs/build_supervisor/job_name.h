/* The name under which builds of one kind find each other in a shared store. A poor one costs the
 * prefetch, and never a result. */
#pragma once

#include "libs/base/digest.h"
#include "libs/base/flags.h"

struct job_name {
    struct digest_hex job; /* of the project, the directory in it, and the command */
    char branch[256];      /* empty for the main branch */
};

/* It runs git. The labels `project` and `branch` go before what it finds. */
struct job_name job_name_find(char *const *command, const struct flag_list *labels);
