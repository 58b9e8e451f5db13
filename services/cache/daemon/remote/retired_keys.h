/* The keys under which an audit has found a wrong entry in a shared store.
 *
 * The entry has this checkout's paths by then, so it cannot be told which one of the manifest it
 * was, and all of them go. Other jobs' lists (used_list.h) have copies. So the store keeps the
 * latest such keys, and a prefetch passes over those.
 *
 * They are the one file of the result (result_files.h) of the action with the words "kiln-retired"
 * and "1". It is "KILNGONE", the byte 1, and the first 8 bytes of each key, the latest first. */
#pragma once

#include "libs/base/id_map.h"
#include "libs/reapi/client.h"

/* Empties the key's manifest, and adds the key to the store's. */
int retired_keys_add(struct reapi *reapi, const struct digest *key, struct error *err);
/* Sets each in `ret`, by its first 8 bytes. */
int retired_keys_get(struct reapi *reapi, struct id_map *ret, struct error *err);
