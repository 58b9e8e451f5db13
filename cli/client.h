/* What commands share: the libraries of a client, operands, and answers as JSON. */
#pragma once

#include "cli/command.h"
#include "libs/client/export_file.h"
#include "libs/client/names.h"
#include "libs/client/pages.h"

/* Checks the number of operands. `what` completes "name ...". */
int expect_operands(const struct options *options, size_t min, size_t max, const char *what,
                    struct error *err);

/* On stdout. */
int print_json(const ProtobufCMessage *message);
/* Into a struct json_pages. */
page_reader read_json_page;

/* On stderr. */
void print_list_warnings(char *const *warnings, size_t count);
