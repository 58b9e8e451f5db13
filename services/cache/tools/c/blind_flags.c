#include "services/cache/tools/c/blind_flags.h"

#include "libs/base/text.h"

/* clang-format off */
static const char *const driver_flags[] = {
    /* What to do, and with which files. */
    "-c", "-S", "-E", "-P", "-C", "-o*", "-pipe", "-I*", "-L*", "-B*", "-D*", "-U*", "-include",
    "-include-pch", "-imacros", "-isystem*", "-iquote*", "-idirafter*", "-isysroot*", "--sysroot*",
    "-nostdinc*", "-nostdlibinc", "-nobuiltininc", "-undef", "-M", "-MM", "-MD", "-MMD", "-MP",
    "-MF*", "-MT*", "-MQ*", "-target", "--target=*", "--gcc-toolchain=*", "--gcc-install-dir=*",
    "--no-default-config", "-no-canonical-prefixes", "-Qunused-arguments", "--param", "--param=*",
    "-integrated-as", "-no-integrated-as", "--pipe",
    "-", "-dM", "-dD",
    /* Questions. Their answers are searched as outputs are, or rewritten as diagnostics are. */
    "-v", "-V", "--version", "-version", "-qversion", "--help", "-dumpversion", "-dumpfullversion",
    "-dumpmachine", "-print-*", "--print-*",
    /* The language and the warnings. */
    "-std=*", "--std=*", "-stdlib=*", "-ansi", "-pedantic", "-pedantic-errors", "-w", "-trigraphs",
    "--pedantic", "--pedantic-errors", "-pthread", "-O*",
    "-enable-trivial-auto-var-init-zero-knowing-it-will-be-removed-from-clang",
    /* Debug information. */
    "-g", "-g0", "-g1", "-g2", "-g3", "-ggdb*", "-gdwarf*", "-glldb", "-gline-*", "-gmlt",
    "-gsplit-dwarf*", "-gz", "-gz=*", "-gno-*", "-gcolumn-info", "-gstrict-dwarf", "-gpubnames",
    "-ggnu-pubnames", "-grecord-*", "-gsimple-template-names", "-p", "-pg",
    "-gstatement-frontiers", "-gvariable-location-views", "-ginline-points", "-gas-loc-support",
    /* Links. */
    "-shared*", "-static*", "-pie", "-no-pie", "-r", "-s", "-rdynamic", "-nostdlib*",
    "-nostartfiles", "-nodefaultlibs", "-nolibc", "-rtlib=*", "--rtlib=*", "-unwindlib=*",
    "--unwindlib=*", "--ld-path=*", "-T*", "-e", "-u", "-z", "--shared", "--static",
    NULL,
};

/* After -f. Those that start with -fno- only turn something off, and are all blind. */
static const char *const feature_flags[] = {
    /* Prefix maps, which root_uses.c weighs. */
    "file-prefix-map=*", "debug-prefix-map=*", "macro-prefix-map=*", "debug-compilation-dir*",
    "file-compilation-dir=*",
    /* The language. */
    "syntax-only", "hosted", "freestanding", "builtin*", "asm", "gnu89-inline", "gnu-keywords",
    "ms-extensions", "plan9-extensions", "permissive", "signed-*", "unsigned-*", "short-*",
    "char8_t", "concepts*", "coroutines*", "exceptions", "cxx-exceptions", "non-call-exceptions",
    "rtti", "threadsafe-statics", "use-cxa-atexit", "sized-deallocation", "aligned-new*",
    "aligned-allocation", "check-new", "elide-constructors", "operator-names", "constexpr-*",
    "template-*", "bracket-depth=*", "abi-version=*", "ext-numeric-literals",
    "dollars-in-identifiers", "extended-identifiers", "input-charset=UTF-8", "input-charset=utf-8",
    "exec-charset=UTF-8", "exec-charset=utf-8", "lax-vector-conversions*", "pack-struct*", "blocks",
    "openmp", "openmp=*", "openmp-simd", "wrapv*", "trapv", "strict-*", "declspec",
    "delayed-template-parsing", "implicit-constexpr", "new-ttp-matching", "gnuc-version=*",
    "pch-instantiate-templates", "pch-preprocess", "strong-eval-order*", "nothrow-opt", "gnu-tm",
    "ms-compatibility", "double-square-bracket-attributes", "comment-block-commands=*",
    "implicit-templates", "implicit-inline-templates", "experimental-library", "gnu-inline-asm",
    "ms-compatibility-version=*", "relaxed-template-template-args", "assume-sane-operator-new",
    /* gcc's modules: see gcc_modules.c. With -fmodules, clang is never cached. */
    "modules", "modules-ts", "deps-format=p1689r5", "deps-file=*", "deps-target=*",
    /* Code generation. */
    "pic", "PIC", "pie", "PIE", "plt", "common", "visibility*", "semantic-interposition",
    "function-sections", "data-sections", "unique-section-names", "merge-*",
    "keep-inline-functions", "keep-static-*", "zero-*", "omit-frame-pointer",
    "asynchronous-unwind-tables", "unwind-tables", "dwarf2-cfi-asm", "tls-model=*", "emulated-tls",
    "direct-access-external-data", "addrsig", "use-init-array", "ident", "integrated-as",
    "integrated-cc1", "jump-tables", "fixed-*", "call-saved-*", "call-used-*",
    "patchable-function-entry=*", "min-function-alignment=*", "random-seed=*", "verbose-asm",
    "stack-usage", "gnu-unique", "trampolines", "force-emit-vtables", "fp-exception-behavior=*",
    "stack-reuse=*", "stack-size-section", "pcc-struct-return", "reg-struct-return", "weak",
    "force-dwarf-frame", "limit-function-alignment", "register-global-dtors-with-atexit",
    "record-gcc-switches", "lto", "lto=*", "lto-partition=*", "fat-lto-objects",
    "use-linker-plugin", "use-ld=*", "whole-program",
    /* Checks and instruments that treat all files alike. */
    "stack-protector*", "stack-clash-protection", "stack-check*", "cf-protection*",
    "trivial-auto-var-init=*", "harden-*", "hardened", "sanitize-recover*", "sanitize-trap*",
    "sanitize-undefined-trap-on-error", "sanitize-address-use-after-*",
    "sanitize-memory-track-origins*", "sanitize-minimal-runtime", "instrument-functions",
    "instrument-functions-after-inlining", "xray-instrument", "xray-instruction-threshold=*",
    "sanitize-coverage=*",
    /* Optimization. */
    "fast-math", "finite-*", "math-errno", "unsafe-math-optimizations", "associative-math",
    "reciprocal-math", "rounding-math", "signaling-nans", "trapping-math", "float-store",
    "fp-contract=*", "fp-model=*", "excess-precision=*", "cx-*", "single-precision-constant",
    "denormal-fp-math=*", "inline*", "unroll-*", "peel-loops", "unswitch-loops", "split-*",
    "tree-*", "ipa-*", "loop-*", "graphite*", "vectorize", "slp-vectorize", "vect-cost-model=*",
    "align-*", "sched*", "reorder-*", "rename-registers", "gcse*", "devirtualize*",
    "expensive-optimizations", "optimize-sibling-calls", "delete-null-pointer-checks",
    "prefetch-loop-arrays", "predictive-commoning", "strength-reduce", "toplevel-reorder",
    "unit-at-a-time", "conserve-stack", "allow-store-data-races", "lifetime-dse*", "tracer", "web",
    "section-anchors", "modulo-sched*", "force-addr", "isolate-erroneous-paths-*",
    "experimental-new-pass-manager", "approx-func", "honor-infinities", "honor-nans",
    "fp-eval-method=*", "complex-arithmetic=*", "peephole*", "caller-saves", "crossjumping",
    "cse-*", "thread-jumps", "if-conversion*", "defer-pop", "dce", "dse", "ivopts", "move-loop-*",
    "partial-inlining", "early-inlining", "indirect-inlining", "guess-branch-probability",
    "variable-expansion-in-unroller", "ira-*", "live-range-shrinkage", "shrink-wrap*",
    "store-merging", "simd-cost-model=*", "optimize-strlen", "aggressive-loop-optimizations",
    "delete-dead-exceptions",
    /* Debug information. */
    "standalone-debug", "limit-debug-info", "debug-types-section", "debug-default-version=*",
    "debug-info-for-profiling", "eliminate-unused-debug-*", "var-tracking*", "debug-macro",
    "emit-class-debug-always",
    /* Diagnostics. */
    "diagnostics-color*", "color-diagnostics", "ansi-escape-codes", "message-length=0",
    "diagnostics-show-*", "diagnostics-plain-output", "diagnostics-urls=*", "caret-diagnostics",
    "show-column", "max-errors=*", "error-limit=*", "macro-backtrace-limit=*",
    "track-macro-expansion*", "tabstop=*", "diagnostics-format=text", "show-source-location",
    "show-overloads=*", "spell-checking", "elide-type", "diagnostics-fixit-info",
    NULL,
};

static const char *const sanitizers[] = {
    "address", "kernel-address", "thread", "fuzzer*", "memory", "leak", "undefined", "integer",
    "nullability*", "bounds*", "alignment", "bool", "builtin", "enum", "float-*", "function",
    "implicit-*", "integer-divide-by-zero", "local-bounds", "nonnull-attribute", "null",
    "object-size", "pointer-*", "return", "returns-nonnull-attribute", "shift*",
    "signed-integer-overflow", "unsigned-*", "unreachable", "vla-bound", "vptr", "array-bounds",
    NULL,
};

static const char *const languages[] = {
    "none", "c", "c++", "c-header", "c++-header", "objective-c", "objective-c++",
    "assembler-with-cpp",
    NULL,
};

static const char *const assembler_flags[] = {
    "--noexecstack", "--execstack", "--32", "--64", "-m*", "-g*", "--gdwarf*", "-I*", "-W",
    "--no-warn", "--fatal-warnings", "--defsym*", "--compress-debug-sections*",
    "--nocompress-debug-sections", "--version",
    NULL,
};

/* After one dash or two. */
static const char *const linker_flags[] = {
    /* Files. */
    "o", "L*", "T*", "script", "script=*", "(", ")", "start-group", "end-group", "whole-archive",
    "as-needed", "push-state", "pop-state", "Bstatic", "Bdynamic", "static", "dn", "dy", "nostdlib",
    "sysroot=*", "copy-dt-needed-entries", "dependency-file*", "Map", "Map=*", "dT",
    "default-script*", "call_shared", "non_shared", "add-needed",
    /* The kind of output. */
    "m", "melf*", "maarch64*", "EL", "EB", "r", "relocatable", "shared", "pie", "pic-executable",
    "h", "soname*", "R", "rpath*", "dynamic-linker*", "enable-new-dtags", "disable-new-dtags",
    "hash-style*", "build-id*", "eh-frame-hdr", "z*", "n", "N", "nmagic", "omagic", "q",
    "emit-relocs", "pack-dyn-relocs=*", "apply-dynamic-relocs", "rosegment", "image-base*",
    "section-start*", "fix-cortex-*", "package-metadata=*", "Bshareable", "Bgroup",
    "use-android-relr-tags",
    /* Symbols. */
    "e", "entry*", "u", "undefined*", "require-defined*", "defsym*", "wrap*", "init", "fini", "E",
    "export-dynamic*", "dynamic-list*", "version-script*", "exclude-libs*", "Bsymbolic*",
    "allow-shlib-undefined", "allow-multiple-definition", "unresolved-symbols=*", "default-symver",
    "s", "S", "x", "X", "strip-all", "strip-debug", "discard-*", "Bno-symbolic",
    "retain-symbols-file*",
    /* The rest. Those that start with no- only turn something off. */
    "O*", "gc-sections", "icf=*", "relax", "sort-common*", "sort-section*", "orphan-handling=*",
    "gdb-index", "compress-debug-sections*", "threads*", "thread-count*", "fatal-warnings",
    "warn-common", "warn-once", "warn-shared-textrel", "warn-unresolved-symbols", "warn-execstack",
    "warn-rwx-segments", "color-diagnostics*", "demangle", "print-memory-usage",
    "print-gc-sections", "reduce-memory-overheads", "hash-size=*", "no-*", "warn-textrel",
    "error-execstack", "error-rwx-segments", "error-unresolved-symbols", "gc-keep-exported",
    "check-sections", "v", "V", "version", "help",
    NULL,
};

/* clang-format on */

typedef bool word_test(const char *word);

/* Whether each of the words between the separators passes. */
static bool all_words(struct span text, const char *separators, word_test *passes) {
    const char *end = (const char *)text.data + text.size;
    for (const char *at = text.data; at < end; at++) {
        const char *start = at;
        while (at < end && !strchr(separators, *at))
            at++;
        char word[PATH_MAX];
        if (at > start &&
            (path_format(word, "%.*s", (int)(at - start), start) < 0 || !passes(word)))
            return false;
    }
    return true;
}

/* Or a flag's value. What a response file holds is not known here. */
static bool is_operand(const char *word) {
    return *word != '-' && *word != '@';
}

/* With a slash it could lead from a directory above a root into the root. */
static bool is_library(const char *word) {
    return text_after(word, "-l") && !strpbrk(word, "/=");
}

static bool is_blind_for_linker(const char *word) {
    return is_operand(word) || is_library(word) ||
           (*word == '-' && text_matches_any(word + 1 + (word[1] == '-'), linker_flags));
}

static bool is_blind_for_assembler(const char *word) {
    return is_operand(word) || text_matches_any(word, assembler_flags);
}

static bool is_blind_sanitizer(const char *word) {
    return text_matches_any(word, sanitizers);
}

static bool defines_macro(const char *word) {
    return text_after(word, "-D") || text_after(word, "-U");
}

/* Its flags are judged as a spec file's are. In a checkout, <CFGDIR> would stand for a root. */
static bool is_system_configuration(const char *path) {
    return text_after(path, "/usr/") && text_ends_with(path, ".cfg");
}

static bool is_blind_for_driver(const char *word) {
    /* All other flags that start so choose a processor or its features. */
    static const char *const not_for_machine[] = {"-mllvm*", "-mmlir*", "-module*", "-main*", NULL};
    const char *rest = text_after(word, "-Wl,");
    if (rest)
        return all_words(span_of_text(rest), ",", is_blind_for_linker);
    rest = text_after(word, "-Wa,");
    if (rest)
        return all_words(span_of_text(rest), ",", is_blind_for_assembler);
    rest = text_after(word, "-Wp,-MD,") ?: text_after(word, "-Wp,-MMD,");
    if (rest)
        return !strchr(rest, ',');
    rest = text_after(word, "-Wp,");
    if (rest)
        return all_words(span_of_text(rest), ",", defines_macro);
    rest = text_after(word, "-fsanitize=");
    if (rest)
        return all_words(span_of_text(rest), ",", is_blind_sanitizer);
    /* With any of these it is no plain file, but a program, a socket or a part of a file. */
    rest = text_after(word, "-fmodule-mapper=");
    if (rest)
        return !strpbrk(rest, "<>=|:?@");
    rest = text_after(word, "-f");
    if (rest)
        return text_after(rest, "no-") || text_matches_any(rest, feature_flags);
    rest = text_after(word, "-x");
    if (rest)
        return text_matches_any(rest, languages);
    /* Its flags are judged if it is known for a spec file by its name. */
    rest = text_after(word, "-specs=") ?: text_after(word, "--specs=");
    if (rest)
        return blind_flags_is_spec_file(rest);
    rest = text_after(word, "--config=");
    if (rest)
        return is_system_configuration(rest);
    if (text_after(word, "-m"))
        return !text_matches_any(word, not_for_machine);
    return is_operand(word) || is_library(word) || text_after(word, "-W") ||
           text_matches_any(word, driver_flags);
}

static bool is_blind_for_either(const char *word) {
    return is_blind_for_driver(word) || is_blind_for_linker(word);
}

/* `value` is the next argument, which the option takes. */
static bool is_blind_pair(const char *option, const char *value) {
    if (strcmp(option, "-Xlinker") == 0)
        return is_blind_for_linker(value);
    if (strcmp(option, "-Xassembler") == 0)
        return is_blind_for_assembler(value);
    if (strcmp(option, "-Xclang") == 0)
        return (is_operand(value) || text_after(value, "-f") || text_after(value, "-include")) &&
               is_blind_for_driver(value);
    if (strcmp(option, "--config") == 0)
        return is_system_configuration(value);
    if (strcmp(option, "-x") == 0)
        return text_matches_any(value, languages);
    return is_blind_for_driver(option) && !(is_library(option) && strchr(value, '/'));
}

const char *blind_flags_find_for_driver(const struct command *command) {
    for (char *const *at = command->arguments; *at; at++) {
        bool has_value =
            at[1] && (strcmp(*at, "-x") == 0 || command_option_takes_value(command, *at));
        if (has_value ? !is_blind_pair(at[0], at[1]) : !is_blind_for_driver(*at))
            return has_value && text_after(*at, "-X") ? at[1] : *at;
        at += has_value;
    }
    return NULL;
}

const char *blind_flags_find_for_linker(const struct command *command) {
    char *const *at = command->arguments;
    while (*at && is_blind_for_linker(*at) &&
           !(strcmp(*at, "-l") == 0 && at[1] && strchr(at[1], '/')))
        at++;
    return *at;
}

bool blind_flags_cover_link(const char *flags) {
    return all_words(span_of_text(flags), " ", is_blind_for_either);
}

bool blind_flags_is_spec_file(const char *path) {
    return text_ends_with(path, ".specs") || text_after(path_basename(path), "redhat-hardened-");
}

/* A flag must be whole where it stands: a spec can put one together with a percent sign. */
static bool is_blind_in_text(const char *word) {
    /* The expansion of the source would write these too. */
    static const char *const outputs[] = {"-MD",     "-MMD",          "-MF*",           "-o",
                                          "-Wp,-M*", "-fstack-usage", "-gsplit-dwarf*", "-fdeps-*",
                                          NULL};
    /* So clang marks a flag of a configuration file that only links are to get. */
    word += text_after(word, "$-") != NULL;
    /* These could get ahead of a trial compile's prelude. */
    if (strstr(word, "__builtin_") || text_after(word, "-imacros"))
        return false;
    if (*word == '-')
        return !strchr(word, '%') && !text_matches_any(word, outputs) && is_blind_for_either(word);
    return *word != '@' && !strstr(word, ")-") && !text_after(word, "%include") &&
           !text_after(word, "include(");
}

bool blind_flags_cover_text(struct span text) {
    return all_words(text, " \t\r\n:;{}\"'\\", is_blind_in_text);
}
