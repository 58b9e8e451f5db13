/* A driver may crash on a module that is not valid, and take all clients with it. */
#pragma once

#include "libs/base/buffer.h"
#include "libs/base/error.h"

int validate_spirv(struct span module, struct error *err);
