/* Follows a step and its descendants from stop to stop. The options must have a `step`. */
#pragma once

#include "services/cache/observer/observer.h"

extern const struct observer_kind step_observer;
