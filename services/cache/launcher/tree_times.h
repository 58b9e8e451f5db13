/* The last part of a tree's delivery: see tree_delivery.h. */
#pragma once

#include "services/cache/launcher/tree_places.h"

int tree_set_modes_and_times(struct placing *placing);
