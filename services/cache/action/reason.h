/* Why a run was not cached. The names are part of the statistics' contract. */
#pragma once

#define REASONS(X)                                                                                \
    X(UNSUPPORTED_TOOL, "unsupported_tool", "not a compiler, linker or archiver that Kiln knows") \
    X(NO_SOURCE, "no_source", "nothing to compile, link or archive")                              \
    X(INCREMENTAL, "incremental", "an incremental Rust compile; CARGO_INCREMENTAL=0 ends those")  \
    X(IMPLICIT_MODULES, "implicit_modules", "clang builds modules in a cache of its own")         \
    X(SELF_PROFILE, "self_profile", "the tool reports its own time or memory")                    \
    X(STANDARD_STREAM, "standard_stream", "standard input, or another inherited descriptor")      \
    X(TIME, "time_macros", "depends on the time or on chance")                                    \
    X(SOCKET, "socket", "uses a socket")                                                          \
    X(TERMINAL, "terminal", "uses a terminal")                                                    \
    X(OTHER_PROCESS, "other_process", "deals with a process that it did not start")               \
    X(SPECIAL_FILE, "special_file", "uses a device, a pipe or a file of /proc")                   \
    X(SIDE_EFFECT, "side_effect", "changes files other than by writing outputs")                  \
    X(UNUSUAL_OUTPUT, "unusual_output", "an output is a symbolic link or a special file")         \
    X(LEFT_PROCESS, "left_process", "left a process running")                                     \
    X(INPUT_CHANGED, "input_changed", "an input changed during the run, or just before it")       \
    X(OUTPUT_CHANGED, "output_changed", "another process changed an output")                      \
    X(CANNOT_WATCH, "cannot_watch", "kiln-cache could not watch an output for other writers")     \
    X(FAILED, "failed", "failed, perhaps not for its inputs alone")                               \
    X(INTERRUPTED, "interrupted", "interrupted")                                                  \
    X(TOO_LARGE, "too_large", "past a limit on paths, outputs or diagnostics")                    \
    X(OPAQUE_CALL, "opaque_call", "makes a system call that cannot be followed")                  \
    X(CANNOT_OBSERVE, "cannot_observe", "the tool could not be observed")                         \
    X(OTHER_NAMESPACE, "other_namespace", "the daemon is in another mount namespace")             \
    X(READ_ONLY, "read_only", "no hit, and KILN_READ_ONLY is set")                                \
    X(DISABLED, "disabled", "KILN_DISABLE or KILN_HEAP_MAX_ALLOCATION is set")                    \
    X(NO_DAEMON, "no_daemon", "kiln-cache could not be reached")                                  \
    X(STORE_FAILED, "store_failed", "the result could not be written to KILN_DIR")

enum reason {
    REASON_NONE,
#define X(id, name, description) REASON_##id,
    REASONS(X)
#undef X
    REASON_COUNT,
};

const char *reason_name(enum reason reason);
const char *reason_description(enum reason reason);
/* REASON_NONE for a name that is not known. */
enum reason reason_named(const char *name);
