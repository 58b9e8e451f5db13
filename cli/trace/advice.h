/* What a summary and a build's report both print. */
#pragma once

#include "cli/trace/client.h"

/* As print_name, but one of over 120 bytes is cut short. */
void print_short_name(const char *name, FILE *out);

void print_chain(const TRACE(IncludeChain) *chain, int indent, FILE *out);
void print_compile(const TRACE(Compile) *compile, FILE *out);
void print_advice(const TRACE(Advice) *advice, FILE *out);
