/* A declared step: a command of which the user says that its result depends on what it reads, and
 * not on the time, the host or chance. It is declared by `kiln run`, or by a rule of kiln.yaml.
 *
 * It goes the same way through the cache as a compile. Its run has an observer of its own
 * (observer/step/recorder.h), and its result is one tree (action/tree.h). */
#pragma once

#include "libs/build_log/step_rules.h"
#include "services/cache/launcher/context.h"
#include "services/cache/observer/step/options.h"

/* `kiln-cc --step [--env NAME]... -- COMMAND...` */
#define STEP_FLAG "--step"

/* Zero is for a command that is no step. AUTO(step) releases one. */
struct step {
    bool is_declared;
    uint64_t id; /* see query_step_id */
    struct step_rule rule;
    struct step_options options;
    struct buffer rules;
    struct buffer hidden_variables;
    struct buffer settings;
    char scratch_directory[PATH_MAX];
    char tree_path[PATH_MAX];
    char undo_path[PATH_MAX];
};

void step_cleanup(struct step *step);

/* Reads the flags after STEP_FLAG, and keeps the names in `storage`. Returns the command, or NULL
 * if they are wrong. */
char **step_parse_flags(char **arguments, struct buffer *storage, struct step_rule *ret);

/* Finds out whether the command is a step: by `declaration`, if that is not NULL, or else by the
 * rules of the build. `program` is NULL unless the build itself has asked for that path. Sets the
 * variables that `tool` is not to see. */
void step_declare(struct step *step, const struct step_rule *declaration,
                  const char *build_directory, const char *program, struct executable *tool);

/* As context_build, for a step. */
enum reason step_build_context(struct step *step, const struct executable *tool,
                               const struct command *command, struct context *context);

/* Before a run: completes the options. Fails if KILN_DIR cannot take its files. */
int step_prepare_run(struct step *step, const char *kiln_dir, const char *build_directory);
/* In an unobserved step's process: has the tools that it starts still go through the cache. It may
 * do the exec by itself. */
void step_resume_build(const struct step *step, const struct executable *tool);
/* Takes back what the latest run has changed. Returns what tree_deliver does, or -ENOENT if the
 * observer has left no way back. */
int step_undo(const struct step *step);
/* After a run: removes those files. */
void step_remove_files(const struct step *step);

/* For a step that has failed under observation and could not be taken back. */
void step_note_hindrance(const struct context *context, const char *kiln_dir);
bool step_was_hindered(const struct context *context, const char *kiln_dir);
