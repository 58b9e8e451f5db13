#pragma once

#include "libs/blobstore/aws_credentials.h"

int aws_chain_search(const struct aws_search *search, struct aws_credentials *ret,
                     struct error *err);
