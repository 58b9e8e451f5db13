#include "services/cache/tools/variables.h"

#include <stdlib.h>
#include <string.h>

#include "libs/base/text.h"

static const char *const terminal_variables[] = {
    "TERM=*", "TERMINFO*", "COLORTERM=*", "CI=*", NULL,
};

static const char *const colour_variables[] = {
    "GCC_COLORS=*", "GCC_URLS=*", "TERM_URLS=*", "NO_COLOR=*", "CLICOLOR*", "COLUMNS=*", NULL,
};

static const char *const locale_variables[] = {"LANG=*", "LANGUAGE=*", "LC_*", NULL};

static const char *const keyed_variables[] = {
    /* The C library and its loader read these inside themselves, where no agent sees it. */
    "LD_*",
    "GLIBC_TUNABLES=*",
    "POSIXLY_CORRECT=*",
    "LOCPATH=*",
    "NLSPATH=*",
    "GCONV_PATH=*",
    "OUTPUT_CHARSET=*",
    /* These act as -I, -L and -B do, and so move to another checkout as part of the command. */
    "CPATH=*",
    "C_INCLUDE_PATH=*",
    "CPLUS_INCLUDE_PATH=*",
    "LIBRARY_PATH=*",
    "COMPILER_PATH=*",
    NULL,
};

static const char *const incidental_variables[] = {
    /* How a crash is reported, and how deeply rustup's proxies are nested. */
    "RUST_BACKTRACE=*",
    "RUST_LIB_BACKTRACE=*",
    "RUST_RECURSION_COUNT=*",
    /* Where it counts, it is in the key as the spelling of the directory. */
    "PWD=*",
    /* What counts is where its searches end: see action/path_search.h. */
    "PATH=*",
    /* See launcher/fakeroot.h. */
    "FAKEROOT*",
    "FAKED_MODE=*",
    NULL,
};

const char *const temporary_variable_names[] = {"TMPDIR", "TMP", "TEMP", "TEMPDIR", NULL};
const char *const jobserver_variable_names[] = {"CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS", NULL};

static const char *const switches[] = {"KILN_RECOMPUTE", "KILN_READ_ONLY", "KILN_AUDIT", NULL};

/* clang refuses such a value even where it has no use for it. */
static bool is_bad_epoch(const char *entry) {
    const char *value = text_after(entry, EPOCH_VARIABLE "=");
    size_t length = value ? strspn(value, "0123456789") : 0;
    return value && (length == 0 || length > 11 || value[length]);
}

bool variable_is_keyed(const char *entry) {
    return text_matches_any(entry, keyed_variables) || is_bad_epoch(entry);
}

bool variable_is_for_locale(const char *entry) {
    return text_matches_any(entry, locale_variables);
}

bool variable_is_for_terminal(const char *entry) {
    return text_matches_any(entry, terminal_variables);
}

bool variable_is_for_colour(const char *entry) {
    return text_matches_any(entry, colour_variables);
}

static bool is_named_any(const char *entry, const char *const *names) {
    for (; *names; names++)
        if (*(text_after(entry, *names) ?: "") == '=')
            return true;
    return false;
}

bool variable_is_incidental(const char *entry) {
    return text_matches_any(entry, incidental_variables) ||
           is_named_any(entry, temporary_variable_names) || variable_names_jobserver(entry) ||
           variable_is_for_terminal(entry) || variable_is_for_colour(entry) ||
           variable_is_for_locale(entry);
}

bool variable_names_jobserver(const char *entry) {
    return is_named_any(entry, jobserver_variable_names);
}

bool variable_names_place(const char *name) {
    static const char *const places[] = {"GCC_EXEC_PREFIX", "OBJC_INCLUDE_PATH",
                                         "OBJCPLUS_INCLUDE_PATH", NULL};
    return text_matches_any(name, places);
}

bool variable_is_switch(const char *entry) {
    return is_named_any(entry, switches);
}

void variables_unset_switches(void) {
    for (size_t i = 0; switches[i]; i++)
        unsetenv(switches[i]);
}
