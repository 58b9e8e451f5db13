/* A user's local services: where they live, how one is started once, and how it is stopped.
 *
 * KILN_DIR/run, which only its owner can enter, holds for each service NAME:
 *
 *     NAME.sock    its gRPC socket
 *     NAME.lock    locked by the running service, so the kernel knows its pid
 *     NAME.start   locked by the client that is starting it
 *     NAME.log     its stderr, when a client started it
 *
 * Needs only a C library. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

#include "libs/base/error.h"

/* Whether it is "~", or starts with "~/". */
bool local_is_below_home(const char *path);
/* Gives it as an absolute path, in PATH_MAX bytes, with HOME for such a "~". */
int local_resolve_path(const char *path, char *ret, struct error *err);

/* KILN_DIR as an absolute path, in PATH_MAX bytes. `given` overrides the variable unless NULL. A
 * relative XDG_CACHE_HOME is ignored, as its specification asks. */
int local_find_dir(const char *given, char *ret, struct error *err);

/* Opens DIR/run, after creating it if need be. Refuses one that belongs to another user. */
int local_open_run_dir(const char *dir, struct error *err);

/* A short path to the file NAME+SUFFIX of the run directory, good while `run_fd` is open. A
 * socket's address holds 107 bytes, and gRPC reads it as a URI; this fits both whatever KILN_DIR
 * is. */
struct local_path {
    char text[96];
};
struct local_path local_path_of(int run_fd, const char *name, const char *suffix);

/* Connects to the socket DIR/run/FILE without waiting, and checks that its server is this user's.
 * Returns a descriptor that does not block; -ENOENT if there is no socket; -ECONNREFUSED if its
 * server died; -EAGAIN if its queue is full. */
int local_connect(const char *dir, const char *file);

/* The pid at the other end of a socket, 0 if that is in another pid namespace, or -EPERM if it
 * belongs to another user. */
pid_t local_peer(int socket_fd);

/* Whether its gRPC socket takes connections. */
bool local_is_running(const char *dir, const char *name);

/* Gives kiln-NAME in PATH_MAX bytes: its path if it is beside this program, and else that name. */
void local_find_program(const char *name, char *ret);

/* For clients: starts kiln-NAME, found beside this program or on PATH, unless its gRPC socket
 * answers. However many race, one starts it and the others wait. The service
 * inherits no descriptor, terminal, session or directory. Returns 1 if this call started it. */
int local_start(const char *dir, const char *name, struct error *err);
/* The same, with up to LOCAL_MAX_FLAGS more arguments, which end in NULL. */
#define LOCAL_MAX_FLAGS 8
int local_start_with(const char *dir, const char *name, const char *const *flags,
                     struct error *err);

/* Ends a service: SIGTERM, then SIGKILL after `timeout_ms`. Needs no answer from it, so it works on
 * a hung one and on another version. Returns 1 if it was running. */
int local_stop(const char *dir, const char *name, int timeout_ms, struct error *err);

/* For services: becomes the only NAME of this directory for as long as the returned descriptor is
 * open. Gives a predecessor a moment to leave, then returns -EBUSY. */
int local_claim(int run_fd, const char *name, struct error *err);
