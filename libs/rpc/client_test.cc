// The C client against the C server. integration_tests/test_rpc.py has the other clients.
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

extern "C" {
#include "libs/rpc/testing/echo.h"
}

namespace {

using EchoRequest = Kiln__Testing__V1__EchoRequest;
using EchoResponse = Kiln__Testing__V1__EchoResponse;

class Client : public testing::Test {
  protected:
    void start(rpc_server_options server_options = {}, rpc_client_options client_options = {}) {
        ASSERT_EQ(rpc_server_new(&server_options, &server, nullptr), 0);
        ASSERT_EQ(rpc_server_add(server, echo_service(), &err), 0);
        int port = rpc_server_listen(server, "127.0.0.1:0", &err);
        ASSERT_EQ(rpc_server_start(server, &err), 0);
        std::string address = "127.0.0.1:" + std::to_string(port);
        ASSERT_EQ(rpc_client_new(address.c_str(), &client_options, &client, nullptr), 0);
    }
    void TearDown() override {
        rpc_stream_free(stream);
        rpc_client_free(client);
        rpc_server_free(server);
    }
    int echo(const char *text) {
        AUTO(rpc_message) EchoResponse *response = nullptr;
        request.text = const_cast<char *>(text);
        int r = kiln_testing_v1_echo_service_echo(client, &request, &response, &err);
        answer = response ? response->text : "";
        return r;
    }

    rpc_server *server = nullptr;
    rpc_client *client = nullptr;
    rpc_stream *stream = nullptr;
    error err = {};
    EchoRequest request = KILN__TESTING__V1__ECHO_REQUEST__INIT;
    std::string answer;
};

TEST_F(Client, MakesUnaryCalls) {
    start();
    ASSERT_EQ(echo("hello"), 0) << err.message;
    EXPECT_EQ(answer, "hello");
}

TEST_F(Client, GetsTheHandlersErrnoAndMessage) {
    start();
    for (int number : {ECANCELED, EINVAL, ETIMEDOUT, ENOENT, EEXIST, EACCES, ENOBUFS, EBADFD, EBUSY,
                       ERANGE, ENOSYS, EAGAIN, EBADMSG, ENOKEY, EIO}) {
        request.fail_with_errno = number;
        EXPECT_EQ(echo("the cause"), -number);
        EXPECT_STREQ(err.message, "the cause");
    }
}

TEST_F(Client, LosesNoCallWhileConnectionsAreRetired) {
    start({.max_connection_age_ms = 50});
    const char *full = getenv("KILN_TEST_FULL");
    const int call_count = full && *full ? 3000 : 600;
    std::atomic<int> failure_count = 0;
    std::vector<std::thread> threads(4);
    for (std::thread &thread : threads)
        thread = std::thread([&] {
            for (int i = 0; i < call_count; i++) {
                AUTO(rpc_message) EchoResponse *response = nullptr;
                error own = {};
                if (kiln_testing_v1_echo_service_echo(client, &request, &response, &own) < 0 &&
                    failure_count++ < 10)
                    ADD_FAILURE() << own.message;
            }
        });
    for (std::thread &thread : threads)
        thread.join();
    EXPECT_EQ(failure_count, 0);
}

TEST_F(Client, HasADeadline) {
    start({}, {.timeout_ms = 50});
    request.wait_ms = 1000000;
    EXPECT_EQ(echo(""), -ETIMEDOUT);
}

TEST_F(Client, RefusesAResponsePastItsLimit) {
    start({}, {.max_message_bytes = 10});
    EXPECT_EQ(echo("more than ten bytes"), -ENOBUFS);
}

TEST_F(Client, FindsADrainedServerUnavailable) {
    start();
    rpc_server_drain(server, 0);
    EXPECT_EQ(echo(""), -EAGAIN);
}

TEST_F(Client, ReadsAStream) {
    start();
    Kiln__Testing__V1__CountRequest count = KILN__TESTING__V1__COUNT_REQUEST__INIT;
    count.count = 100;
    ASSERT_EQ(kiln_testing_v1_echo_service_count_start(client, &stream, &err), 0);
    ASSERT_EQ(kiln_testing_v1_echo_service_count_write(stream, &count, &err), 0);
    EXPECT_EQ(kiln_testing_v1_echo_service_count_write(stream, &count, &err), -EINVAL);
    const Kiln__Testing__V1__CountResponse *response = nullptr;
    for (uint32_t i = 0; i < count.count; i++) {
        ASSERT_EQ(kiln_testing_v1_echo_service_count_read(stream, &response, &err), 1);
        EXPECT_EQ(response->number, i);
    }
    EXPECT_EQ(kiln_testing_v1_echo_service_count_read(stream, &response, &err), 0);
    EXPECT_EQ(kiln_testing_v1_echo_service_count_read(stream, &response, &err), 0);
}

TEST_F(Client, WritesAStream) {
    start();
    std::vector<uint8_t> payload(100000);
    Kiln__Testing__V1__SumRequest part = KILN__TESTING__V1__SUM_REQUEST__INIT;
    part.payload = {payload.size(), payload.data()};
    ASSERT_EQ(kiln_testing_v1_echo_service_sum_start(client, &stream, &err), 0);
    for (int i = 0; i < 100; i++)
        ASSERT_EQ(kiln_testing_v1_echo_service_sum_write(stream, &part, &err), 0);
    rpc_stream_close(stream);
    const Kiln__Testing__V1__SumResponse *response = nullptr;
    ASSERT_EQ(kiln_testing_v1_echo_service_sum_read(stream, &response, &err), 1);
    EXPECT_EQ(response->total_bytes, 10000000U);
}

TEST_F(Client, WritesAndReadsOnTwoThreads) {
    start();
    ASSERT_EQ(kiln_testing_v1_echo_service_chat_start(client, &stream, &err), 0);
    std::thread writer([this] {
        Kiln__Testing__V1__ChatRequest line = KILN__TESTING__V1__CHAT_REQUEST__INIT;
        for (int i = 0; i < 500; i++)
            kiln_testing_v1_echo_service_chat_write(stream, &line, nullptr);
        rpc_stream_close(stream);
    });
    const Kiln__Testing__V1__ChatResponse *response = nullptr;
    int count = 0;
    while (kiln_testing_v1_echo_service_chat_read(stream, &response, &err) > 0)
        count++;
    writer.join();
    EXPECT_EQ(count, 500);
}

TEST_F(Client, CancelsAStream) {
    start();
    ASSERT_EQ(kiln_testing_v1_echo_service_chat_start(client, &stream, &err), 0);
    std::thread canceller([this] { rpc_stream_cancel(stream); });
    const Kiln__Testing__V1__ChatResponse *response = nullptr;
    EXPECT_EQ(kiln_testing_v1_echo_service_chat_read(stream, &response, &err), -ECANCELED);
    canceller.join();
}

TEST_F(Client, ThatNeverSendsItsRequestIsCutOff) {
    start({.stall_timeout_ms = 20}, {.timeout_ms = RPC_NO_TIMEOUT});
    ASSERT_EQ(kiln_testing_v1_echo_service_count_start(client, &stream, &err), 0);
    const Kiln__Testing__V1__CountResponse *response = nullptr;
    EXPECT_EQ(kiln_testing_v1_echo_service_count_read(stream, &response, &err), -ETIMEDOUT);
}

} // namespace
