/* The cache's files under KILN_DIR.
 *
 *     run/launcher.sock            where launchers reach the daemon (protocol.h)
 *     run/launcher.stalled         a launcher found the daemon hung; a live one removes it
 *     run/flights                  empty; launchers lock its bytes (compile_lock.h)
 *     cache/stats                  the counters (counters.h)
 *     cache/misses, misses.old     the latest misses and their causes (miss_log.h)
 *     cache/uses, uses.old         the entries that this job has used (use_log.h)
 *     cache/digests/AB/KEY         the digest of the file with some stamp (toolchain_digests.h)
 *     cache/v1/commands/AB/KEY     a command's entries (entry_list.h)
 *     cache/v1/imported/AB/KEY     what archives have brought under a key (imported_list.h)
 *     cache/v1/artifacts/AB/SHA    an output's bytes. They are bare, so that they can be reflinked
 *                                  into place; the directory carries their format's version.
 *     cache/v1/spares/AB/SHA.N     a copy of those, for the next hit to take away (spares.h)
 *     cache/v1/siblings/AB/KEY     the same command in other checkouts (hint_list.h)
 *     cache/v1/history/AB/KEY      the latest commands for one source (hint_list.h)
 *     cache/v1/retired/AB/KEY      a shared key whose entry was found wrong (hint_list.h)
 *     cache/v1/staging/            files being written
 *
 * A command or an artifact that has gone cold may be NAME.zst instead: one zstd frame. */
#pragma once

#include <stdio.h>

#include "libs/base/digest.h"

#define CACHE_SERVICE_NAME "cache"
#define LAUNCHER_SOCKET "launcher.sock"
#define STALLED_MARKER "launcher.stalled"
#define COMPILE_LOCKS_FILE "flights"
#define CACHE_DIR "cache"
#define MISSES_FILE "cache/misses"
#define STATS_FILE "cache/stats"
#define USES_FILE "cache/uses"
#define COMMANDS_DIR "cache/v1/commands"
#define IMPORTED_DIR "cache/v1/imported"
#define ARTIFACTS_DIR "cache/v1/artifacts"
#define SPARES_DIR "cache/v1/spares"
#define SIBLINGS_DIR "cache/v1/siblings"
#define DIGESTS_DIR "cache/digests"
#define HISTORY_DIR "cache/v1/history"
#define RETIRED_DIR "cache/v1/retired"
#define COLD_SUFFIX ".zst"
#define STAGING_DIR "cache/v1/staging"

struct stored_path {
    char text[104];
};

/* Relative to KILN_DIR. */
static inline struct stored_path stored_path_of(const char *area, const struct digest *name) {
    struct stored_path path;
    struct digest_hex hex = digest_to_hex(name);
    snprintf(path.text, sizeof(path.text), "%s/%.2s/%s", area, hex.text, hex.text);
    return path;
}

enum {
    SPARE_PLACES = 4, /* for each artifact */
};

static inline struct stored_path spare_path_of(const struct digest *name, unsigned place) {
    struct stored_path path;
    struct digest_hex hex = digest_to_hex(name);
    snprintf(path.text, sizeof(path.text), SPARES_DIR "/%.2s/%s.%u", hex.text, hex.text, place);
    return path;
}
