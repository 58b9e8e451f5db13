/* A profile (libs/heap_ledger/session.h) that this program starts, until it is stored. */
#pragma once

#include "cli/heap/client.h"
#include "libs/base/arena.h"
#include "libs/heap_ledger/session.h"

struct sampling {
    uint64_t sample_bytes; /* each is 0 for the default */
    uint64_t max_allocation_bytes;
    uint64_t max_ledger_bytes;
    uint32_t seed;
};

/* Start with both descriptors at -1. AUTO(heap_session) releases one. */
struct heap_session {
    int lock_fd;
    int library_fd;
    char kiln_dir[PATH_MAX];
    char dir[PATH_MAX];
    char library[PATH_MAX]; /* as it can stand in LD_PRELOAD */
    struct arena arena;
    VECTOR(char *) variables; /* NAME=VALUE, for the command */
};
void heap_session_cleanup(struct heap_session *session);

static inline char *heap_session_id(const struct heap_session *session) {
    return (char *)path_basename(session->dir);
}

/* `command` may be empty. */
int heap_session_begin(const struct options *options, char *const *command,
                       struct heap_session *session, struct error *err);

/* Finds the library, and adds the variables that it reads. LD_PRELOAD is not among them. */
int heap_session_offer_library(struct heap_session *session, const struct sampling *sampling,
                               struct error *err);
int heap_session_add_variable(struct heap_session *session, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Has it stored, unless some process of it still runs. `look`, unless it is NULL, gets a client of
 * this machine's service and the profile. After that the profile moves to KILN_GATEWAY, if there is
 * one. */
typedef int profile_visitor(void *context, struct rpc_client *client, const HEAP(Profile) * profile,
                            struct error *err);
int heap_session_finish(const struct options *options, struct heap_session *session,
                        profile_visitor *look, void *context, struct error *err);
