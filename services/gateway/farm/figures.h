/* What the numbers in the services' statistics are, and how those of replicas add up.
 *
 * The totals, like the JSON and the metrics, are made by walking the protos' descriptors. So a new
 * counter appears in all three with no change to the gateway. */
#pragma once

#include "services/gateway/farm/services.h"

enum figure_kind {
    FIGURE_COUNTER, /* only grows */
    FIGURE_GAUGE,
    FIGURE_PEAK,
};
enum figure_kind figure_kind_of(const ProtobufCFieldDescriptor *field);

/* Whether the field is one unsigned number, which it then gives. */
bool figure_read(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
                 uint64_t *ret);

/* Adds up messages of one type, as Overview.totals describes. The result points into them and the
 * arena. It is NULL for none, and when out of memory. */
ProtobufCMessage *figures_add_up(struct arena *arena, const ProtobufCMessage *const *parts,
                                 size_t count);
