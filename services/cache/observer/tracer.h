/* Follows a tool and its descendants from stop to stop, and passes their calls to the decoder. */
#pragma once

#include "services/cache/observer/observer.h"

extern const struct observer_kind tool_observer;
