#include "libs/trace_import/labels.h"

#include "libs/base/mask.h"
#include "libs/base/utf8.h"

int parse_labels(const struct flag_list *texts, struct arena *arena, TRACE(Label) ***ret,
                 size_t *ret_count, struct error *err) {
    TRACE(Label) *labels = arena_new_array(arena, texts->count + 1, sizeof(*labels));
    TRACE(Label) **list = arena_new_array(arena, texts->count + 1, sizeof(void *));
    if (!labels || !list)
        return -ENOMEM;
    struct mask mask;
    mask_init(&mask, environ);
    for (size_t i = 0; i < texts->count; i++) {
        char *value = arena_strdup(arena, texts->items[i]);
        if (!value)
            return -ENOMEM;
        utf8_repair(value);
        list[i] = &labels[i];
        labels[i] = (TRACE(Label))TRACE_INIT(LABEL);
        labels[i].key = strsep(&value, "=");
        labels[i].value = value ?: "";
        mask_in_place(&mask, NULL, labels[i].key);
        mask_in_place(&mask, labels[i].key, labels[i].value);
        if (!*labels[i].key)
            return error_set(err, -EINVAL, "--label: \"%s\" is not KEY=VALUE", texts->items[i]);
    }
    *ret = list;
    *ret_count = texts->count;
    return 0;
}
