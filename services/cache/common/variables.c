#include "services/cache/common/variables.h"

#include "libs/base/text.h"

static const char *const terminal_variables[] = {
    "TERM=*", "TERMINFO*", "COLORTERM=*", "COLUMNS=*", "CI=*", NULL,
};

static const char *const colour_variables[] = {
    "GCC_COLORS=*", "GCC_URLS=*", "TERM_URLS=*", "NO_COLOR=*", "CLICOLOR*", NULL,
};

static const char *const toolchain_variables[] = {
    "PATH=*",
    "LD_*",
    "GLIBC_TUNABLES=*",
    "POSIXLY_CORRECT=*",
    "LANG*",
    "LC_*",
    "LOCPATH=*",
    "NLSPATH=*",
    "GCONV_PATH=*",
    "OUTPUT_CHARSET=*",
    "CPATH=*",
    "C_INCLUDE_PATH=*",
    "CPLUS_INCLUDE_PATH=*",
    "OBJC*",
    "GCC_*",
    "G++_*",
    "BINUTILS_ROOT=*",
    "COLLECT_*",
    "COMPILER_PATH=*",
    "LIBRARY_PATH=*",
    "LPATH=*",
    "DEPENDENCIES_OUTPUT=*",
    "SUNPRO_DEPENDENCIES=*",
    "SOURCE_DATE_EPOCH=*",
    "BUILD_PATH_PREFIX_MAP=*",
    "CXX_MODULE_MAPPER=*",
    "GNUTARGET=*",
    "LDEMULATION=*",
    "LLD_*",
    "MOLD_*",
    "ZERO_AR_DATE=*",
    "CC_*",
    "CCC_*",
    "CLANG_*",
    "LLVM_*",
    "FORCE_CLANG_*",
    "AS_SECURE_LOG_FILE=*",
    "RC_DEBUG_*",
    "SDKROOT=*",
    "DEVELOPER_DIR=*",
    "MACOSX_*",
    "IPHONEOS_*",
    "TVOS_*",
    "WATCHOS_*",
    "SCE_*",
    "ROCM_PATH=*",
    "HIP_*",
    "INCLUDE=*",
    "EXTERNAL_INCLUDE=*",
    "VCINSTALLDIR=*",
    "VCToolsInstallDir=*",
    NULL,
};

static const char *const volatile_variables[] = {
    "_=*",         "OLDPWD=*",   "SHLVL=*",           "MAKEFLAGS=*", "MFLAGS=*",
    "MAKELEVEL=*", "MAKE_TERM*", "CARGO_MAKEFLAGS=*", "KILN_*",      NULL,
};

bool variable_is_keyed(const char *entry) {
    return text_matches_any(entry, toolchain_variables) && !variable_is_for_colour(entry);
}

bool variable_is_for_terminal(const char *entry) {
    return text_matches_any(entry, terminal_variables);
}

bool variable_is_for_colour(const char *entry) {
    return text_matches_any(entry, colour_variables);
}

bool variable_is_volatile(const char *entry) {
    return text_matches_any(entry, volatile_variables);
}
