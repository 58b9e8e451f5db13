/* What came of running the command in a way that shows what it does with its sources. */
#pragma once

#include "libs/base/buffer.h"

enum expansion_kind {
    EXPANSION_OF_MACROS, /* and no more: `-E`, or rustc's `-Zunpretty=expanded` */
    /* A C compile that goes through the assembler, and throws the object away. It has no text. */
    EXPANSION_TRIAL,
    EXPANSION_TRIAL_WITHOUT_PATHS, /* one that fails if it uses __FILE__ or its kin */
    EXPANSION_KIND_COUNT,
};

struct expansion {
    struct span observation; /* an input set, and then a result */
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
    /* NULL if that fails. The compiler runs once for each kind. */
    const struct expansion *(*expand)(struct expander *expander, enum expansion_kind kind);
};
