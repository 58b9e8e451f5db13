/* Finds out whether an input on tmpfs was written while a run used it.
 *
 * There a write through a mapping alters no stamp. The file is hashed before the tool reads it and
 * again after the run, but a writer could change it and change it back in between. It cannot do
 * that without having the file open for writing. So:
 *
 * 1. The file is watched before the tool reads it.
 * 2. After the run nobody may have it open for writing, and inotify must have reported no closing
 *    after writing since the run's start.
 *
 * Events have no time, so each gets the time at which it is taken. It is safe for any thread. */
#pragma once

#include "libs/base/cleanup.h"
#include "services/cache/action/stamp.h"

struct input_watch;

int input_watch_new(const struct disk *disk, struct input_watch **ret);
void input_watch_free(struct input_watch *watch);
DEFINE_AUTO(input_watch)

/* Call it before a run starts, so that earlier writes are not held against that run. */
void input_watch_take_events(struct input_watch *watch);

/* These two ignore a file on another file system. */
int input_watch_add(struct input_watch *watch, const char *path);
bool input_watch_was_left_alone(struct input_watch *watch, const char *path, int64_t start_ns);
