#include "services/cache/launcher/build_notice.h"

#include <stdio.h>
#include <stdlib.h>

#include "libs/base/cleanup.h"
#include "services/cache/launcher/daemon.h"

int build_notice_send(char **arguments) {
    if (!arguments[0] || !arguments[1] || !arguments[2] || !arguments[3])
        return 2;
    bool begins = strcmp(arguments[0], "begin") == 0;
    AUTO(buffer) struct buffer environment = {0};
    for (char **entry = environ; *entry; entry++)
        buffer_append(&environment, *entry, strlen(*entry) + 1);
    struct build_notice notice = {arguments[1], arguments[2], arguments[3],
                                  buffer_span(&environment)};
    AUTO(buffer) struct buffer body = {.failed = environment.failed};
    build_notice_encode(&notice, &body);
    struct daemon daemon;
    struct error err = {0};
    int r = daemon_init(&daemon, NULL, &err);
    if (r >= 0)
        r = daemon_tell(&daemon, begins ? FRAME_BUILD_BEGINS : FRAME_BUILD_ENDS, &body, &err);
    if (r < 0)
        fputs(error_text(&err, r), stdout);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
