/* The flags of the gateway's HTTP server. */
#pragma once

#include "libs/base/flags.h"

struct http_options {
    const char *address; /* HOST:PORT */
    const char *public_url;
    struct flag_list hosts;
};
