/* Brings this machine's binaries to the symbol service, which gets each file once. */
#pragma once

#include "libs/base/digest.h"
#include "libs/base/flags.h"
#include "libs/client/feedback.h"
#include "libs/symbols/elf_file.h"
#include "libs/trace_import/messages.h"

struct binary_sender {
    struct rpc_client *client;
    const struct flag_list *debug_dirs;
    const struct feedback *feedback; /* for progress, which the caller ends */
    bool
        is_from_this_boot; /* the recording is known to be from this machine, since its last boot */
};

struct sent_binary {
    struct build_id id;       /* empty if there is none to send */
    struct digest_hex sha256; /* may be empty, unless it was asked for */
};

/* With its separate debug files. */
int send_binary(const struct binary_sender *sender, const char *path, bool needs_sha256,
                struct sent_binary *ret, struct error *err);

/* Sends what a recording names, if this machine has that very binary. A server names the path, so
 * nothing but a program or a library is ever sent. */
int send_wanted_binary(const struct binary_sender *sender, const TRACE(WantedBinary) *wanted,
                       struct sent_binary *ret, struct error *err);
