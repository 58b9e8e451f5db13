/* Adds commands to one shared store's records (recent_commands.h), in the background.
 *
 * Some stores take one write a second to a key, and a configure script compiles conftest.c many
 * times a second. So the commands for a record gather in memory for a few seconds, and go out in
 * one write. That waits while the store is away, and is then tried once: a failure loses only an
 * explanation. Safe for any thread. */
#pragma once

#include "services/cache/action/protocol.h"
#include "services/cache/daemon/remote/remote.h"

struct command_writer;
/* The remote must outlive it. */
int command_writer_new(struct remote *remote, struct command_writer **ret);
/* After remote_abort. Drops what is left. Accepts NULL. */
void command_writer_free(struct command_writer *writer);

void command_writer_add(struct command_writer *writer, const struct search *search);

/* Writes all at once, and waits until the deadline at most. Returns whether any are left. */
bool command_writer_flush(struct command_writer *writer, int64_t deadline_ns);
