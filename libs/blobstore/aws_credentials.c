#include "libs/blobstore/aws_credentials.h"

int aws_credentials_set(struct aws_credentials *credentials, const char *key_id, const char *secret,
                        const char *session_token) {
    bool has_token = session_token && *session_token;
    credentials->key_id = arena_strdup(&credentials->arena, key_id);
    credentials->secret = arena_strdup(&credentials->arena, secret);
    credentials->session_token =
        has_token ? arena_strdup(&credentials->arena, session_token) : NULL;
    if (!credentials->key_id || !credentials->secret || (has_token && !credentials->session_token))
        return -ENOMEM;
    return 0;
}

void aws_credentials_cleanup(struct aws_credentials *credentials) {
    arena_cleanup(&credentials->arena);
}
