/* Which environment variables matter to what. An `entry` is NAME=VALUE. */
#pragma once

#include <stdbool.h>

#define EPOCH_VARIABLE "SOURCE_DATE_EPOCH"
#define FAKEROOT_VARIABLE "FAKEROOTKEY"

/* It is part of every command's key, rather than an input of those runs that read it. */
bool variable_is_keyed(const char *entry);

/* It changes only how diagnostics look: on a terminal, or wherever they go. */
bool variable_is_for_terminal(const char *entry);
bool variable_is_for_colour(const char *entry);

/* It chooses a language or a character set: see daemon/validate/locale.h. */
bool variable_is_for_locale(const char *entry);
/* A toolchain reads it, and leaves no trace of it in an output. */
bool variable_is_incidental(const char *entry);

/* Its value may hold the address of make's jobserver, which is a temporary name. */
bool variable_names_jobserver(const char *entry);

/* The variables that may hold that address, in the order in which tools try them. NULL ends it. */
extern const char *const jobserver_variable_names[];

/* Those that say where scratch files go. NULL ends it. */
extern const char *const temporary_variable_names[];
/* Tools only open what the variable of this name holds. */
bool variable_names_place(const char *name);

/* It tells the launcher how to treat a command, as an option would. It is no part of the command,
 * and an observed run does not see it, so no entry can depend on it. */
bool variable_is_switch(const char *entry);
void variables_unset_switches(void);
