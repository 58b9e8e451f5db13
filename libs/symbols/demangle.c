#include "libs/symbols/demangle.h"

#include <setjmp.h>
#include <stdio.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include "libs/symbols/rust_legacy.h"

enum {
    /* libiberty works on the stack. Its own limit, 1 KiB, is below the length of real templates. */
    MAX_MANGLED_BYTES = 8192,
    /* Back references let a short name stand for an endless one. */
    MAX_DEMANGLED_BYTES = 65536,
};

struct output {
    struct buffer *buffer;
    size_t start;
    jmp_buf overflow;
};

static void take_piece(const char *text, size_t size, void *context) {
    struct output *out = context;
    buffer_append(out->buffer, text, size);
    if (out->buffer->failed || out->buffer->size - out->start > MAX_DEMANGLED_BYTES)
        longjmp(out->overflow, 1);
}

static bool try_demangle(const char *name, struct output *out) {
    if (setjmp(out->overflow))
        return false;
    if (name[1] == 'R' ? rust_demangle_callback(name, 0, take_piece, out)
                       : rust_legacy_demangle(name, out->buffer))
        return true;
    out->buffer->size = out->start;
    return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
                                      take_piece, out);
}

bool demangle(const char *name, struct buffer *out) {
    size_t start = out->size;
    size_t length = strcspn(name, "@");
    bool is_done = false;
    if (is_mangled(name) && length <= MAX_MANGLED_BYTES) {
        char bare[MAX_MANGLED_BYTES + 1];
        *(char *)mempcpy(bare, name, length) = '\0';
        /* ThinLTO's mark differs from build to build. */
        char *mark = strstr(bare, ".llvm.");
        if (mark)
            *mark = '\0';
        is_done = try_demangle(bare, &(struct output){out, .start = start});
    }
    if (!is_done)
        out->size = start;
    const char *rest = is_done ? name + length : name;
    buffer_append(out, rest, strlen(rest) + 1);
    out->size -= !out->failed;
    return is_done;
}
