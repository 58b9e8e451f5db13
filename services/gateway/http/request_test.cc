// What the gateway makes of a request's query and headers. test_gateway_http.py has the server.
#include <gtest/gtest.h>

// The generated headers have a member of this name, which C++ reserves.
#define export export_
extern "C" {
#include "services/gateway/http/query.h"
#include "services/gateway/http/source.h"
}

namespace {

class Query : public testing::Test {
  protected:
    void TearDown() override {
        arena_cleanup(&memory);
    }
    // Gives the error's message, which is empty if the value is taken.
    std::string set(ProtobufCMessage &message, const char *name, const char *value) {
        error err = {};
        int r = query_set(&message, name, value, &memory, &err);
        EXPECT_EQ(r, *err.message ? -EINVAL : 0);
        return err.message;
    }

    arena memory = {};
    Kiln__Trace__V1__TopRequest top = KILN__TRACE__V1__TOP_REQUEST__INIT;
    Kiln__Trace__V1__ReadRunRequest read = KILN__TRACE__V1__READ_RUN_REQUEST__INIT;
    Kiln__Heap__V1__TopRequest heap_top = KILN__HEAP__V1__TOP_REQUEST__INIT;
};

TEST_F(Query, ANumberMustBeWholeAndFitItsField) {
    EXPECT_EQ(set(top.base, "limit", "4294967295"), "");
    EXPECT_EQ(top.limit, UINT32_MAX);
    for (std::string bad : {"-1", "4294967296", "", " 1", "+1", "1x", "18446744073709551616"})
        EXPECT_EQ(set(top.base, "limit", bad.c_str()), '"' + bad + "\" is no value for limit");
}

TEST_F(Query, AnEnumMayLackItsPrefixAndBeInEitherCase) {
    for (const char *spelling : {"calls", "CALLS", "TOP_ORDER_CALLS", "top_order_calls"}) {
        top.order = {};
        EXPECT_EQ(set(top.base, "order", spelling), "");
        EXPECT_EQ(top.order, KILN__TRACE__V1__TOP_ORDER__TOP_ORDER_CALLS);
    }
    EXPECT_EQ(set(top.base, "order", "size"), "\"size\" is no value for order");
}

TEST_F(Query, AFlagWithNoValueIsTrue) {
    const std::pair<const char *, bool> cases[] = {
        {"", true}, {"0", false}, {"True", true}, {"false", false}, {"1", true}};
    for (auto [text, value] : cases) {
        EXPECT_EQ(set(read.base, "only_events", text), "");
        EXPECT_EQ(read.only_events, value) << text;
    }
    EXPECT_EQ(set(read.base, "only_events", "yes"), "\"yes\" is no value for only_events");
}

TEST_F(Query, AnUnknownFieldIsNamed) {
    EXPECT_EQ(set(top.base, "run", "1"), "TopRequest has no field \"run\"");
    EXPECT_EQ(set(top.base, "limit.x", "1"), "TopRequest has no field \"limit.x\"");
}

TEST_F(Query, DotsLeadIntoAMessageWhichTakesNoValueItself) {
    EXPECT_EQ(set(heap_top.base, "view.pid", "7"), "");
    EXPECT_EQ(set(heap_top.base, "view.measure", "peak"), "");
    EXPECT_EQ(heap_top.view->pid, 7U);
    EXPECT_EQ(heap_top.view->measure, KILN__HEAP__V1__MEASURE__MEASURE_PEAK);
    EXPECT_EQ(set(heap_top.base, "view", "1"), "\"1\" is no value for view");
}

TEST_F(Query, AListGrowsUpToItsLimit) {
    for (int i = 0; i < 4096; i++)
        ASSERT_EQ(set(read.base, "thread_ids", std::to_string(i).c_str()), "");
    EXPECT_EQ(set(read.base, "thread_ids", "1"), "thread_ids is given more than 4096 times");
    ASSERT_EQ(read.n_thread_ids, 4096U);
    EXPECT_EQ(read.thread_ids[4095], 4095U);
}

TEST_F(Query, ALabelIsSplitAtItsFirstEqualsSign) {
    Kiln__Trace__V1__ListRunsRequest list = KILN__TRACE__V1__LIST_RUNS_REQUEST__INIT;
    ASSERT_EQ(set(list.base, "labels", "flags=-DA=1"), "");
    EXPECT_STREQ(list.labels[0]->key, "flags");
    EXPECT_STREQ(list.labels[0]->value, "-DA=1");
}

// For a gateway with --http-host kiln.test --http-url https://front.test/kiln.
int check(const request_source &source) {
    const char *hosts[] = {"kiln.test"};
    http_options options = {.public_url = "https://front.test/kiln"};
    options.hosts.items = hosts;
    options.hosts.count = 1;
    return source_check(&source, &options, "http://own.test:8990", nullptr);
}

TEST(Source, TheHostIsAnAddressOrOneOfTheGatewaysNames) {
    for (const char *host :
         {"127.0.0.1:1", "localhost:1", "[::1]:1", "KILN.test", "front.test", "own.test"})
        EXPECT_EQ(check({"/metrics", host}), 0) << host;
    for (const char *host : {"other.test", "kiln.test.other.test", "kiln", ""})
        EXPECT_EQ(check({"/metrics", host}), -EACCES) << host;
    EXPECT_EQ(check({"/metrics"}), -EACCES);
}

TEST(Source, TheOriginIsTheHostOrThePublicUrl) {
    for (const char *origin : {"http://127.0.0.1:8990", "https://front.test"})
        EXPECT_EQ(check({"/metrics", "127.0.0.1:8990", origin}), 0) << origin;
    for (const char *origin : {"https://front.te", "http://127.0.0.1:1", "null", ""})
        EXPECT_EQ(check({"/metrics", "127.0.0.1:8990", origin}), -EACCES) << origin;
}

TEST(Source, AnotherSiteMayLinkOnlyToThePage) {
    for (const char *site : {"same-origin", "none"})
        EXPECT_EQ(check({"/metrics", "localhost", nullptr, site}), 0) << site;
    for (const char *site : {"same-site", "cross-site"}) {
        EXPECT_EQ(check({"/metrics", "localhost", nullptr, site}), -EACCES) << site;
        EXPECT_EQ(check({"/", "localhost", nullptr, site}), 0) << site;
    }
}

} // namespace
