/* A bitstream is a run of blocks, each with its length. The control block starts by defining the
 * layout of the record METADATA, and then gives that record:
 *
 *   its code; the format's version (2 fields); clang's version (2); whether it is relocatable;
 *   then flags, of which one says that it has timestamps.
 *
 * Versions of clang differ in that flag's place. The others say that it is a C++ module, or was
 * made in spite of errors, so all of them are required to be clear. */
#include "services/cache/tools/formats/clang_ast.h"

enum {
    TOP_ID_BITS = 2,
    ENTER_BLOCK = 1,
    DEFINE_LAYOUT = 2,
    FIRST_LAYOUT = 4,
    ENCODING_FIXED = 1,
    ENCODING_BLOB = 5,

    CONTROL_BLOCK = 15,
    METADATA = 1,
    FIRST_FLAG = 5,
    MIN_FIELDS = 7,
    MAX_FIELDS = 16,
};

struct bits {
    struct cursor in;
    uint64_t word; /* what is left of the current 32 bits */
    unsigned count;
};

static uint64_t read_fixed(struct bits *bits, uint64_t width) {
    bits->in.failed |= width > 32;
    if (bits->in.failed)
        return 0;
    if (bits->count < width) {
        bits->word |= cursor_fixed(&bits->in, 4) << bits->count;
        bits->count += 32;
    }
    uint64_t number = bits->word & ((UINT64_C(1) << width) - 1);
    bits->word >>= width;
    bits->count -= (unsigned)width;
    return number;
}

/* A number of variable length. Fails if it has a second piece. */
static uint64_t read_small(struct bits *bits, unsigned width) {
    uint64_t number = read_fixed(bits, width);
    bits->in.failed |= number >> (width - 1);
    return number;
}

/* Returns how many bits an id has in that block. */
static uint64_t enter_control_block(struct bits *bits) {
    while (read_fixed(bits, TOP_ID_BITS) == ENTER_BLOCK) {
        uint64_t block = read_small(bits, 8);
        uint64_t id_bits = read_small(bits, 4);
        bits->word = bits->count = 0;
        uint64_t word_count = read_fixed(bits, 32);
        if (block == CONTROL_BLOCK)
            return id_bits;
        cursor_take(&bits->in, 4 * word_count);
    }
    bits->in.failed = true;
    return 0;
}

/* METADATA has fields of fixed widths between its code and a blob. Returns their number, or 0. */
static size_t read_layout(struct bits *bits, uint64_t *ret_widths) {
    uint64_t count = read_small(bits, 5) - 2;
    bool is_literal = read_fixed(bits, 1);
    if (count < MIN_FIELDS || count > MAX_FIELDS || !is_literal || read_small(bits, 8) != METADATA)
        return 0;
    for (size_t i = 0; i < count; i++) {
        if (read_fixed(bits, 1) || read_fixed(bits, 3) != ENCODING_FIXED)
            return 0;
        /* A width of 16 takes two pieces. */
        uint64_t piece = read_fixed(bits, 5);
        ret_widths[i] = piece < 16 ? piece : piece - 16 + 16 * read_small(bits, 5);
    }
    return !read_fixed(bits, 1) && read_fixed(bits, 3) == ENCODING_BLOB ? count : 0;
}

bool clang_ast_lacks_timestamps(struct span head) {
    struct bits bits = {.in = cursor_over(head)};
    if (!span_equal(cursor_take(&bits.in, 4), span_of_text("CPCH")))
        return false;
    uint64_t id_bits = enter_control_block(&bits);
    if (read_fixed(&bits, id_bits) != DEFINE_LAYOUT)
        return false;
    uint64_t widths[MAX_FIELDS];
    size_t count = read_layout(&bits, widths);
    if (count == 0 || read_fixed(&bits, id_bits) != FIRST_LAYOUT)
        return false;
    for (size_t i = 0; i < count; i++)
        if (read_fixed(&bits, widths[i]) != 0 && i >= FIRST_FLAG)
            return false;
    return !bits.in.failed;
}
