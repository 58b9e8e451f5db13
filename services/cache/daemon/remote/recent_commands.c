#include "services/cache/daemon/remote/recent_commands.h"

#include "libs/base/sha256.h"
#include "libs/base/utf8.h"
#include "services/cache/daemon/explain/history.h"
#include "services/cache/daemon/store/file_format.h"

#define WORDS_OF(hex) ((const char *[]){"kiln-commands", "1", (hex).text, NULL})

static const struct file_format format = {"KILNCMDS", 1};

enum {
    MAX_ITEM_BYTES = 64 << 10,
    MAX_RECORD_BYTES = (MAX_RECENT_COMMANDS + 1) * MAX_ITEM_BYTES,
    /* With another source and more differences than this, it is another project's main.c. */
    MAX_DISTANCE_OF_OTHER_SOURCE = 2,
};

bool recent_commands_describe(const struct search *search, struct digest *ret_key,
                              struct buffer *ret_item) {
    const char *path = search->subject[0] == '/' ? search->subject : search->output;
    AUTO(buffer) struct buffer name = {0};
    history_mark_roots(&search->roots, path, &name);
    *ret_key = sha256_of(buffer_span(&name));
    buffer_append(ret_item, &search->query.operand_digest, sizeof(struct digest));
    history_share_command(search, ret_item);
    return *path && !name.failed && !ret_item->failed && ret_item->size <= MAX_ITEM_BYTES;
}

struct item {
    struct span whole;
    struct span operand;
    struct span command;
};

static struct item split_item(struct span whole) {
    struct cursor in = cursor_over(whole);
    struct span operand = cursor_take(&in, sizeof(struct digest));
    return (struct item){whole, operand, in.rest};
}

struct items {
    size_t count;
    struct item items[MAX_RECENT_COMMANDS];
};

static bool has_command(const struct items *items, struct span command) {
    for (size_t i = 0; i < items->count; i++)
        if (span_equal(items->items[i].command, command))
            return true;
    return false;
}

/* Stops at anything malformed. */
static void add_items(struct span list, struct items *items) {
    for (struct cursor in = cursor_over(list); items->count < MAX_RECENT_COMMANDS;) {
        struct span whole = cursor_sized(&in);
        if (in.failed || whole.size <= sizeof(struct digest) || whole.size > MAX_ITEM_BYTES)
            return;
        struct item item = split_item(whole);
        if (!has_command(items, item.command))
            items->items[items->count++] = item;
    }
}

void recent_commands_merge(struct span newer, struct span older, struct buffer *out) {
    struct items items = {0};
    add_items(newer, &items);
    add_items(older, &items);
    for (size_t i = 0; i < items.count; i++)
        buffer_put_sized(out, items.items[i].whole);
}

int recent_commands_get(struct reapi *reapi, const struct digest *key, struct buffer *out) {
    struct error err = {0};
    struct digest_hex hex = digest_to_hex(key);
    AUTO(rpc_message) RE(ActionResult) *result = NULL;
    int r = reapi_get_result(reapi, WORDS_OF(hex), &result, &err);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    AUTO(buffer) struct buffer record = {0};
    struct reapi_blob blob = {.sink = buffer_sink, .context = &record};
    if (result->n_output_files != 1 ||
        blob_id_parse(result->output_files[0]->digest, &blob.id, NULL) < 0 ||
        blob.id.size > MAX_RECORD_BYTES)
        return 0;
    r = reapi_download(reapi, &blob, 1, &err);
    if (r < 0)
        return r == -ENOENT || r == -EBADMSG ? 0 : r;
    uint8_t storage[64];
    struct buffer head = BUFFER_ON(storage);
    file_format_put_header(&format, key, &head);
    if (record.size > head.size && memcmp(record.data, head.data, head.size) == 0)
        buffer_append(out, record.data + head.size, record.size - head.size);
    return out->failed ? -ENOMEM : 0;
}

int recent_commands_add(struct reapi *reapi, const struct digest *key, struct span list) {
    AUTO(buffer) struct buffer old = {0};
    int r = recent_commands_get(reapi, key, &old);
    if (r < 0)
        return r;
    AUTO(buffer) struct buffer record = {0};
    file_format_put_header(&format, key, &record);
    size_t head_size = record.size;
    recent_commands_merge(list, buffer_span(&old), &record);
    if (record.failed)
        return -ENOMEM;
    if (span_equal((struct span){record.data + head_size, record.size - head_size},
                   buffer_span(&old)))
        return 0;
    struct error err = {0};
    struct reapi_blob blob = {blob_id_of(buffer_span(&record)), true, buffer_span(&record),
                              .fd = -1};
    r = reapi_upload(reapi, &blob, 1, &err);
    if (r < 0)
        return r;
    struct wire_digest digest;
    RE(OutputFile) file = RE_INIT(OutputFile, OUTPUT_FILE);
    file.path = "commands";
    file.digest = wire_digest_init(&digest, &blob.id);
    RE(OutputFile) *files[] = {&file};
    RE(ActionResult) result = RE_INIT(ActionResult, ACTION_RESULT);
    result.output_files = files;
    result.n_output_files = 1;
    struct digest_hex hex = digest_to_hex(key);
    return reapi_put_result(reapi, WORDS_OF(hex), &result, &err);
}

/* A terminal would obey them. Those from U+0080 to U+009F take two bytes. */
static void blank_controls(char *text) {
    for (unsigned char *at = (unsigned char *)text; *at; at++)
        if (*at < ' ' || *at == 0x7f || (*at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0))
            *at = '?';
    utf8_repair(text);
}

/* `command` is this machine's own. */
static struct cause suspect_masked_word(struct span command) {
    struct cause cause = {0};
    for (struct cursor in = cursor_over(command); !cursor_is_done(&in) && !in.failed;) {
        struct span word = cursor_sized(&in);
        if (span_contains(word, "=***")) {
            cause_set(&cause, CAUSE_OTHER_MACHINE, "a masked value may differ: %.*s",
                      (int)word.size, (const char *)word.data);
            break;
        }
    }
    return cause;
}

struct cause recent_commands_explain(struct span list, struct span item, const char *operand) {
    struct items items = {0};
    add_items(list, &items);
    struct item now = split_item(item);
    AUTO(buffer) struct buffer text = {0};
    size_t nearest = SIZE_MAX;
    for (const struct item *then = items.items; then < items.items + items.count; then++) {
        bool is_same_source = span_equal(then->operand, now.operand);
        /* Its entry is gone or on its way, or a secret differs. No other item is nearer. */
        if (is_same_source && span_equal(then->command, now.command))
            return suspect_masked_word(now.command);
        struct cause difference;
        size_t distance = history_compare_shared(now.command, then->command, &difference);
        if (distance == SIZE_MAX || (!is_same_source && distance > MAX_DISTANCE_OF_OTHER_SOURCE))
            continue;
        /* Of two that differ in as many ways, the one with this source tells more. */
        size_t rank = is_same_source ? 2 * distance : 4 * distance + 3;
        if (rank >= nearest)
            continue;
        nearest = rank;
        text.size = 0;
        if (is_same_source)
            cause_describe(&difference, &text);
        else
            buffer_printf(&text, "for another version of %s", operand);
    }
    struct cause cause = {0};
    if (text.size == 0 || text.failed)
        return cause;
    blank_controls((char *)text.data);
    cause_set(&cause, CAUSE_OTHER_MACHINE, "%s", (const char *)text.data);
    return cause;
}
