/* Asks the symbol service for the frames of addresses, and prints them in the addresses' order. */
#pragma once

#include "cli/json_pages.h"
#include "cli/trace/client.h"
#include "kiln/trace/v1/symbols.rpc.h"

/* `question` may have any number of addresses, up to UINT32_MAX. */
int frames_print(struct rpc_client *client, TRACE(SymbolizeRequest) question, struct error *err);
int frames_print_json(struct rpc_client *client, TRACE(SymbolizeRequest) question,
                      struct json_pages *pages, struct error *err);
