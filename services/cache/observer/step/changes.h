/* What a step does to paths. Each function but the last is called before the kernel acts on the
 * call. They go on after a refusal, since the step may yet have to be taken back. */
#pragma once

#include "services/cache/observer/step/recorder.h"

/* The path is about to change, by the step's own call or by a nested launcher's. */
void step_begin_change(struct step_recorder *step, struct path_node *node);
/* The caller's call, or its run if it is a launcher, is over. */
void step_end_changes(struct step_recorder *step);
/* Whether it is between those two. */
bool step_is_changing(const struct step_recorder *step, const struct path_node *node);

struct expectation step_write(struct step_recorder *step, struct path_node *node, int flags,
                              mode_t mode);
/* A directory, a link or a pipe. */
struct expectation step_create(struct step_recorder *step, struct path_node *node);
struct expectation step_remove(struct step_recorder *step, struct path_node *node);
/* Its mode, times, owner or size. */
struct expectation step_edit(struct step_recorder *step, struct path_node *node);
struct expectation step_rename(struct step_recorder *step, struct path_node *from,
                               struct path_node *to, bool replaces);
/* `from` is NULL for a file that has no name yet. */
struct expectation step_add_link(struct step_recorder *step, struct path_node *from,
                                 struct path_node *to);

/* `result` is the call's return value, or a negative errno. */
void step_confirm(struct step_recorder *step, struct expectation expectation, int64_t result);
