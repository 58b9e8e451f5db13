#pragma once

#include "services/cache/observer/inherited.h"
#include "services/cache/observer/journals.h"

/* What the decoder keeps about a whole process tree. */
struct decoder {
    struct recorder *recorder;
    const struct inherited *inherited;
    bool left_directory; /* some process has changed its working directory */
    bool used_umask;     /* some process may have changed its umask */
    mode_t umask;        /* the run's own */
    bool disturbed;      /* some process tried what cannot work while it is observed */
    bool is_confined;    /* some process has given up rights */
    struct injector injector;
    struct journals journals;
    struct threads threads;
};
