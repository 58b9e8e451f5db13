#include "services/trace/sources/program_names.h"

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "libs/build_log/programs.h"
#include "libs/build_log/script.h"

struct call {
    char *words[MAX_PROGRAM_WORDS_BYTES + 1];
    const char *program; /* without its directory */
    size_t script;       /* its index, or 0 */
    const char *subject; /* the script, or else the program; without its directory */
};

static void read_call(struct span words, struct call *ret) {
    size_t count = 0;
    for (const char *word = NULL; (word = strings_next(words, word));)
        ret->words[count++] = (char *)word;
    ret->words[count] = NULL;
    ret->program = path_basename(*ret->words ?: "");
    ret->script = count ? script_find(*ret->words, ret->words) : 0;
    ret->subject = ret->script ? path_basename(ret->words[ret->script]) : ret->program;
}

bool program_names_agree(struct span words, struct span other_words) {
    struct call call, other;
    read_call(words, &call);
    read_call(other_words, &other);
    return strcmp(call.subject, other.subject) == 0 &&
           (call.script || other.script || !script_is_interpreter(call.program));
}

/* --- Roles. */

static const char *first_argument(const struct call *call) {
    return call->words[call->script + 1] ?: "";
}

static enum program_role role_of(const struct call *call) {
    static const char *const schedulers[] = {
        "make",  "gmake", "bmake",    "ninja", "ninja-build", "samu", "cargo",  "scons", "scons.py",
        "xargs", "ctest", "parallel", "waf",   "b2",          "go",   "bazel*", "xmake", NULL};
    static const char *const scripts[] = {"configure", "Configure", NULL};
    static const char *const other_cmake_modes[] = {
        "--build", "--install", "--version", "--help*", "--workflow", "-E", "-P", NULL};
    if (text_matches_any(call->subject, schedulers))
        return PROGRAM_SCHEDULER;
    if (text_matches_any(call->subject, scripts))
        return PROGRAM_CONFIGURE;
    if (strcmp(call->subject, "meson") == 0)
        return strcmp(first_argument(call), "setup") == 0 ? PROGRAM_CONFIGURE : PROGRAM_OTHER;
    if (strcmp(call->subject, "cmake") != 0)
        return PROGRAM_OTHER;
    for (char *const *word = call->words + 1; *word; word++)
        if (text_matches_any(*word, other_cmake_modes) || strcmp(*word, "...") == 0)
            return PROGRAM_OTHER;
    return PROGRAM_CONFIGURE;
}

/* --- Texts. */

static bool is_shell(const struct call *call) {
    return script_is_interpreter(call->program) && text_ends_with(call->program, "sh");
}

static bool runs_module(const struct call *call) {
    return text_after(call->program, "python") && !call->script &&
           strcmp(first_argument(call), "-m") == 0 && call->words[2];
}

static void put_name(struct buffer *out, const struct call *call) {
    const char *first = first_argument(call);
    if (call->script && !is_shell(call))
        buffer_printf(out, "%s %s", call->program, call->subject);
    else if (runs_module(call))
        buffer_printf(out, "%s -m %s", call->program, call->words[2]);
    else if (!call->script && *first == '-' && script_is_interpreter(call->program))
        buffer_printf(out, "%s %s", call->program, first);
    else
        buffer_printf(out, "%s", call->subject);
}

static void put_command_line(struct buffer *out, const struct call *call) {
    size_t size = mask_join_command(NULL, call->words, NULL, 0);
    char *room = buffer_reserve(out, size + 1);
    if (room)
        out->size += mask_join_command(NULL, call->words, room, size + 1);
}

/* These wait, fetch, copy or only start another, so a cache has nothing to give them. */
static bool is_never_a_step(const char *name) {
    static const char *const names[] = {
        "sleep", "curl",  "wget",    "git",    "ssh", "scp",     "rsync",    "docker", "podman",
        "apt*",  "pip*",  "npm",     "cp",     "mv",  "rm",      "ln",       "mkdir",  "install",
        "cat",   "tee",   "find",    "sync",   "env", "nice",    "time",     "flock",  "timeout",
        "sudo",  "kiln*", "sccache", "ccache", "...", "taskset", "fakeroot", NULL};
    return text_matches_any(name, names);
}

/* It has to stand in a pattern, within YAML's double quotes. */
static bool is_plain(const char *word) {
    for (const char *at = word; *at; at++)
        if ((unsigned char)*at <= ' ' || strchr("\"\\*", *at))
            return false;
    return *word && strcmp(word, "...") != 0;
}

static bool is_of_the_system(const char *path) {
    static const char *const places[] = {"/usr/bin/*", "/bin/*", "/usr/local/bin/*", NULL};
    return text_matches_any(path, places);
}

/* What a rule of kiln.yaml would say, in any checkout and any build directory. */
static void put_pattern(struct buffer *out, const struct call *call, enum program_role role) {
    const char *first = first_argument(call);
    if (role == PROGRAM_SCHEDULER || is_never_a_step(call->subject) || !is_plain(call->subject))
        return;
    if (runs_module(call)) {
        if (is_plain(call->words[2]) && !is_never_a_step(call->words[2]))
            buffer_printf(out, "%s -m %s *", call->program, call->words[2]);
    } else if (strcmp(call->subject, "cmake") == 0 && role == PROGRAM_CONFIGURE) {
        /* Its other uses must not match. */
        bool has_build_directory = false;
        for (char *const *word = call->words + 1; *word; word++)
            has_build_directory |= strcmp(*word, "-B") == 0;
        if (has_build_directory)
            buffer_printf(out, "cmake * -B *");
        else if (text_after(first, "-B") || text_after(first, "-S") || text_after(first, "-G"))
            buffer_printf(out, "cmake %.2s*", first);
        else if (is_plain(first))
            buffer_printf(out, "cmake %s *", first);
    } else if (strcmp(call->subject, "cmake") == 0 || script_is_interpreter(call->subject)) {
        return;
    } else if (!is_of_the_system(call->words[call->script]) &&
               strcmp(call->subject, "meson") != 0) {
        buffer_printf(out, "*/%s *", call->subject);
    } else if (is_plain(first) && *first != '/') {
        buffer_printf(out, "%s %s *", call->subject, first);
    } else {
        buffer_printf(out, "%s *", call->subject);
    }
}

static uint32_t take_text(struct draft *draft, struct buffer *text) {
    return draft_string(draft, (struct span){text->data, MOVE_LEAVING(text->size, 0)});
}

int program_names_describe(struct draft *draft, struct span words, struct build_program *row) {
    struct call call;
    read_call(words, &call);
    if (!*call.words)
        return 0;
    uint8_t storage[2 * MAX_PROGRAM_WORDS_BYTES];
    AUTO(buffer) struct buffer text = BUFFER_ON(storage);
    row->role = role_of(&call);
    put_name(&text, &call);
    row->name = take_text(draft, &text);
    put_command_line(&text, &call);
    row->command_line = take_text(draft, &text);
    put_pattern(&text, &call, row->role);
    row->pattern = take_text(draft, &text);
    return text.failed ? -ENOMEM : 0;
}
