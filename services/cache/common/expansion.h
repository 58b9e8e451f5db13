/* What came of running only the compiler's macros: `-E`, or rustc's `-Zunpretty=expanded`. */
#pragma once

#include "libs/base/buffer.h"

struct expansion {
    struct span observation; /* starts with an input set */
    struct span text;
};

static inline void expansion_encode(const struct expansion *expansion, struct buffer *out) {
    buffer_put_sized(out, expansion->observation);
    buffer_put_sized(out, expansion->text);
}

static inline struct expansion expansion_decode(struct cursor *in) {
    struct expansion expansion;
    expansion.observation = cursor_sized(in);
    expansion.text = cursor_sized(in);
    return expansion;
}

/* Whoever can make one for the command at hand: its launcher. */
struct expander {
    /* NULL if that fails. The compiler runs at the first call only. */
    const struct expansion *(*expand)(struct expander *expander);
};
