/* The service that the tests of libs/rpc talk to. */
#pragma once

#include "kiln/testing/v1/echo.rpc.h"

struct rpc_service echo_service(void);
