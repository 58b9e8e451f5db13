#include "libs/rpc/users.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

#include "libs/base/cleanup.h"

enum {
    MAX_ACCOUNT_BYTES = 4096,
    MAX_GROUP_BYTES = 1 << 20,
};

struct account {
    struct passwd entry;
    char strings[MAX_ACCOUNT_BYTES];
};

static bool find_account(uid_t user, struct account *ret) {
    struct passwd *found = NULL;
    getpwuid_r(user, &ret->entry, ret->strings, sizeof(ret->strings), &found);
    return found;
}

static bool is_in_group(const struct passwd *account, const char *name) {
    AUTO(memory) char *strings = malloc(MAX_GROUP_BYTES);
    struct group group, *found = NULL;
    if (!strings || getgrnam_r(name, &group, strings, MAX_GROUP_BYTES, &found) != 0 || !found)
        return false;
    for (char **member = group.gr_mem; *member; member++)
        if (strcmp(*member, account->pw_name) == 0)
            return true;
    return group.gr_gid == account->pw_gid;
}

bool user_list_contains(const char *list, uid_t user) {
    AUTO(memory) char *copy = list ? strdup(list) : NULL;
    if (!copy)
        return false;
    char id[16];
    snprintf(id, sizeof(id), "%u", user);
    struct account account;
    bool has_account = find_account(user, &account);
    for (char *rest = copy, *item; (item = strsep(&rest, ", "));) {
        if (strcmp(item, id) == 0)
            return true;
        if (has_account && (*item == '@' ? is_in_group(&account.entry, item + 1)
                                         : strcmp(item, account.entry.pw_name) == 0))
            return true;
    }
    return false;
}

struct user_name user_name_of(uid_t user) {
    struct user_name name;
    struct account account;
    if (find_account(user, &account))
        snprintf(name.text, sizeof(name.text), "%s", account.entry.pw_name);
    else
        snprintf(name.text, sizeof(name.text), "%u", user);
    return name;
}
