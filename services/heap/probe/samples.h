/* Enters the kernel's events in the ledgers, and walks their stacks. */
#pragma once

#include "services/heap/probe/processes.h"

/* All process events before this one have been taken. */
void samples_take(struct processes *processes, const struct event *event);
