/* kiln doctor */
#include "libs/doctor/doctor.h"

#include "cli/client.h"

static int doctor(const struct options *options, struct error *err) {
    struct diagnosis diagnosis;
    doctor_diagnose(&options->services, &diagnosis);
    const Kiln__Cache__V1__DoctorReport *report = &diagnosis.report;
    int r = options->json ? print_json(&report->base) : 0;
    if (r < 0)
        return r;
    for (size_t i = 0; !options->json && i < report->n_findings; i++)
        printf("%-8s %-12s %s\n", report->findings[i]->status, report->findings[i]->name,
               report->findings[i]->detail);
    return !report->healthy;
}

const struct command doctor_commands[] = {
    {"doctor",
     "Check versions, observation, links between KILN_DIR and here, and the shared store.", true,
     .run = doctor},
    {0},
};
