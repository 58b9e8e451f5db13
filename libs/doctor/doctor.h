/* Checks whether the cache can work here, and how well. */
#pragma once

#include "kiln/cache/v1/cache.rpc.h"
#include "libs/client/services.h"

enum {
    DOCTOR_MAX_FINDINGS = 16,
};

/* `report` is the result. It points into the rest, so do not copy one. */
struct diagnosis {
    Kiln__Cache__V1__DoctorReport report;
    Kiln__Cache__V1__Finding *list[DOCTOR_MAX_FINDINGS];
    Kiln__Cache__V1__Finding findings[DOCTOR_MAX_FINDINGS];
    char details[DOCTOR_MAX_FINDINGS][1200];
};

/* It cannot fail: whatever goes wrong is a finding. It runs kiln-cc, starts the cache's daemon if
 * need be, tries temporary files in KILN_DIR and in the working directory, and calls KILN_REMOTE.
 */
void doctor_diagnose(const struct services *services, struct diagnosis *ret);
