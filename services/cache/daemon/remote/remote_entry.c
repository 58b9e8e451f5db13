#include "services/cache/daemon/remote/remote_entry.h"

#include <limits.h>

#include "libs/base/mask.h"
#include "libs/base/sha256.h"
#include "libs/base/text.h"
#include "services/cache/daemon/store/file_format.h"
#include "services/cache/daemon/validate/environment.h"
#include "services/cache/daemon/validate/finalize_entry.h"
#include "services/cache/tools/output_allowlist.h"

static const struct file_format format = {"KILNFARM", 2};

enum {
    /* The code that relocates a set recurses along its paths. */
    MAX_DEPTH = 100,
};

struct digest remote_key_of(const struct validator *validator, const struct search *search) {
    /* Without it, all versions of a source, and all projects with a main.c, would share
     * a manifest. */
    struct file_facts source = {.digest = search->query.operand_digest};
    char path[PATH_MAX];
    struct stamp stamp;
    if (digest_equal(&source.digest, &(struct digest){0}) && search->subject[0] == '/' &&
        realpath(search->subject, path) && validator->disk->look(path, &stamp) == 0 &&
        S_ISREG(stamp.mode))
        metadata_cache_get(validator->metadata, path, &stamp, &source);
    bool is_portable = search->portable_command.size > 0;
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, (struct span){&source.digest, sizeof(source.digest)});
    sha256_add(&hash, (struct span){&is_portable, sizeof(is_portable)});
    sha256_add(&hash, is_portable ? search->portable_command : search->query.command);
    return sha256_finish(&hash);
}

static bool depends_on_secret(const struct input_set *set, struct span environment) {
    for (const char *entry = NULL; (entry = strings_next(environment, entry));) {
        for (uint32_t i = 0; i < set->variable_count; i++) {
            if (!environment_entry_is_named(entry, set->variables[i].name))
                continue;
            AUTO(memory) char *masked = mask_copy(NULL, entry);
            if (!masked || strcmp(masked, entry) != 0)
                return true;
        }
    }
    return false;
}

/* An entry has checksums of the variables' values, which can be undone by guessing. One that
 * depends on the whole environment would match nowhere else anyway. */
static bool may_leave(const struct search *search, const struct input_set *set,
                      const struct result *result) {
    if ((set->relevant & 1U << CONDITION_ENVIRONMENT) ||
        depends_on_secret(set, search->query.environment))
        return false;
    for (size_t i = 0; i < result->output_count; i++)
        if (!output_allowlist_contains(search->output_allowlist, &result->outputs[i]))
            return false;
    return true;
}

struct shared_name remote_name_of_command(const struct validator *validator,
                                          const struct search *search) {
    struct shared_name name = {.key = remote_key_of(validator, search)};
    bool is_portable = search->portable_command.size > 0;
    memcpy(&name.command,
           checksum_of(is_portable ? search->portable_command : search->query.command).bytes,
           sizeof(name.command));
    return name;
}

struct shared_name remote_name_of(const struct validator *validator, const struct search *search,
                                  const struct input_set *set, const struct result *result) {
    return may_leave(search, set, result) ? remote_name_of_command(validator, search)
                                          : (struct shared_name){0};
}

#define WORDS_OF(hex) ((const char *[]){"kiln-cache", "2", (hex).text, NULL})

int remote_manifest_get(struct reapi *reapi, const struct digest *key, struct result_files *ret,
                        struct error *err) {
    struct digest_hex hex = digest_to_hex(key);
    return result_files_get(reapi, WORDS_OF(hex), MAX_ENTRIES, ret, err);
}

int remote_manifest_clear(struct reapi *reapi, const struct digest *key, struct error *err) {
    struct digest_hex hex = digest_to_hex(key);
    return result_files_put(reapi, WORDS_OF(hex), &(struct result_file){0}, 0, err);
}

int remote_manifest_add(struct reapi *reapi, const struct digest *key,
                        const struct digest *identity, struct span entry, struct error *err) {
    AUTO(result_files) struct result_files old = {0};
    int r = remote_manifest_get(reapi, key, &old, err);
    if (r < 0 && r != -ENOENT)
        return r;
    struct digest_hex name = digest_to_hex(identity);
    struct result_file files[MAX_ENTRIES] = {{name.text, blob_id_of(entry), entry}};
    size_t count = 1;
    VECTOR_EACH (file, &old.list) {
        if (count < MAX_ENTRIES && strcmp(file->name, name.text) != 0)
            files[count++] = *file;
    }
    struct digest_hex hex = digest_to_hex(key);
    return result_files_put(reapi, WORDS_OF(hex), files, count, err);
}

/* Two machines made from one image have the same inodes and times, whatever is in the files
 * by now. */
static void clear_local_stamp(struct input *input) {
    bool is_file = input->kind == INPUT_FILE || input->kind == INPUT_PROBED;
    input->stat_proves_unchanged = false;
    input->stamp = (struct stamp){
        .mode = input->stamp.mode,
        .size = is_file ? input->stamp.size : 0,
        .mtime_ns = input->flags & INPUT_MTIME_COUNTS ? input->stamp.mtime_ns : 0,
    };
}

int remote_entry_encode(const struct validator *validator, const struct digest *key,
                        struct entry *entry, struct buffer *out) {
    struct input_set *set = &entry->inputs;
    for (struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if ((input->flags & INPUT_LACKS_DIGEST) &&
            !toolchain_digests_get(validator->toolchain, input->path, &input->stamp,
                                   &input->digest))
            return -ESTALE;
        input->flags &= ~INPUT_LACKS_DIGEST;
        clear_local_stamp(input);
    }
    entry->identity = input_set_identity(set);
    file_format_put_header(&format, key, out);
    input_set_encode(set, out);
    buffer_put_sized(out, entry->result);
    return out->failed ? -ENOMEM : 0;
}

static bool is_plausible(const struct input *input) {
    size_t depth = 0;
    for (const char *at = input->path; (at = strchr(at, '/')); at++)
        depth++;
    const char *name = strrchr(input->path, '/') + 1;
    return depth <= MAX_DEPTH && strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
           !(input->flags & INPUT_LACKS_DIGEST);
}

struct entry *remote_entry_decode(const struct digest *key, struct span bytes) {
    uint8_t storage[64];
    struct buffer head = BUFFER_ON(storage);
    file_format_put_header(&format, key, &head);
    AUTO(entry) struct entry *entry = calloc(1, sizeof(*entry));
    if (!entry || bytes.size < head.size || memcmp(bytes.data, head.data, head.size) != 0)
        return NULL;
    struct cursor in =
        cursor_over((struct span){(const char *)bytes.data + head.size, bytes.size - head.size});
    struct input_set *set = &entry->inputs;
    input_set_decode(&in, &entry->arena, set);
    if (entry_set_result(entry, cursor_sized(&in)) < 0 || !cursor_is_done(&in) ||
        set->comparisons.size > 0)
        return NULL;
    for (struct input *input = set->inputs; input < set->inputs + set->count; input++) {
        if (!is_plausible(input))
            return NULL;
        clear_local_stamp(input);
    }
    return MOVE(entry);
}
