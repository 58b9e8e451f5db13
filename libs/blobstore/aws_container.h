/* Credentials from the endpoint that ECS, or EKS's Pod Identity, gives a container. Private to this
 * library. */
#pragma once

#include "libs/blobstore/aws_credentials.h"

/* Returns -ENOENT if the variables name no endpoint. As with AWS's own tools, plain HTTP is only
 * for loopback and for the addresses of those two services. It sends nothing. */
int aws_container_url(struct span environment, struct buffer *out, struct error *err);

int aws_container_ask(const struct aws_search *search, struct aws_credentials *ret,
                      struct error *err);
