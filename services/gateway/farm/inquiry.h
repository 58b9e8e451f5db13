/* All that an overview asks of one replica. */
#pragma once

#include "services/gateway/farm/farm.h"

/* Set the first four. */
struct inquiry {
    struct farm *farm;
    struct replica *replica;
    int64_t deadline_ns;
    bool *has_listed_bucket; /* common to all: replicas over S3 have the same runs */

    GATEWAY(Instance) instance;
    GATEWAY(Stats) stats;
    struct error err;
    VECTOR(ProtobufCMessage *) answers;
    VECTOR(const Kiln__Trace__V1__Run *) builds; /* of the last 24 hours */
    bool lacks_builds;
};

/* Fills in the rest by the deadline. A failure becomes the instance's health. */
void inquiry_run(struct inquiry *inquiry);
void inquiry_cleanup(struct inquiry *inquiry);
