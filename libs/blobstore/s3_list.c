#include "libs/blobstore/s3_list.h"

#include <stdio.h>

#include "libs/base/text.h"
#include "libs/blobstore/aws_settings.h"

enum {
    PAGE_KEYS = 500,
    MAX_S3_KEY_BYTES = 1024,
};

struct listing {
    struct s3_client *client;
    const char *directory;
    char last[BLOB_MAX_KEY_BYTES + 1];
};

static void put_key(const struct listing *listing, const char *name, struct buffer *query) {
    aws_escape(s3_client_prefix(listing->client), false, query);
    aws_escape(listing->directory, false, query);
    aws_escape("/", false, query);
    aws_escape(name, false, query);
}

static int fetch_page(const struct listing *listing, struct s3_response *page, struct error *err) {
    AUTO(buffer) struct buffer query = {0};
    buffer_printf(&query, "delimiter=%%2F&list-type=2&max-keys=%d&prefix=", PAGE_KEYS);
    put_key(listing, "", &query);
    if (*listing->last) {
        buffer_printf(&query, "&start-after=");
        put_key(listing, listing->last, &query);
    }
    struct s3_request request = {"GET", .query = (const char *)query.data};
    return query.failed ? -ENOMEM : s3_client_send(listing->client, &request, page, err);
}

static uint64_t age_of(const struct s3_response *entry) {
    char text[64];
    struct tm written = {0};
    if (!s3_response_find(entry, "LastModified", text, sizeof(text)) ||
        !strptime(text, "%Y-%m-%dT%H:%M:%S", &written))
        return 0;
    time_t age = entry->server_time - timegm(&written);
    return age > 0 ? (uint64_t)age : 0;
}

int s3_list(struct s3_client *client, const char *directory, const char *after, blob_visitor *visit,
            void *context, struct error *err) {
    struct listing listing = {client, directory, ""};
    snprintf(listing.last, sizeof(listing.last), "%s", after);
    for (bool has_more = true; has_more;) {
        AUTO(s3_response) struct s3_response page = {0};
        int r = fetch_page(&listing, &page, err);
        has_more = false;
        struct s3_response entry = page;
        for (char *at = page.body.size ? (char *)page.body.data : "";
             r == 0 && (at = strstr(at, "<Contents>")); at++) {
            entry.body.data = (uint8_t *)at;
            char key[6 * MAX_S3_KEY_BYTES];
            if (!s3_response_find(&entry, "Key", key, sizeof(key)) ||
                strcmp(path_basename(key), listing.last) <= 0)
                continue;
            snprintf(listing.last, sizeof(listing.last), "%s", path_basename(key));
            has_more = true;
            r = visit(context, &(struct blob_listing){listing.last, age_of(&entry)}, err);
        }
        if (r < 0)
            return r;
        has_more &= span_contains(buffer_span(&page.body), "<IsTruncated>true");
    }
    return 0;
}
