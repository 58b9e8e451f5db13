/* Credentials from a profile's credential_process. Private to this library. */
#pragma once

#include "libs/blobstore/aws_credentials.h"

/* Runs the command by /bin/sh, with the search's environment, for up to a minute. Its stderr may
 * hold secrets, and is dropped. */
int aws_process_run(const struct aws_search *search, const char *command,
                    struct aws_credentials *ret, struct error *err);
