/* Notices `#pragma GCC dependency`, however it is spliced or pasted together.
 *
 * The pragma compares two mtimes that the compiler may know already, so no system call shows it.
 * But a compiler finds each word in a hash table, and confirms the find with memcmp. The pragma's
 * words are in that table from the start, so they pass through here in their order. */
#undef _FORTIFY_SOURCE /* its headers would define these functions too */

#include <stdint.h>
#include <string.h>

#include "services/cache/observer/agent/call.h"
#include "services/cache/tools/pragma.h"

#define IS_WORD(word, size, literal) \
    ((size) == sizeof(literal) - 1 && compare(word, literal, size) == 0)

typedef uint64_t __attribute__((aligned(1), may_alias)) unaligned_word;

/* The C library's own could only be had from dlsym, which an old one keeps in another file. */
static inline int compare(const void *first, const void *second, size_t size) {
    const unsigned char *a = first;
    const unsigned char *b = second;
    size_t i = 0;
    while (i + sizeof(uint64_t) <= size &&
           *(const unaligned_word *)(a + i) == *(const unaligned_word *)(b + i))
        i += sizeof(uint64_t);
    for (; i < size; i++)
        if (a[i] != b[i])
            return a[i] - b[i];
    return 0;
}

/* A variable may be called `dependency`, so that word counts only in a pragma of the compiler's.
 * Such a pragma has surely ended at a reserved name, or at the commonest pragma's own word. */
static inline void note_word(const char *word, size_t size) {
    static volatile bool is_in_pragma;
    if (IS_WORD(word, size, PRAGMA_NAMESPACE) || IS_WORD(word, size, OTHER_PRAGMA_NAMESPACE))
        is_in_pragma = true;
    else if (!is_in_pragma || size == 0)
        return;
    else if (IS_WORD(word, size, "dependency"))
        call_observer(AGENT_TELLS_TIME, NULL, false);
    else if (*word == '_' || IS_WORD(word, size, "diagnostic"))
        is_in_pragma = false;
}

EXPORT_AS(memcmp, bcmp, int, (const void *first, const void *second, size_t size)) {
    int order = compare(first, second, size);
    if (order == 0)
        note_word(first, size);
    return order;
}

EXPORT int agent_memcmpeq(const void *first, const void *second, size_t size) __asm__("__memcmpeq")
    __attribute__((alias("memcmp")));
