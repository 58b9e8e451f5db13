/* What a summary and a build's report both print. */
#pragma once

#include "cli/trace/client.h"

void print_chain(const TRACE(IncludeChain) *chain, int indent, FILE *out);
void print_compile(const TRACE(Compile) *compile, FILE *out);
void print_advice(const TRACE(Advice) *advice, FILE *out);
