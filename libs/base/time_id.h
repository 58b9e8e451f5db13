/* Ids that sort by age, and that machines can make without a word to each other: the time to the
 * microsecond and 22 random bits, in hexadecimal. */
#pragma once

#include "libs/base/text.h"
#include "libs/base/vector.h"

enum {
    TIME_ID_LENGTH = 19,
};

struct time_id {
    char text[TIME_ID_LENGTH + 1];
};
typedef VECTOR(struct time_id) time_id_list;

struct time_id time_id_new(int64_t unix_ns);
int64_t time_id_unix_ns(const struct time_id *id);

static inline bool time_id_is_valid(const char *text) {
    return text_is_hex(text, TIME_ID_LENGTH, TIME_ID_LENGTH);
}

/* Leaves out a text that is no id. Returns 0 or -ENOMEM. */
int time_id_list_add(time_id_list *list, const char *text);
/* For qsort and bsearch: the newest first. */
int time_id_compare(const void *a, const void *b);
