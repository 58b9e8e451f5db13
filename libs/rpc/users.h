/* A list of this machine's users, such as "alice,1001,@kiln": names, ids and groups. Each question
 * goes to the system's user database, so a change of a group counts at once. Private to this
 * library. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* `list` may be NULL. A name that the system does not know matches nobody. */
bool user_list_contains(const char *list, uid_t user);

/* The name, or else the id. */
struct user_name {
    char text[64];
};
struct user_name user_name_of(uid_t user);
