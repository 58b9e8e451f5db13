/* How `kiln build` and the launchers under it find each other.
 *
 * Each build has a directory under KILN_DIR/builds for as long as it runs:
 *
 *     log           of log.h; locked by `kiln build`
 *     settings      Kiln's own variables, each ending in NUL, for launchers that inherit none
 *     steps         of step_rules.h; only if the project has such rules
 *     matched-N     empty; the rule with that index has matched
 *     profiles/     only with --profile
 *     profiles/ID   a compiler's own profile, by its command's id in hexadecimal
 *
 * `kiln build` runs `kiln-cc --build DIRECTORY FALLBACK FALLBACK COMMAND...`, which sets the
 * variables below, and becomes the command. Each FALLBACK is an empty file that can hold a library
 * if KILN_DIR cannot.
 *
 * With a shared store, it runs `kiln-cc --notice begin DIRECTORY JOB BRANCH` before that, and the
 * same with `end` afterwards. Those print the cause of a failure on stdout. */
#pragma once

#define BUILD_NOTICE_FLAG "--notice"

#define BUILDS_DIR "builds"
#define BUILD_LOG_FILE "log"
#define BUILD_SETTINGS_FILE "settings"
#define BUILD_STEPS_FILE "steps"
#define BUILD_MATCH_PREFIX "matched-"
#define BUILD_PROFILES_DIR "profiles"

#define BUILD_DIR_VARIABLE "KILN_BUILD_DIR"
#define BUILD_LAUNCHER_VARIABLE "KILN_BUILD_LAUNCHER"
#define BUILD_LIBRARY_VARIABLE "KILN_BUILD_LIBRARY" /* as it stands in LD_PRELOAD */
#define BUILD_AUDITOR_VARIABLE "KILN_BUILD_AUDITOR" /* for LD_AUDIT */
