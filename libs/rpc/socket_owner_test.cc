// The kernel's answers that name no client. integration_tests/test_gateway_users.py has the rest.
#include <gtest/gtest.h>

extern "C" {
#include "libs/base/cleanup.h"
#include "libs/rpc/socket_owner.h"
}

namespace {

class SocketOwner : public testing::Test {
  protected:
    void SetUp() override {
        sockaddr_in address = {};
        address.sin_family = AF_INET;
        address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        auto *generic = reinterpret_cast<sockaddr *>(&address);
        socklen_t size = sizeof(address);
        ASSERT_EQ(bind(listener, generic, size), 0);
        ASSERT_EQ(listen(listener, 1), 0);
        ASSERT_EQ(getsockname(listener, generic, &size), 0);
        ASSERT_EQ(connect(connection, generic, size), 0);
        ASSERT_TRUE(endpoint_of_socket(listener, &server));
        ASSERT_TRUE(endpoint_of_socket(connection, &client));
    }
    void TearDown() override {
        fd_cleanup(&connection);
        fd_cleanup(&listener);
    }

    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    endpoint server = {}, client = {};
    uid_t user = 4242;
};

TEST_F(SocketOwner, IsUnknownOnceTheSocketIsClosed) {
    int r = socket_owner_find(&client, &server, &user);
    if (r == -EOVERFLOW)
        GTEST_SKIP() << "this machine lacks a user other than the nobody of a user namespace";
    ASSERT_EQ(r, 0);
    EXPECT_EQ(user, geteuid());
    fd_cleanup(&connection);
    EXPECT_EQ(socket_owner_find(&client, &server, &user), -ENOENT);
}

TEST_F(SocketOwner, IsNotThatOfAListenerOnTheClientsPort) {
    EXPECT_EQ(socket_owner_find(&server, &server, &user), -ENOENT);
}

} // namespace
