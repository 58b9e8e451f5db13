#include "services/cache/tools/expanded_text.h"

#include <ctype.h>
#include <strings.h>

bool expanded_text_leaks_root(struct path_review *review, struct span text, const char *way) {
    FOR_EACH_RELOCATED(root, review->relocation->to) {
        if (span_contains(text, root->path) || root_is_escaped_in(root->path, text))
            return path_leak_found(review->cause, "its path could end up in the output, by way of ",
                                   way, root->uses & ROOT_MAPPED ? "" : REMAP_HINT);
    }
    return false;
}

/* Not a member in C or Rust: `a.include(`, `.macro = 1`. */
static bool is_directive(const char *start, const char *at, const char *end) {
    bool follows_escape = at - start >= 2 && at[-2] == '\\';
    if (at > start && !follows_escape && (isalnum((unsigned char)at[-1]) || strchr("_)]", at[-1])))
        return false;
    const char *name = at;
    while (++at < end && isalpha((unsigned char)*at))
        continue;
    const char *name_end = at;
    while (at < end && isspace((unsigned char)*at))
        at++;
    /* This one takes no operand, so another directive may follow. */
    if (name_end - name == strlen(".altmacro") &&
        strncasecmp(name, ".altmacro", strlen(".altmacro")) == 0)
        return true;
    return at < end && (at > name_end ? !strchr("=.;,)}", *at) : strchr("\"\\/", *at) != NULL);
}

static bool has_directive(struct span text, const char *const *names) {
    const char *end = (const char *)text.data + text.size;
    for (const char *at = text.data; at < end && (at = memchr(at, '.', (size_t)(end - at))); at++)
        for (size_t i = 0; names[i]; i++)
            if ((size_t)(end - at) > strlen(names[i]) &&
                strncasecmp(at, names[i], strlen(names[i])) == 0 &&
                is_directive(text.data, at, end))
                return true;
    return false;
}

bool assembly_has_macros(struct span text) {
    return has_directive(text,
                         (const char *[]){".incbin", ".include", ".macro", ".irp", ".irep", NULL});
}

bool assembly_macros_replace_words(struct span text) {
    return has_directive(text, (const char *[]){".altmacro", ".mri", NULL});
}

static bool has_any_directive(const void *unused, struct span text) {
    return assembly_has_macros(text) || assembly_macros_replace_words(text);
}

bool assembly_may_be_in(const struct path_review *review, const struct reviewed_file *file) {
    return !file->is_binary && path_review_has_absolute_source(review) &&
           file_has(file->fd, has_any_directive, NULL);
}

bool path_leak_in_assembly(const struct path_review *review) {
    return path_leak_found(
        review->cause, "its assembly has includes or macros, which could name a checkout", "", "");
}
