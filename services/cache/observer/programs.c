#include "services/cache/observer/programs.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "libs/base/cleanup.h"
#include "libs/base/text.h"
#include "services/cache/action/input_set.h"
#include "services/cache/tools/lookup.h"
#include "services/cache/tools/markers.h"
#include "services/cache/tools/names.h"
#include "services/cache/tools/response_file.h"
#include "services/cache/tools/shell_line.h"

static bool elf_interpreter(int fd, const Elf64_Ehdr *header, char *ret) {
    for (unsigned i = 0; i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        off_t offset = (off_t)(header->e_phoff + (uint64_t)i * header->e_phentsize);
        if (pread(fd, &segment, sizeof(segment), offset) != sizeof(segment))
            return false;
        if (segment.p_type != PT_INTERP || segment.p_filesz >= PATH_MAX)
            continue;
        ssize_t length = pread(fd, ret, segment.p_filesz, (off_t)segment.p_offset);
        ret[length < 0 ? 0 : length] = '\0';
        return ret[0];
    }
    return false;
}

bool program_interpreter(const char *program, char *ret) {
    AUTO(fd) int fd = open(program, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    union {
        char text[257]; /* the kernel reads 256 bytes of a script */
        Elf64_Ehdr elf;
    } head = {{0}};
    if (fd < 0 || pread(fd, head.text, sizeof(head.text) - 1, 0) < 0)
        return false;
    if (memcmp(head.text, ELFMAG, SELFMAG) == 0)
        return head.elf.e_ident[EI_CLASS] == ELFCLASS64 && elf_interpreter(fd, &head.elf, ret);
    const char *line = text_after(head.text, "#!");
    if (!line)
        return false;
    line += strspn(line, " \t");
    return path_format(ret, "%.*s", (int)strcspn(line, " \t\n"), line) == 0 && ret[0];
}

bool program_uses_glibc(const char *program) {
    char loader[PATH_MAX];
    return program_interpreter(program, loader) && text_after(path_basename(loader), "ld-linux-");
}

bool program_needs_vdso(const char *program) {
    char loader[PATH_MAX];
    char file[PATH_MAX];
    if (!program_interpreter(program, loader) || !realpath(loader, file))
        return false;
    const char *minor = text_after(path_basename(file), "ld-2.");
    return minor && strtol(minor, NULL, 10) < 22;
}

static void refuse(struct programs *programs, enum reason reason) {
    if (!programs->notes.reason)
        programs->notes.reason = reason;
}

static void add_tools(struct programs *programs, enum tool_id id) {
    programs->notes.tools |= tool_set_of(id);
    programs->host = ANY_TOOL(programs->notes.tools, run.host);
    programs->has_linker = ANY_TOOL(programs->notes.tools, links);
}

/* Once a driver has been given a response file, it gives the linker one too. */
static void add_arguments(struct programs *programs, const struct tool *tool, const char *image,
                          struct span arguments, struct thread *thread) {
    unsigned markers = markers_in(arguments);
    programs->conditions |= markers_conditions(markers);
    programs->names_time_macro |= (markers & MARKER_TIME) != 0;
    if (markers & MARKER_DEPENDENCY)
        refuse(programs, REASON_TIME);
    AUTO(buffer) struct buffer words = {0};
    AUTO(command)
    struct command command = {
        .arguments = strings_to_array(arguments, &words),
        .rules = tool_command_rules(tool),
    };
    if (!command.arguments || response_files_expand(&command) == REASON_TOO_LARGE) {
        refuse(programs, REASON_TOO_LARGE);
        return;
    }
    for (char *const *at = command.arguments; *at; at++) {
        /* A driver passes the launcher's own flag on with a path. */
        if (!programs->profile_flag || !text_after(*at, programs->profile_flag))
            refuse(programs, command_argument_reason(&command, at));
    }
    if (tool->run.start)
        tool->run.start(image, command.arguments, &programs->notes);
    const char *const *plugin_flags = command.rules->plugin_flags;
    thread->names_plugin = plugin_flags && arguments_match_any(command.arguments, plugin_flags);
}

/* What a tool's name says is heeded even if it is not the tool, where that only adds checks. */
static void add_by_name(struct programs *programs, enum tool_id id, const char *image,
                        struct span arguments, struct thread *thread) {
    const struct tool *tool = tool_with_id(id);
    bool does_work = !tool->run.is_helper || (tool->command && !programs->has_any);
    programs->has_tool |= does_work && (thread->tool || !tool->has_common_name);
    if (tool->run.counts_by_name)
        add_tools(programs, id);
    add_arguments(programs, tool, image, arguments, thread);
}

static void add_tool(struct programs *programs, enum tool_id id, struct thread *thread,
                     struct buffer *variables) {
    add_tools(programs, id);
    for (const char *const *name = thread->tool->run.used_variables; name && *name; name++)
        buffer_append(variables, *name, strlen(*name) + 1);
    programs->unreported_count++;
    programs->unreported_host_count += thread->tool->run.host != NULL;
    programs->unreported_compiler_count += thread->tool->run.has_preprocessor;
    thread->is_for_lto |= thread->tool->run.runs_lto_jobs;
}

/* `test -N` goes by a file's atime. For bash's own test, see decode_queries.c. */
static bool may_test_access_time(const char *image, struct span arguments) {
    if (!text_matches_any(path_basename(image), WORDS("test", "[")))
        return false;
    for (const char *at = NULL; (at = strings_next(arguments, at));)
        if (strcmp(at, "-N") == 0)
            return true;
    return false;
}

static void add_other_program(struct programs *programs, const char *image, struct span arguments,
                              struct thread *thread) {
    thread->role = identity_of_other_program(image);
    thread->is_bash = thread->role == ROLE_SHELL && identity_is_bash(image);
    thread->is_starting_shell = thread->is_bash;
    if (may_test_access_time(image, arguments))
        refuse(programs, REASON_TIME);
    if (thread->is_for_lto && identity_is_gnu_make(image)) {
        programs->has_lto_make = true;
        thread->role = ROLE_UTILITY;
    }
    if (programs->has_lto_make && thread->is_for_lto && thread->role != ROLE_UNKNOWN)
        return;
    /* There is no telling which variables a script reads, or what it asks of its terminal. */
    programs->has_other_program = true;
    programs->conditions |=
        1U << CONDITION_ENVIRONMENT | 1U << CONDITION_TERMINAL | 1U << CONDITION_PROCESSOR;
}

/* Such a shell is a part of the tool that has started it. */
static bool is_tools_shell(const struct tool *starter, const char *image, struct span arguments,
                           struct buffer *variables) {
    return starter && starter->run.starts_shell && identity_of_other_program(image) == ROLE_SHELL &&
           shell_only_starts_tool(arguments, identity_is_bash(image), starter->run.used_variables,
                                  variables);
}

enum agent programs_add(struct programs *programs, const char *image, struct span arguments,
                        struct thread *thread, struct buffer *variables) {
    const struct tool *starter = thread->tool;
    enum tool_id id = identity_of_tool(image);
    enum tool_id named = id == TOOL_NONE ? tool_id_named(image) : id;
    thread->tool = tool_with_id(id);
    thread->role = ROLE_TOOL;
    thread->is_bash = thread->is_starting_shell = false;
    thread->names_plugin = false;
    if (named != TOOL_NONE)
        add_by_name(programs, named, image, arguments, thread);
    programs->has_any = true;
    if (thread->tool)
        add_tool(programs, id, thread, variables);
    else if (!identity_is_launcher(image) && !is_tools_shell(starter, image, arguments, variables))
        add_other_program(programs, image, arguments, thread);
    if (variables->failed)
        refuse(programs, REASON_TOO_LARGE);
    return thread->tool ? thread->tool->run.agent : AGENT_NONE;
}
