/* A heap profile that this program has started, until kiln-heap has stored it. Its processes write
 * their ledgers into one directory, which libs/heap_ledger/session.h describes. */
#pragma once

#include "libs/base/arena.h"
#include "libs/base/text.h"
#include "libs/base/vector.h"
#include "libs/client/services.h"
#include "libs/heap_client/messages.h"
#include "libs/heap_ledger/session.h"

/* Start with NO_PENDING_PROFILE. AUTO(pending_profile) releases one, and leaves its directory for
 * the service to collect. */
struct pending_profile {
    int lock_fd;
    int library_fd;
    char kiln_dir[PATH_MAX];
    char dir[PATH_MAX];
    char library[PATH_MAX]; /* as it can stand in LD_PRELOAD */
    struct arena arena;
    VECTOR(char *) variables; /* NAME=VALUE, for the command; a NULL follows the last */
};
#define NO_PENDING_PROFILE ((struct pending_profile){.lock_fd = -1, .library_fd = -1})
void pending_profile_cleanup(struct pending_profile *profile);

static inline char *pending_profile_id(const struct pending_profile *profile) {
    return (char *)path_basename(profile->dir);
}

/* Makes the directory. `command` may be empty. */
int pending_profile_begin(struct pending_profile *profile, const struct services *services,
                          char *const *command, struct error *err);

/* Finds libkiln_heap.so, and adds the variables that it reads. LD_PRELOAD is not among them. */
int pending_profile_offer_library(struct pending_profile *profile,
                                  const struct heap_sampling *sampling, struct error *err);
int pending_profile_add_variable(struct pending_profile *profile, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Gets a client of this machine's service, and the profile as that has it. */
typedef int profile_visitor(void *context, struct rpc_client *client, const HEAP(Profile) * profile,
                            struct error *err);

/* Has the profile stored, unless some process of it still runs, and calls `visit` unless that is
 * NULL. After that the profile moves to the gateway, if there is one. */
int pending_profile_finish(struct pending_profile *profile, const struct services *services,
                           profile_visitor *visit, void *context, struct error *err);
