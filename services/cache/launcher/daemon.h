/* The launcher's connection to kiln-cache. No call waits for long on a daemon that does
 * not answer. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "libs/base/error.h"
#include "services/cache/action/protocol.h"

struct daemon {
    struct channel channel;
    char dir[PATH_MAX]; /* KILN_DIR */
    int64_t give_up_ns;
    pid_t pid;
};

/* Under `kiln build`, a command that has lost KILN_DIR goes by `build_directory`; else that is
 * NULL. */
int daemon_init(struct daemon *daemon, const char *build_directory, struct error *err);

/* Sends a request, and returns the type of the answer. Starts the daemon if need be, also when it
 * dies in the middle. On failure `err` is fit for the user. Stays connected only after
 * FRAME_HIT and FRAME_EXPAND. */
int daemon_ask(struct daemon *daemon, enum frame_type type, struct span body, struct buffer *answer,
               struct error *err);

/* The same, but it drops the answer. */
int daemon_tell(struct daemon *daemon, enum frame_type type, const struct buffer *body,
                struct error *err);

/* daemon_ask, but it starts no daemon. */
int daemon_ask_if_running(struct daemon *daemon, enum frame_type type, struct span body,
                          struct buffer *answer);

/* Answers FRAME_EXPAND, and returns the type of the daemon's answer to the search. */
int daemon_give_expansion(struct daemon *daemon, struct span expansion, struct buffer *answer);

/* Ends the exchange that FRAME_HIT began. */
void daemon_report_delivery(struct daemon *daemon, const struct delivery *delivery);
