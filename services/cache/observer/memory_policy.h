/* How this machine hands out memory. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Whether it gives huge pages to those who ask, and the process can reserve address space without
 * running out of it sooner. */
bool memory_policy_allows_huge_pages(pid_t pid);
