#include "services/cache/action/path_search.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "libs/base/arena.h"
#include "libs/base/cleanup.h"
#include "libs/base/text.h"

struct search {
    const char *name;
    enum search_end end;
    size_t step_count;
    struct cursor steps;
};

struct step {
    const char *directory;
    bool is_there;
};

void path_search_put_head(const char *name, enum search_end end, size_t step_count,
                          struct buffer *out) {
    buffer_put_string(out, name);
    buffer_put_number(out, end);
    buffer_put_number(out, step_count);
}

void path_search_put_step(const char *directory, bool is_there, struct buffer *out) {
    buffer_put_string(out, directory);
    buffer_put_number(out, is_there);
}

static struct step read_step(struct cursor *in) {
    struct step step = {.directory = cursor_string(in)};
    step.is_there = cursor_number(in);
    return step;
}

/* Leaves `in` behind the steps. */
static struct search read_search(struct cursor *in) {
    struct search search = {.name = cursor_string(in)};
    search.end = (enum search_end)cursor_number_below(in, SEARCH_END_COUNT);
    search.step_count = cursor_number_below(in, in->rest.size + 1);
    search.steps = *in;
    for (size_t i = 0; i < search.step_count; i++)
        read_step(in);
    return search;
}

struct span path_search_next_directory(const char **rest) {
    struct span directory = {*rest, strcspn(*rest, ":")};
    const char *end = *rest + directory.size;
    if (directory.size > 1 && (*rest)[directory.size - 1] == '/')
        directory.size--;
    *rest = *end ? end + 1 : NULL;
    return directory;
}

bool path_search_finds(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0;
}

static bool has_name(struct span directory, const char *base, const char *name) {
    bool is_absolute = directory.size > 0 && *(const char *)directory.data == '/';
    char path[PATH_MAX];
    return path_format(path, "%s%s%.*s/%s", is_absolute ? "" : base, is_absolute ? "" : "/",
                       (int)directory.size, (const char *)directory.data, name) < 0 ||
           path_search_finds(path);
}

/* Rule 1. Also counts the steps that found something. */
static bool is_still_absent(struct search search, size_t *ret_found_count) {
    *ret_found_count = 0;
    for (size_t i = 0; i < search.step_count; i++) {
        struct step step = read_step(&search.steps);
        *ret_found_count += step.is_there;
        if (!step.is_there && has_name(span_of_text(step.directory), "", search.name))
            return false;
    }
    return true;
}

/* Whether the directory is one of the search's. If the name is there, gives the number of such
 * directories up to it; else 0. */
static bool find_step(struct search search, struct span directory, size_t *ret_rank) {
    size_t rank = 0;
    for (size_t i = 0; i < search.step_count; i++) {
        struct step step = read_step(&search.steps);
        rank += step.is_there;
        if (span_equal(span_of_text(step.directory), directory)) {
            *ret_rank = step.is_there ? rank : 0;
            return true;
        }
    }
    return false;
}

static bool search_holds(struct search search, const char *value, const char *base) {
    size_t found_count;
    if (!is_still_absent(search, &found_count))
        return false;
    if (search.end == SEARCH_NONE)
        return true;
    if (!value)
        return false;
    size_t met_count = 0;
    for (const char *rest = value; rest;) {
        struct span directory = path_search_next_directory(&rest);
        size_t rank = 0;
        if (!find_step(search, directory, &rank) && has_name(directory, base, search.name))
            return false;
        if (rank > met_count + 1)
            return false;
        met_count += rank == met_count + 1;
        if (search.end == SEARCH_FOUND && met_count == found_count)
            return true;
    }
    return met_count == found_count;
}

bool path_searches_hold(struct span searches, const char *value, const char *directory,
                        const char **ret_name) {
    for (struct cursor in = cursor_over(searches); !cursor_is_done(&in);) {
        struct search search = read_search(&in);
        *ret_name = search.name;
        if (in.failed || !search_holds(search, value, directory))
            return false;
    }
    return true;
}

void path_searches_list_names(struct span searches, struct buffer *out) {
    for (struct cursor in = cursor_over(searches); !cursor_is_done(&in) && !out->failed;) {
        const char *name = read_search(&in).name;
        out->failed |= in.failed;
        buffer_append(out, name, strlen(name) + 1);
    }
}

void path_searches_relocate(const struct relocation *relocation, struct span searches,
                            struct buffer *out) {
    AUTO(arena) struct arena arena = {0};
    struct relocation directories = {roots_keep_directories(relocation->from), relocation->to};
    for (struct cursor in = cursor_over(searches); !cursor_is_done(&in) && !out->failed;) {
        struct search search = read_search(&in);
        out->failed |= in.failed;
        path_search_put_head(search.name, search.end, search.step_count, out);
        for (size_t i = 0; i < search.step_count; i++) {
            struct step step = read_step(&search.steps);
            const char *directory = relocate_path(&directories, step.directory, &arena);
            out->failed |= !directory;
            path_search_put_step(directory ?: "", step.is_there, out);
        }
    }
}
