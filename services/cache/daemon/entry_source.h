/* A place in which to find entries: this checkout's own, other checkouts', imported archives, or a
 * shared store.
 *
 * The core keeps a list of them, nearest first. To look a command up:
 *
 * 1. The core asks each source in turn to find entries.
 * 2. A source offers each entry that may serve the command, as a candidate. It judges none itself.
 * 3. The core validates the candidate against the files here. One from elsewhere is first given
 *    this checkout's paths (checkouts/import.h). The first that passes ends the look-up.
 * 4. An entry that came from elsewhere is then published, as that of a new run is: each source in
 *    turn keeps what it needs of it.
 *
 * So a source can cost time, and cannot give a result that the validator has not seen. A source
 * must be safe for any thread. */
#pragma once

#include "libs/base/error.h"
#include "libs/base/sha256.h"
#include "services/cache/action/protocol.h"
#include "services/cache/daemon/store/counters.h"
#include "services/cache/daemon/store/entry.h"

/* The key of `command`, which is the query's own or a portable form of it.
 *
 * A configure script runs one command on hundreds of versions of conftest.c. So the content of a
 * small operand is part of the key, and each version has a list of entries to itself. The validator
 * still checks that file as it does any other. Standard input is no file, and only the key has it.
 */
static inline struct digest query_key(const struct query *query, struct span command) {
    struct sha256 hash;
    sha256_start(&hash);
    sha256_add(&hash, (struct span){&query->operand_digest, sizeof(query->operand_digest)});
    sha256_add(&hash, command);
    return sha256_finish(&hash);
}

enum entry_origin {
    ORIGIN_THIS_CHECKOUT,
    ORIGIN_OTHER_CHECKOUT,
    ORIGIN_OTHER_MACHINE, /* it may write only the outputs that the command line names */
};

struct candidate {
    struct entry *entry; /* it stays the source's, but its stamps may be brought up to date */
    enum entry_origin origin;
    /* For an entry whose artifacts are not in the local store: puts them there, or returns false.
     * It is called only once the inputs have matched. May be NULL. */
    bool (*fetch_artifacts)(void *context, const struct result *result);
    void *context;
};

struct lookup {
    const struct search *search;
    struct digest key; /* of the exact command: see query_key */
    /* Only the local source is asked, and the search has only its query. The launcher follows a
     * miss or a failed delivery with a full look-up, so no cause is wanted: those below
     * are NULL. */
    bool is_quick;
    struct cause *cause;     /* why this checkout's own entries are of no use */
    struct cause *rejection; /* why an entry from elsewhere is of no use; the first one stands */
    struct error *notice;    /* set it if the user should hear why a source is of no use */

    /* Returns true if it takes the candidate for the hit. The source then offers no more. */
    bool (*offer)(struct lookup *lookup, const struct candidate *candidate);
    const struct result *result; /* of the candidate that was taken; NULL if that is damaged */
    struct tally *tally;         /* counted if the look-up ends in a hit */
};

enum publication_kind {
    PUBLICATION_RUN,    /* the tool has just run here */
    PUBLICATION_IMPORT, /* the entry came from another checkout or machine */
    /* The same, and it has gained a proof that saves further machines an expansion. */
    PUBLICATION_PROVEN_IMPORT,
};

/* A new entry of this checkout. Its artifacts are in the local store. */
struct publication {
    enum publication_kind kind;
    const struct search *search;
    struct digest key;
    const struct result *result;
    struct entry *entry; /* the local source takes it, and leaves NULL for the others */
    struct digest identity;
    struct shared_name shared;
};

/* An entry of the local store that a command has hit, or has just made. */
struct entry_use {
    struct digest key;
    struct digest identity;
    struct shared_name shared;
};

struct entry_source {
    /* Returns 1 if a candidate was taken, or 0. A negative errno fails the whole look-up, so a
     * source that is merely out of reach returns 0. */
    int (*find)(struct entry_source *source, struct lookup *lookup);
    /* It does not wait for another machine. After a failure the later sources are not told. */
    int (*publish)(struct entry_source *source, struct publication *publication);
    /* Called for every hit and every stored run, so it must be quick. May be NULL. */
    void (*note_use)(struct entry_source *source, const struct query *query,
                     const struct entry_use *use);
};
