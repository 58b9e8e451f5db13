/* Typed arrays that grow. Zero is an empty one; AUTO(vector) releases one. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#define VECTOR(type)     \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

#define VECTOR_ITEM(vector) __typeof__(*(vector)->items)

/* Whether there is room for `more` items, after making it if need be. */
#define vector_reserve(vector, more)                   \
    ((vector)->capacity - (vector)->count >= (more) || \
     vector_grow(vector, sizeof(VECTOR_ITEM(vector)), more))

/* These append a value, or a struct with the given members. They return 0 or -ENOMEM. */
#define vector_push(vector, ...)                                                    \
    (vector_reserve(vector, 1)                                                      \
         ? ((vector)->items[(vector)->count] = (__VA_ARGS__), (vector)->count++, 0) \
         : -ENOMEM)
#define vector_add(vector, ...) vector_push(vector, (VECTOR_ITEM(vector)){__VA_ARGS__})

/* Appends zeros until it has `wanted` items. Returns 0 or -ENOMEM. */
#define vector_extend(vector, wanted) \
    ((vector)->count >= (wanted) ? 0 : vector_pad(vector, sizeof(VECTOR_ITEM(vector)), wanted))

#define vector_last(vector) (&(vector)->items[(vector)->count - 1])

/* The order of equal items is not kept. */
#define vector_sort(vector, compare)                                                     \
    ((vector)->count > 1                                                                 \
         ? qsort((vector)->items, (vector)->count, sizeof(VECTOR_ITEM(vector)), compare) \
         : (void)0)

/* Declares `item`, which points to each in turn. The vector must not grow meanwhile. */
#define VECTOR_EACH(item, vector)                     \
    for (VECTOR_ITEM(vector) *item = (vector)->items; \
         item && item < (vector)->items + (vector)->count; item++)

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* The number of leading indexes below `count` for which `condition`, an expression of `index`,
 * holds. It must not hold for any later one. */
#define COUNT_LEADING(index, count, condition)              \
    ({                                                      \
        size_t leading = 0;                                 \
        for (size_t unsure = (count); unsure > 0;) {        \
            size_t index = leading + unsure / 2;            \
            bool holds = (condition);                       \
            leading = holds ? index + 1 : leading;          \
            unsure = holds ? (unsure - 1) / 2 : unsure / 2; \
        }                                                   \
        leading;                                            \
    })

void vector_cleanup(void *vector);

/* Behind the macros. */
bool vector_grow(void *vector, size_t item_size, size_t more);
int vector_pad(void *vector, size_t item_size, size_t wanted);
