#include "services/cache/observer/step/network.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#include "services/cache/observer/step/changes.h"
#include "services/cache/observer/step/reads.h"
#include "services/cache/observer/tracee.h"

static struct expectation use_network(const struct syscall *call) {
    return step_refuse(call->step, REASON_SOCKET, NULL);
}

static struct expectation reach_out(const struct syscall *call, const char *path) {
    call->step->has_lasting_effects = true;
    return step_refuse(call->step, REASON_SOCKET, path);
}

struct expectation step_decode_serve(const struct syscall *call) {
    use_network(call);
    /* It makes a file, which must go if the step is taken back. */
    struct path_storage storage;
    struct named_path path;
    if (call->rule->number != SYS_bind || !read_socket_path(call, &storage, &path) || !*path.path)
        return NO_EXPECTATION;
    struct path_node *node = step_resolve(call->step, path, ACCESS_WRITE);
    return node ? step_create(call->step, node) : NO_EXPECTATION;
}

struct expectation step_decode_socket(const struct syscall *call) {
    int family = (int)argument(call, 1);
    int type = (int)argument(call, 2) & ~(SOCK_CLOEXEC | SOCK_NONBLOCK);
    bool is_plain = (family == AF_UNIX || family == AF_INET || family == AF_INET6) &&
                    (type == SOCK_STREAM || type == SOCK_DGRAM);
    return is_plain ? NO_EXPECTATION : use_network(call);
}

/* The C library tries nscd's socket. While that is absent, it is like any absent path. */
struct expectation step_decode_connect(const struct syscall *call) {
    struct path_storage storage;
    struct named_path path;
    if (!read_socket_path(call, &storage, &path) || !*path.path)
        return reach_out(call, NULL);
    struct path_node *node = step_resolve(call->step, path, ACCESS_WRITE);
    if (node && node->error == 0)
        return reach_out(call, node->path);
    if (node)
        step_learn(call->step, node, KNOWS_PRESENCE);
    return NO_EXPECTATION;
}

/* With an address, it needs no connection. */
struct expectation step_decode_send(const struct syscall *call) {
    step_use_descriptor(call->step, (int)argument(call, 1));
    if (call->rule->number == SYS_sendto)
        return argument(call, 5) ? reach_out(call, NULL) : NO_EXPECTATION;
    struct msghdr message;
    bool may_have_address = call->rule->number == SYS_sendmmsg ||
                            !tracee_read(call->pid, argument(call, 2), &message, sizeof(message)) ||
                            message.msg_name;
    return may_have_address ? reach_out(call, NULL) : NO_EXPECTATION;
}
