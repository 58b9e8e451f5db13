#include "services/cache/tools/rust/homes.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libs/base/file.h"
#include "libs/base/text.h"

const char *const rustc_registry_files[] = {".cargo-checksum.json", ".cargo-ok", NULL};

static bool has_file(const char *directory, const char *name) {
    char path[PATH_MAX];
    return path_format(path, "%s/%s", directory, name) == 0 && access(path, F_OK) == 0;
}

/* A proxy is a symbolic link to rustup, or a hard one. */
static bool is_proxy(const char *program) {
    char rustup[PATH_MAX];
    struct stat own;
    struct stat other;
    return path_format(rustup, "%.*srustup", (int)(path_basename(program) - program), program) ==
               0 &&
           stat(rustup, &other) == 0 && stat(program, &own) == 0 && file_is_same(&own, &other);
}

/* As rustup and cargo find it. `name` is its usual one in HOME. */
static bool locate(const char *variable, const char *name, char *ret) {
    const char *given = getenv(variable);
    if (given && *given)
        return path_format(ret, "%s", given) == 0;
    const char *home = getenv("HOME");
    return home && *home == '/' && !text_ends_with(home, "/") &&
           path_format(ret, "%s/%s", home, name) == 0;
}

/* What is installed with the system is at one place on every machine. */
static bool is_system_place(const char *path) {
    static const char *const places[] = {"/",          "/usr", "/usr/local", "/usr/share/*",
                                         "/usr/lib/*", NULL};
    return text_matches_any(path, places);
}

static void add(const char *path, const char *alias, struct homes *homes) {
    struct home *home = &homes->items[homes->count];
    if (homes->count == MAX_HOMES || !realpath(path, home->path) || is_system_place(home->path))
        return;
    home->alias = alias;
    homes->count++;
}

/* With the rust-src component, rustc names the standard library's sources by their place there. */
static void add_toolchain(const char *program, struct homes *homes) {
    char path[PATH_MAX];
    if (is_proxy(program)) {
        if (locate("RUSTUP_HOME", ".rustup", path))
            add(path, "/kiln-rustup", homes);
        return;
    }
    if (realpath(program, path) && path_go_up(path) && path_go_up(path) &&
        has_file(path, "lib/rustlib"))
        add(path, "/kiln-toolchain", homes);
}

static bool is_in_arguments(const struct command *command, const char *path) {
    for (char *const *at = command->arguments; *at; at++)
        if (root_find(path, span_of_text(*at)))
            return true;
    return false;
}

/* Most crates of a workspace have nothing to do with it, and so do not need it to exist. */
static void add_cargo_home(const struct command *command, const char *program,
                           const char *directory, struct homes *homes) {
    char path[PATH_MAX];
    if (!locate("CARGO_HOME", ".cargo", path))
        return;
    const char *rest = path_below(directory, path);
    homes->hold_source = rest && text_after(rest, "/git/checkouts/");
    if (rest || is_proxy(program) || is_in_arguments(command, path))
        add(path, "/kiln-cargo", homes);
}

/* As `cargo vendor` makes one. */
static void add_directory_of_crates(const char *directory, struct homes *homes) {
    char path[PATH_MAX];
    for (const char *const *name = rustc_registry_files; *name; name++) {
        if (has_file(directory, *name) && path_format(path, "%s/..", directory) == 0) {
            add(path, "/kiln-crates", homes);
            return;
        }
    }
}

void rustc_find_homes(const struct command *command, const char *program, const char *directory,
                      struct homes *ret) {
    add_toolchain(program, ret);
    add_cargo_home(command, program, directory, ret);
    const char *sysroot = command_last_value(command, "--sysroot", "");
    if (sysroot && *sysroot == '/')
        add(sysroot, "/kiln-sysroot", ret);
    add_directory_of_crates(directory, ret);
}

/* rustup gives rustc these very values. If it has them itself, it does not ask for HOME. */
void rustc_name_homes(const char *program) {
    char path[PATH_MAX];
    if (!is_proxy(program))
        return;
    if (locate("RUSTUP_HOME", ".rustup", path))
        setenv("RUSTUP_HOME", path, false);
    if (locate("CARGO_HOME", ".cargo", path))
        setenv("CARGO_HOME", path, false);
}
