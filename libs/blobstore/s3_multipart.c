#include "libs/blobstore/s3_multipart.h"

#include "libs/blobstore/aws_settings.h"

enum {
    MAX_ID_BYTES = 1024,
};

int s3_multipart_begin(struct s3_multipart *upload, struct s3_client *client, const char *key,
                       struct error *err) {
    *upload = (struct s3_multipart){client, .key = key};
    buffer_printf(&upload->list, "<CompleteMultipartUpload>");
    AUTO(s3_response) struct s3_response response = {0};
    int r = s3_client_send(client, &(struct s3_request){"POST", key, .query = "uploads="},
                           &response, err);
    char id[MAX_ID_BYTES];
    if (r < 0 || !s3_response_find(&response, "UploadId", id, sizeof(id)))
        return r < 0 ? r : error_set(err, -EIO, "S3 began an upload without giving its id");
    aws_escape(id, false, &upload->id);
    return upload->id.failed ? -ENOMEM : 0;
}

/* `part_number` is 0 for the upload as a whole. */
static int send_within(const struct s3_multipart *upload, size_t part_number,
                       struct s3_request request, struct s3_response *response, struct error *err) {
    AUTO(buffer) struct buffer query = {0};
    if (part_number)
        buffer_printf(&query, "partNumber=%zu&", part_number);
    buffer_printf(&query, "uploadId=%s", upload->id.data);
    request.key = upload->key;
    request.query = (const char *)query.data;
    return query.failed ? -ENOMEM : s3_client_send(upload->client, &request, response, err);
}

int s3_multipart_send(struct s3_multipart *upload, struct s3_request part, struct error *err) {
    AUTO(s3_response) struct s3_response response = {0};
    int r = send_within(upload, ++upload->part_count, part, &response, err);
    buffer_printf(&upload->list, "<Part><PartNumber>%zu</PartNumber><ETag>%s</ETag></Part>",
                  upload->part_count, response.etag);
    return r;
}

int s3_multipart_complete(struct s3_multipart *upload, struct error *err) {
    buffer_printf(&upload->list, "</CompleteMultipartUpload>");
    AUTO(s3_response) struct s3_response response = {0};
    struct s3_request request = {"POST", .text = buffer_span(&upload->list)};
    int r = upload->list.failed ? -ENOMEM : send_within(upload, 0, request, &response, err);
    if (r == 0)
        buffer_cleanup(&upload->id);
    return r;
}

void s3_multipart_cleanup(struct s3_multipart *upload) {
    AUTO(s3_response) struct s3_response response = {0};
    if (upload->id.size > 0)
        send_within(upload, 0, (struct s3_request){.method = "DELETE"}, &response, NULL);
    buffer_cleanup(&upload->id);
    buffer_cleanup(&upload->list);
}
