#include "services/cache/observer/path_searches.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libs/base/text.h"
#include "services/cache/action/path_search.h"

struct search {
    const char *name;
    size_t step_count;
    bool *is_there; /* for each directory */
    bool has_ended; /* its latest step found a program */
};

void path_searches_init(struct path_searches *searches, const char *value) {
    *searches = (struct path_searches){0};
    const char **directories =
        value ? arena_new_array(&searches->arena, strlen(value) + 1, sizeof(*directories)) : NULL;
    size_t count = 0;
    for (const char *rest = value; directories && rest;) {
        struct span directory = path_search_next_directory(&rest);
        char *text = arena_strndup(&searches->arena, directory.data, directory.size);
        if (!text || *text != '/' || (text[1] && text_ends_with(text, "/")))
            return;
        size_t earlier = 0;
        while (earlier < count && strcmp(directories[earlier], text) != 0)
            earlier++;
        if (earlier == count)
            directories[count++] = text;
    }
    searches->directories = directories;
    searches->directory_count = count;
}

void path_searches_cleanup(struct path_searches *searches) {
    buffer_cleanup(&searches->searches);
    arena_cleanup(&searches->arena);
}

/* The number of directories if it lies in none. */
static size_t index_of(const struct path_searches *searches, const char *path) {
    size_t length = (size_t)(path_basename(path) - path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    size_t index = 0;
    while (index < searches->directory_count &&
           !span_equal(span_of_text(searches->directories[index]), (struct span){path, length}))
        index++;
    return index;
}

/* A search may pass over directories that do not exist. */
static size_t first_existing(const struct path_searches *searches, size_t index) {
    while (index < searches->directory_count && access(searches->directories[index], X_OK) < 0)
        index++;
    return index;
}

static struct search *find_search(const struct path_searches *searches, const char *name) {
    struct search *all = (struct search *)searches->searches.data;
    for (size_t i = 0; i < searches->searches.size / sizeof(*all); i++)
        if (strcmp(all[i].name, name) == 0)
            return &all[i];
    return NULL;
}

static struct search *add_search(struct path_searches *searches, const char *name) {
    struct search search = {
        .name = arena_strdup(&searches->arena, name),
        .is_there = arena_new_array(&searches->arena, searches->directory_count, sizeof(bool)),
    };
    if (search.name && search.is_there)
        buffer_append(&searches->searches, &search, sizeof(search));
    else
        searches->searches.failed = true;
    return find_search(searches, name);
}

bool path_searches_step(struct path_searches *searches, const char *path) {
    const char *name = path_basename(path);
    size_t index = index_of(searches, path);
    if (index == searches->directory_count || !name[strspn(name, ".")])
        return false;
    struct search *search = find_search(searches, name);
    size_t step_count = search ? search->step_count : 0;
    if (index > step_count && index > first_existing(searches, step_count))
        return false;
    search = search ?: add_search(searches, name);
    if (!search)
        return false;
    bool is_there = path_search_finds(path);
    if (index < step_count) {
        /* If it has come or gone meanwhile, the daemon finds that the entry does not hold. */
        return !is_there && !search->is_there[index];
    }
    struct stat status;
    search->step_count = index + 1;
    search->is_there[index] = is_there;
    search->has_ended =
        is_there && stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
    return !is_there;
}

bool path_searches_are_known(const struct path_searches *searches) {
    return searches->directories && !searches->searches.failed;
}

const char *path_searches_first(const struct path_searches *searches) {
    size_t index = first_existing(searches, 0);
    return index < searches->directory_count ? searches->directories[index] : NULL;
}

static bool has_found_any(const struct search *search) {
    return memchr(search->is_there, true, search->step_count);
}

void path_searches_encode(const struct path_searches *searches, struct buffer *out) {
    const struct search *all = (const struct search *)searches->searches.data;
    out->failed |= searches->searches.failed;
    for (size_t i = 0; i < searches->searches.size / sizeof(*all); i++) {
        /* A series that has found nothing, and yet stops before the end, was no search. */
        bool is_search = all[i].has_ended ||
                         first_existing(searches, all[i].step_count) == searches->directory_count;
        enum search_end end = all[i].has_ended ? SEARCH_FOUND : SEARCH_EXHAUSTED;
        path_search_put_head(all[i].name, is_search || has_found_any(&all[i]) ? end : SEARCH_NONE,
                             all[i].step_count, out);
        for (size_t step = 0; step < all[i].step_count; step++)
            path_search_put_step(searches->directories[step], all[i].is_there[step], out);
    }
}
