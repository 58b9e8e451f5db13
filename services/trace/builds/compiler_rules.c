#include <inttypes.h>

#include "libs/base/clock.h"
#include "services/trace/builds/rules.h"

/* A hard link on a local disk takes some tens of microseconds. */
#define SLOW_LINK_NS (2 * NS_PER_MS)
#define MIN_REUSE_NS (50 * NS_PER_MS)
/* Nobody changes a linker to shorten less than this. */
#define MIN_LINK_NS NS_PER_SECOND
#define MIN_DEBUG_BYTES (8 << 20)

enum {
    FEW_UNITS = 16,
    /* The most that leaving out debug info has been seen to take off a rebuild. */
    MAX_DEBUG_PERCENT = 40,
    /* Of a compile's wall time, from which one part of it counts as heavy. */
    HEAVY_PERCENT = 35,
    MANY_INSTANCES = 2000,
    INSTANCES_PER_BODY = 8,
};

static uint64_t wall_of(const struct compile *compile) {
    return compile->wall_ns ?: compile->thread_ns;
}

static void say_how_many_more(struct rule_check *check, uint64_t count) {
    if (count > 1)
        buffer_printf(&check->evidence, " Other compiles like it: %" PRIu64 ".", count - 1);
}

/* --- Reuse of incremental artifacts. */

static bool has_failing_links(const struct rule_check *check, const struct compile *compile) {
    return compile->command &&
           (check->run->commands.items[compile->command - 1].flags & COMMAND_CANNOT_HARD_LINK);
}

static bool has_slow_links(const struct compile *compile) {
    return compile->reuse_thread_ns / compile->reused_unit_count >= SLOW_LINK_NS;
}

static uint64_t linking_ns_of(const struct compile *compile) {
    return compile->reuse_ns + compile->session_ns;
}

static bool is_slow_to_reuse(const struct rule_check *check, const struct compile *compile) {
    return compile->reused_unit_count > 0 &&
           (has_failing_links(check, compile) ||
            (compile->reuse_thread_ns >= MIN_REUSE_NS &&
             percent_of(compile->reuse_thread_ns + compile->session_ns, compile->thread_ns) >= 25 &&
             (compile->reused_unit_count > FEW_UNITS || has_slow_links(compile))));
}

static void explain_reuse(struct rule_check *check, const struct compile *compile) {
    double share = percent_of(compile->reuse_thread_ns, compile->thread_ns);
    uint64_t count = compile->reused_unit_count;
    buffer_printf(&check->evidence,
                  "%s was an incremental build that reused %" PRIu64 " codegen units. "
                  "codegen_copy_artifacts_from_incr_cache adds up to %s, %.0f%% of its profile, or "
                  "%s a unit",
                  TEXT(compile->name), count, TIME(compile->reuse_thread_ns), share,
                  TIME(compile->reuse_thread_ns / count));
    if (compile->wall_ns)
        buffer_printf(&check->evidence, "; in wall time it covers %s of %s.",
                      TIME(compile->reuse_ns), TIME(compile->wall_ns));
    else
        buffer_printf(&check->evidence, ". A table does not show its wall time, which may be far "
                                        "less; `kiln build --profile` does.");
    if (compile->session_ns >= MIN_REUSE_NS)
        buffer_printf(&check->evidence,
                      " Before that, incr_comp_prepare_session_directory took %s to link the same "
                      "files one by one.",
                      TIME(compile->session_ns));
    buffer_printf(
        &check->explanation,
        "The %.0f%% is waiting, summed over threads: rustc takes each unchanged unit out "
        "of its cache with a hard link, each on a thread of its own, and the profile adds "
        "those threads' times together. %s",
        share,
        has_failing_links(check, compile)
            ? "Here hard links from the incremental directory fail, so rustc copies every "
              "file."
        : has_slow_links(compile)
            ? "A hard link takes microseconds on a local disk, so this file system is slow "
              "at them, or refuses them and rustc copies."
            : "Each link is quick, but there are many.");
    if (count > FEW_UNITS)
        buffer_printf(&check->change, "Use fewer codegen units: `codegen-units = 16` under "
                                      "[profile.dev] in Cargo.toml. An edit then recompiles a "
                                      "larger unit. ");
    buffer_printf(&check->change, "Keep the target directory, and the incremental one in it, on "
                                  "one local disk that no virus scanner watches.");
}

static void incremental_reuse(struct rule_check *check) {
    const struct compile *worst = NULL;
    uint64_t count = 0;
    VECTOR_EACH (compile, &check->run->compiles) {
        if (!is_slow_to_reuse(check, compile))
            continue;
        count++;
        worst = !worst || linking_ns_of(compile) > linking_ns_of(worst) ? compile : worst;
        rule_check_cut_compile(check, compile, linking_ns_of(compile));
    }
    if (!worst)
        return;
    /* That it would save little is what a reader of the profile most needs to hear. */
    check->is_always_told = true;
    explain_reuse(check, worst);
    say_how_many_more(check, count);
}

/* --- Linking. */

struct links {
    uint64_t count;
    uint64_t total_ns;
    uint64_t longest_ns;
    uint64_t longest_name;
    const struct build_command *longest; /* may be NULL */
};

static void add_link(struct links *links, uint64_t ns, uint64_t name,
                     const struct build_command *command) {
    links->count++;
    links->total_ns += ns;
    if (ns > links->longest_ns)
        *links = (struct links){links->count, links->total_ns, ns, name, command};
}

static void advise_on_linker(struct rule_check *check, const struct build_command *command) {
    const char *linker = command ? TEXT(command->linker) : "";
    if (command && (command->flags & COMMAND_HAS_LTO)) {
        buffer_printf(&check->explanation, "With link-time optimization, the link generates all "
                                           "of the program's code again after every edit.");
        buffer_printf(&check->change, "Keep LTO for releases, and turn it off while you develop.");
        return;
    }
    buffer_printf(&check->explanation, "A link goes through the whole program again after any "
                                       "edit, and the build cannot end before it.");
    if (strcmp(linker, "mold") == 0 || strcmp(linker, "lld") == 0)
        buffer_printf(
            &check->change,
            "%s is a fast linker already, so give it less to do: split the debug info off "
            "(-gsplit-dwarf; for cargo, split-debuginfo = \"unpacked\"), use shared "
            "libraries while you develop, or link fewer programs.",
            linker);
    else
        buffer_printf(&check->change, "Link with mold or lld: -fuse-ld=mold in LDFLAGS; for cargo, "
                                      "-C link-arg=-fuse-ld=mold in RUSTFLAGS.");
}

static void link_time(struct rule_check *check) {
    const struct run *run = check->run;
    struct links links = {0};
    VECTOR_EACH (command, &run->commands) {
        if (command->action != ACTION_LINK || !command_ran(command) || command->exit_status != 0 ||
            rule_check_is_probe(check, command))
            continue;
        add_link(&links, command_local_ns(command), command->name, command);
        rule_check_cut_command(check, command, command_local_ns(command));
    }
    VECTOR_EACH (compile, &run->compiles) {
        const struct build_command *command =
            compile->command ? &run->commands.items[compile->command - 1] : NULL;
        /* A library's is only the writing of an archive. */
        if (compile->link_ns == 0 || (command && !command->linker))
            continue;
        add_link(&links, compile->link_ns, compile->name, command);
        rule_check_cut_compile(check, compile, compile->link_ns);
    }
    if (links.longest_ns < MIN_LINK_NS || percent_of(links.total_ns, check->wall_ns) < 20)
        return;
    const char *linker = links.longest ? TEXT(links.longest->linker) : "";
    buffer_printf(&check->evidence,
                  "Linking took %s, in a build of %s; links: %" PRIu64
                  ". The longest is %s: %s%s%s.",
                  TIME(links.total_ns), TIME(check->wall_ns), links.count, TEXT(links.longest_name),
                  TIME(links.longest_ns), *linker ? ", with " : "", linker);
    advise_on_linker(check, links.longest);
}

/* --- Debug info. */

static void debug_info(struct rule_check *check) {
    const struct build_command *largest = NULL;
    uint64_t bytes = 0, debug_bytes = 0;
    bool has_rust = false, has_c = false;
    VECTOR_EACH (command, &check->run->commands) {
        bool asks = command->flags & COMMAND_HAS_FULL_DEBUG_INFO;
        if (!command_ran(command) || !(asks || command->action == ACTION_LINK))
            continue;
        bytes += command->output_bytes;
        debug_bytes += command->debug_bytes;
        largest = !largest || command->debug_bytes > largest->debug_bytes ? command : largest;
        has_rust |= command->action == ACTION_CRATE;
        has_c |= command->action == ACTION_COMPILE;
        if (asks || command->debug_bytes > 0)
            rule_check_cut_command(check, command,
                                   command_local_ns(command) / 100 * MAX_DEBUG_PERCENT);
    }
    if (debug_bytes < MIN_DEBUG_BYTES || percent_of(debug_bytes, bytes) < 60 ||
        !(has_rust || has_c))
        return;
    buffer_printf(
        &check->evidence,
        "Of the %s of objects and programs that it wrote, %s (%.0f%%) are debug info. The "
        "most is from %s: %s.",
        SIZE(bytes), SIZE(debug_bytes), percent_of(debug_bytes, bytes), TEXT(largest->name),
        SIZE(largest->debug_bytes));
    buffer_printf(&check->explanation,
                  "Compilers describe every type and variable, and the linker copies it all. "
                  "Backtraces and profiles need only the line tables.");
    buffer_printf(&check->change, "Unless you step through this code in a debugger, %s%s%s.",
                  has_c ? "compile with -g1" : "", has_c && has_rust ? ", and " : "",
                  has_rust ? "set `debug = \"line-tables-only\"` under [profile.dev] in Cargo.toml"
                           : "");
}

/* --- Code that compilers write themselves. */

/* Cuts each compile by what `measure` gives for it. Returns the one with the most, or NULL. */
static const struct compile *find_heavy(struct rule_check *check,
                                        uint64_t (*measure)(const struct compile *compile),
                                        uint64_t *ret_count) {
    const struct compile *worst = NULL;
    *ret_count = 0;
    VECTOR_EACH (compile, &check->run->compiles) {
        if (percent_of(measure(compile), wall_of(compile)) < HEAVY_PERCENT)
            continue;
        ++*ret_count;
        worst = !worst || measure(compile) > measure(worst) ? compile : worst;
        rule_check_cut_compile(check, compile, measure(compile));
    }
    return worst;
}

static uint64_t measure_macros(const struct compile *compile) {
    return compile->macro_ns;
}

static void macro_expansion(struct rule_check *check) {
    uint64_t count;
    const struct compile *worst = find_heavy(check, measure_macros, &count);
    if (!worst)
        return;
    buffer_printf(&check->evidence, "%s spent %s of its %s expanding macros.", TEXT(worst->name),
                  TIME(worst->macro_ns), TIME(wall_of(worst)));
    say_how_many_more(check, count);
    buffer_printf(
        &check->explanation,
        "Macros are expanded on one core, and again at every compile, even an incremental "
        "one. A debug build runs procedural macros unoptimized.");
    buffer_printf(&check->change,
                  "Move the heavy uses to a crate that you seldom edit. For procedural macros, set "
                  "`opt-level = 3` under [profile.dev.build-override] in Cargo.toml.");
}

static uint64_t measure_instances(const struct compile *compile) {
    return compile->instance_count >= MANY_INSTANCES &&
                   compile->instance_count / INSTANCES_PER_BODY >= compile->body_count
               ? compile->back_end_ns
               : 0;
}

static void monomorphization(struct rule_check *check) {
    uint64_t count;
    const struct compile *worst = find_heavy(check, measure_instances, &count);
    if (!worst)
        return;
    buffer_printf(&check->evidence,
                  "%s made %" PRIu64 " instances of %" PRIu64
                  " functions. Finding them took %s, and "
                  "its back end %s of its %s.",
                  TEXT(worst->name), worst->instance_count, worst->body_count,
                  TIME(worst->instantiation_ns), TIME(worst->back_end_ns), TIME(worst->wall_ns));
    say_how_many_more(check, count);
    buffer_printf(
        &check->explanation,
        "A generic function is compiled again for each set of types that it is used with, "
        "along with all the generic code that it calls.");
    buffer_printf(
        &check->change,
        "Have large generic functions pass their work to one that is not generic, or take "
        "`&dyn Trait`. `cargo llvm-lines` names them.");
}

static uint64_t measure_templates(const struct compile *compile) {
    return compile->compiler == COMPILER_CLANG ? compile->instantiation_ns : 0;
}

static void template_instantiation(struct rule_check *check) {
    uint64_t count;
    const struct compile *worst = find_heavy(check, measure_templates, &count);
    if (!worst)
        return;
    buffer_printf(&check->evidence, "%s spent %s of its %s instantiating templates.",
                  TEXT(worst->name), TIME(worst->instantiation_ns), TIME(worst->wall_ns));
    say_how_many_more(check, count);
    const struct cost *top = NULL;
    VECTOR_EACH (cost, &check->run->costs)
        top = cost->kind == COST_TEMPLATE_SET && (!top || cost->amount > top->amount) ? cost : top;
    if (top && strlen(TEXT(top->name)) < 200)
        buffer_printf(&check->evidence, " The costliest over all is %s: %s.", TEXT(top->name),
                      TIME(top->amount));
    buffer_printf(&check->explanation,
                  "Each source file instantiates the templates that it uses for itself, once for "
                  "each set of arguments.");
    buffer_printf(&check->change,
                  "Declare common instances `extern template` and define them in one file, or put "
                  "the templates behind a plain function in one file.");
}

const struct rule compiler_rules[] = {
    {"incremental_reuse", incremental_reuse},
    {"link_time", link_time},
    {"debug_info", debug_info},
    {"macro_expansion", macro_expansion},
    {"monomorphization", monomorphization},
    {"template_instantiation", template_instantiation},
    {0},
};
