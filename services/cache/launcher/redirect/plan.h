/* What becomes of a program that is about to be executed under `kiln build`.
 *
 * Every start of a compiler or of a step is to become one of kiln-cc, and no program is to notice.
 * So no variable of the loader is simply inherited: each exec decides anew.
 *
 * Tools are redirected at exec because links on PATH would miss a compiler that is named by its
 * absolute path, and both such links and launcher variables end up in a project's configuration.
 *
 * 1. A program that takes a preloaded library without harm gets one (preload.c). That takes itself
 *    out of the environment before any of the program's code runs, and makes the plan for each
 *    program that this one starts.
 * 2. Any other dynamic program gets nothing: one under AddressSanitizer, one for another machine or
 *    C library, or one that cannot reach the library.
 * 3. No library sees a static program or a Go program start another, so something must pass through
 *    it unchanged, and reach children of every kind. That is an auditor in LD_AUDIT (auditor.c).
 *    musl ignores it, qemu is told to drop it, and glibc runs it before it loads anything else. It
 *    makes the plan that the parent could not, and executes the program again by that plan.
 * 4. A static program gets nothing if its code executes no other, or if it is about to change its
 *    root directory (other_root.h).
 * 5. Where the build has cleared the environment, as SCons does, the library is still handed on,
 *    since it leaves nothing behind. The auditor is not.
 *
 * LD_PRELOAD would not do for the third: AddressSanitizer refuses to run behind it, and musl's
 * loader stops at it. Nor would ptrace or seccomp, which break setuid programs and debuggers.
 *
 * Nothing here allocates or takes a lock: it runs between vfork and exec. */
#pragma once

#include "services/cache/launcher/redirect/environment.h"

#define PROGRAM_FLAG "--program"

enum plan plan_for(const struct redirection *redirection, const char *path, char *const *argv,
                   char *const *envp);

/* Whether it is ccache or sccache, by its name. Where one of them wraps a command, it is redirected
 * as a compiler is: see other_cache.h. */
bool plan_names_other_cache(const char *path);

/* For one that the launcher leaves in place. It is never PLAN_REDIRECT. */
enum plan plan_for_other_cache(const struct redirection *redirection, const char *path,
                               char *const *argv, char *const *envp);
