/* Plain words for gRPC's accounts of a failed connection. Private to this library. */
#pragma once

#include "libs/base/error.h"

/* Leaves a message alone that it does not know, such as a server's own. */
void trouble_reword(struct error *err);
