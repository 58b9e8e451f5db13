#include "libs/base/time_id.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "libs/base/clock.h"

struct time_id time_id_new(int64_t unix_ns) {
    uint32_t luck;
    if (getrandom(&luck, sizeof(luck), GRND_NONBLOCK) != sizeof(luck))
        luck = (uint32_t)getpid() << 10;
    uint32_t microsecond = (uint32_t)(unix_ns % NS_PER_MS / 1000);
    struct time_id id;
    snprintf(id.text, sizeof(id.text), "%011" PRIx64 "%08" PRIx32,
             (uint64_t)(unix_ns / NS_PER_MS) % (UINT64_C(1) << 44), microsecond << 22 | luck >> 10);
    return id;
}

int64_t time_id_unix_ns(const struct time_id *id) {
    char ms[12] = "";
    memcpy(ms, id->text, sizeof(ms) - 1);
    uint64_t microsecond = strtoull(id->text + sizeof(ms) - 1, NULL, 16) >> 22;
    return (int64_t)((strtoull(ms, NULL, 16) * NS_PER_MS + microsecond * 1000) & INT64_MAX);
}

int time_id_list_add(time_id_list *list, const char *text) {
    struct time_id id;
    if (!time_id_is_valid(text))
        return 0;
    memcpy(id.text, text, sizeof(id.text));
    return vector_push(list, id);
}

int time_id_compare(const void *a, const void *b) {
    return strcmp(b, a);
}
