/* Looks for credentials where AWS's own tools do, and in their order:
 *
 * 1. Keys in the variables.
 * 2. A role for a web identity, from a token file or from GitHub Actions.
 * 3. The profile in the shared files: a web identity, keys, or a credential_process.
 * 4. A container's endpoint.
 *
 * The first source that is set up decides, even if it fails: the next would be somebody else. AWS's
 * tools go on to ask the instance's metadata service, which nobody has named, and Kiln does not.
 * Private to this library. */
#pragma once

#include "libs/blobstore/aws_credentials.h"

/* Returns -EAGAIN if the source is away, and -ENOKEY if it refuses or the settings are wrong. So
 * do the sources' own functions. No message holds a secret. */
int aws_chain_search(const struct aws_search *search, struct aws_credentials *ret,
                     struct error *err);
