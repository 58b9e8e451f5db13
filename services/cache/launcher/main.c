/* kiln-cc starts once for every compile, so it is a static program on musl and has no gRPC. Loading
 * gRPC takes 12 ms. In a virtual machine, where CPUID traps, glibc takes twice as long to start as
 * musl does: 0.3 ms, which is a third of a hit. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libs/base/clock.h"
#include "libs/base/text.h"
#include "libs/base/version.h"
#include "libs/build_log/session.h"
#include "services/cache/launcher/build_notice.h"
#include "services/cache/launcher/launch.h"
#include "services/cache/launcher/nesting.h"
#include "services/cache/launcher/redirect/plan.h"
#include "services/cache/launcher/redirection.h"
#include "services/cache/launcher/self_test.h"
#include "services/cache/launcher/step.h"

static const char usage[] =
    "usage: kiln-cc TOOL ARGS...\n"
    "\n"
    "Runs gcc, clang, rustc, a linker, ar or ranlib through Kiln's compile cache.\n"
    "It also caches nvcc, gfortran, clang-tidy, clang-scan-deps, as, objcopy, strip, protoc,\n"
    "bison, flex, m4 and rustdoc. Any other command just runs.\n"
    "ccache or sccache before a compiler is passed over, if that cannot change the result.\n"
    "A link to kiln-cc that is named after a tool stands for the next such tool on PATH.\n"
    "\n"
    "  kiln build -- make    needs none of the following\n"
    "  kiln-cc gcc -O2 -c main.c\n"
    "  make CC='kiln-cc gcc' CXX='kiln-cc g++'\n"
    "  cmake -DCMAKE_C_COMPILER_LAUNCHER=kiln-cc -DCMAKE_CXX_COMPILER_LAUNCHER=kiln-cc ...\n"
    "  RUSTC_WRAPPER=kiln-cc cargo build\n"
    "\n"
    "  KILN_DIR=DIR      holds the cache (default: ~/.cache/kiln)\n"
    "  KILN_DISABLE=1    just runs the tool, remapped if KILN_REMAP says so\n"
    "  KILN_HARD_LINK=1  delivers large outputs as hard links into the cache\n"
    "  KILN_READ_ONLY=1  takes hits, and stores nothing\n"
    "  KILN_RECOMPUTE=1  takes no hits, and stores anew\n"
    "  KILN_REMAP=1      hides the checkout's path from the outputs, so other checkouts hit\n"
    "  KILN_ROOT=DIR     is the checkout's top directory (default: found by itself)\n"
    "\n"
    "`kiln cache stats` and `kiln cache why` report on it.\n";

int main(int argc, char **argv) {
    int64_t start_ns = clock_monotonic_ns();
    nesting_join();
    if (nesting_get() && nesting_get()->program)
        return launch(nesting_get()->program, argv, NULL, start_ns);
    /* A build may name the launcher twice: in $CC, and as CMake's launcher. */
    while (*argv && strcmp(path_basename(*argv), "kiln-cc") == 0)
        argv++;
    if (*argv && **argv != '-')
        return launch(*argv, argv, NULL, start_ns);
    if (*argv && strcmp(*argv, PROGRAM_FLAG) == 0 && argv[1] && argv[2])
        return launch(argv[1], argv + 2, NULL, start_ns);
    if (*argv && strcmp(*argv, STEP_FLAG) == 0) {
        static struct buffer names;
        struct step_rule rule;
        char **command = step_parse_flags(argv + 1, &names, &rule);
        if (command)
            return launch(*command, command, &rule, start_ns);
    }
    if (*argv && strcmp(*argv, BUILD_NOTICE_FLAG) == 0)
        return build_notice_send(argv + 1);
    if (*argv && strcmp(*argv, "--build") == 0)
        redirection_start(argv + 1);

    if (*argv && strcmp(*argv, "--version") == 0) {
        puts("kiln-cc " KILN_VERSION);
        return EXIT_SUCCESS;
    }
    if (*argv && strcmp(*argv, "--self-test") == 0)
        return self_test();
    bool asked = *argv && (strcmp(*argv, "--help") == 0 || strcmp(*argv, "-h") == 0);
    fputs(usage, asked ? stdout : stderr);
    return asked ? EXIT_SUCCESS : 2;
}
