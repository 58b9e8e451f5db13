#include "services/cache/daemon/validate/mounts.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/random.h>

#include "libs/base/lock.h"

static struct {
    pthread_mutex_t mutex;
    int fd; /* poll reports each change once */
    uint64_t epoch;
    int64_t noticed_ns;
} table = {PTHREAD_MUTEX_INITIALIZER, .fd = -1};

static void refresh(void) {
    if (table.fd >= 0 && poll(&(struct pollfd){.fd = table.fd, .events = POLLPRI}, 1, 0) == 0)
        return;
    if (table.fd < 0)
        table.fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    uint64_t chance = 0;
    if (getrandom(&chance, sizeof(chance), GRND_NONBLOCK) != sizeof(chance))
        chance = (uint64_t)clock_read_ns(CLOCK_REALTIME) << 1;
    table.epoch = chance | 1;
    table.noticed_ns = clock_read_ns(CLOCK_REALTIME_COARSE);
}

uint64_t mounts_epoch(void) {
    return mounts_epoch_since(INT64_MAX);
}

uint64_t mounts_epoch_since(int64_t time_ns) {
    HOLD(&table.mutex);
    refresh();
    return table.noticed_ns < time_ns ? table.epoch : 0;
}
