#include "libs/rpc/program.h"
#include "libs/rpc/testing/echo.h"

static int start(void *context, const struct rpc_host *host, struct error *err) {
    return rpc_server_add(host->server, echo_service(), err);
}

int main(int argc, char **argv) {
    static const struct rpc_program program = {
        .name = "echo",
        .summary = "A service for the tests of libs/rpc.",
        .start = start,
    };
    return rpc_program_main(&program, argv);
}
