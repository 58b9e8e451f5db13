/* Writes names that came from a recording or a server into text for people. */
#pragma once

#include <stdio.h>

/* Control characters are shown as '?', so that a name cannot steer a terminal. */
void print_name(const char *name, FILE *out);
/* The same, cut short. */
void print_short_name(const char *name, FILE *out);
