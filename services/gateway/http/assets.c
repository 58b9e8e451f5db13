/* The web UI's files, which are in the program. */
#include <inttypes.h>

#include "libs/base/checksum.h"
#include "services/gateway/http/site.h"

extern const struct span ui_page, ui_script, ui_map_script, ui_style, ui_icon;

enum MHD_Result serve_asset(struct exchange *exchange) {
    static const struct {
        const char *path;
        const char *type;
        const struct span *bytes;
    } assets[] = {
        {"/", "text/html; charset=utf-8", &ui_page},
        {"/app.js", "text/javascript; charset=utf-8", &ui_script},
        {"/scene.js", "text/javascript; charset=utf-8", &ui_map_script},
        {"/app.css", "text/css; charset=utf-8", &ui_style},
        {"/icon.svg", "image/svg+xml", &ui_icon},
    };
    for (size_t i = 0; i < ARRAY_SIZE(assets); i++) {
        if (strcmp(exchange->path, assets[i].path) != 0)
            continue;
        struct span bytes = *assets[i].bytes;
        char tag[24];
        snprintf(tag, sizeof(tag), "\"%" PRIx64 "\"", checksum_short(bytes));
        bool is_known = strcmp(exchange_header(exchange, "If-None-Match") ?: "", tag) == 0;
        struct MHD_Response *response =
            MHD_create_response_from_buffer(bytes.size, (void *)bytes.data, MHD_RESPMEM_PERSISTENT);
        if (response) {
            MHD_add_response_header(response, "ETag", tag);
            MHD_add_response_header(response, "Cache-Control", "no-cache");
        }
        return reply_with(exchange, is_known ? MHD_HTTP_NOT_MODIFIED : MHD_HTTP_OK, assets[i].type,
                          response);
    }
    return reply_error(exchange, error_set(&exchange->err, -ENOENT, "there is no such page"));
}
