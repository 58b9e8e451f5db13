/* Messages as JSON, for people and scripts. */
#pragma once

#include <jansson.h>
#include <protobuf-c/protobuf-c.h>

/* The proto's own field names, with zeros and empty lists included. Integers are numbers (beyond
 * 2^63, the nearest real), enums are names, bytes are base64, an unset message is null, and of a
 * oneof only the set member appears. Returns NULL when out of memory.
 * tools/rules/generate_typescript.py describes this form to the web UI. */
json_t *rpc_message_to_json(const ProtobufCMessage *message);
