#include "libs/rpc/tokens.h"

#include <openssl/crypto.h>

#include "libs/base/cleanup.h"
#include "libs/base/sha256.h"
#include "libs/base/text_file.h"

enum {
    MAX_TOKENS = 10000,
    MAX_TOKEN_BYTES = 4096,
};

struct entry {
    struct digest digest;
    uint32_t scope;
};

bool token_is_well_formed(const char *token) {
    size_t length = 0;
    while (token[length] > ' ' && token[length] <= '~')
        length++;
    return length > 0 && length <= MAX_TOKEN_BYTES && !token[length];
}

static int add_line(struct tokens *tokens, char *line, struct error *err) {
    char *rest = NULL;
    const char *words[3];
    size_t count = 0;
    for (char *word = strtok_r(line, " \t", &rest); word && *word != '#' && count < 3;
         word = strtok_r(NULL, " \t", &rest))
        words[count++] = word;
    if (count == 0)
        return 0;
    bool writes = strcmp(words[0], "read-write") == 0;
    if (count != 2 || (!writes && strcmp(words[0], "read-only") != 0))
        return error_set(err, -EINVAL, "expected \"read-only TOKEN\" or \"read-write TOKEN\"");
    if (!token_is_well_formed(words[1]))
        return error_set(err, -EINVAL, "a token is at most %d printable ASCII characters",
                         MAX_TOKEN_BYTES);
    if (tokens->entries.size == MAX_TOKENS * sizeof(struct entry))
        return error_set(err, -EINVAL, "more than %d tokens", MAX_TOKENS);
    struct entry entry = {sha256_of(span_of_text(words[1])), writes ? SCOPE_WRITE : SCOPE_READ};
    buffer_append(&tokens->entries, &entry, sizeof(entry));
    return tokens->entries.failed ? -ENOMEM : 0;
}

int tokens_read(struct tokens *tokens, const char *path, struct error *err) {
    AUTO(memory) char *text = NULL;
    int r = text_file_read(path, &text, err);
    if (r < 0)
        return r;
    char *rest = text;
    for (unsigned number = 1; rest; number++) {
        int added = add_line(tokens, strsep(&rest, "\n"), r < 0 ? NULL : err);
        if (added < 0 && r == 0)
            r = error_wrap(err, added, "%s, line %u", path, number);
    }
    if (r == 0 && tokens->entries.size == 0)
        return error_set(err, -EINVAL, "%s holds no token", path);
    return r;
}

void tokens_cleanup(struct tokens *tokens) {
    buffer_cleanup(&tokens->entries);
}

enum scope tokens_scope_of(const struct tokens *tokens, const struct digest *token) {
    const struct entry *entries = (const void *)tokens->entries.data;
    uint32_t found = 0;
    for (size_t i = 0; i < tokens->entries.size / sizeof(*entries); i++)
        found |= entries[i].scope * (CRYPTO_memcmp(token, &entries[i].digest, sizeof(*token)) == 0);
    return found & SCOPE_WRITE ? SCOPE_WRITE : found;
}
