#include "services/cache/action/program.h"

#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"

static const struct {
    const char *name;
    enum program program;
} programs[] = {
    {"gcc", PROGRAM_DRIVER},          {"g++", PROGRAM_DRIVER},
    {"cc", PROGRAM_DRIVER},           {"c++", PROGRAM_DRIVER},
    {"clang", PROGRAM_DRIVER},        {"clang++", PROGRAM_DRIVER},
    {"cc1", PROGRAM_GCC_COMPILER},    {"cc1plus", PROGRAM_GCC_COMPILER},
    {"cc1obj", PROGRAM_GCC_COMPILER}, {"cc1objplus", PROGRAM_GCC_COMPILER},
    {"ld", PROGRAM_LINKER},           {"lld", PROGRAM_LINKER},
    {"mold", PROGRAM_LINKER},         {"ar", PROGRAM_ARCHIVER},
    {"ranlib", PROGRAM_RANLIB},       {"rustc", PROGRAM_RUSTC},
    {"clippy-driver", PROGRAM_RUSTC}, {"rustup", PROGRAM_RUSTUP},
    {"as", PROGRAM_HELPER},           {"collect2", PROGRAM_HELPER},
    {"lto-wrapper", PROGRAM_HELPER},  {"lto1", PROGRAM_HELPER},
    {"objcopy", PROGRAM_HELPER},
};

/* The name starts one of the words between dashes and dots: a target may come before it, and a
 * version or a flavour after it. */
enum program program_of(const char *path) {
    static const char *const flavours[] = {"",        "posix", "win32", "real",
                                           "br_real", "bfd",   "gold",  NULL};
    for (const char *word = path_basename(path);; word++) {
        for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
            const char *rest = text_after(word, programs[i].name);
            if (rest && strchr("-.", *rest) &&
                text_matches_any(rest + strspn(rest, "-.0123456789"), flavours))
                return programs[i].program;
        }
        word += strcspn(word, "-.");
        if (!*word)
            return PROGRAM_FOREIGN;
    }
}
