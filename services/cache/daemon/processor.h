#pragma once

#include "libs/base/checksum.h"

/* All that -march=native can find out about this machine. */
struct checksum processor_identity(void);
