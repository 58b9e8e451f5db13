/* The latest commands for one source, in a shared store. They explain misses, and never give a hit.
 *
 * An entry is found only by its whole command and source, so it cannot tell what differs. This
 * record is found by a name alone: the source's path with marks for the roots, or the output's if
 * there is no source. The action with the words "kiln-commands", "1" and the SHA-256 of that name
 * has the record as its one output file.
 *
 * The file is "KILNCMDS", the version 1, the key, and up to MAX_RECENT_COMMANDS sized items, the
 * latest first, in the encodings of buffer.h. An item is the digest of the command's operand, and
 * then the command as history_share_command gives it, so without secrets. A command has one item,
 * for the latest version of its source: the hundreds of versions of conftest.c push nothing out.
 *
 * Two writers may drop each other's items. What is read is untrusted: it is bounded, only compared
 * and shown, and shown without control characters. */
#pragma once

#include "libs/reapi/client.h"
#include "services/cache/action/protocol.h"

enum {
    MAX_RECENT_COMMANDS = 8,
};

/* Gives the record's key and the command's item. Returns false if it has no name, or is too long.
 */
bool recent_commands_describe(const struct search *search, struct digest *ret_key,
                              struct buffer *ret_item);

/* A list is sized items, as in the file. Appends the latest of `newer` and `older`. */
void recent_commands_merge(struct span newer, struct span older, struct buffer *out);

/* Appends the list. It is empty if there is no record, or a malformed one. */
int recent_commands_get(struct reapi *reapi, const struct digest *key, struct buffer *out);
/* Puts `list` before what the record has. It writes nothing if that changes nothing. */
int recent_commands_add(struct reapi *reapi, const struct digest *key, struct span list);

/* How `item` differs from the nearest in the list. `operand` names its operand. The cause is
 * CAUSE_FIRST_SEEN if none is near. */
struct cause recent_commands_explain(struct span list, struct span item, const char *operand);
