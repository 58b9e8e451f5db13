#include <gtest/gtest.h>

#include <cmath>

extern "C" {
#include "kiln/testing/v1/echo.rpc.h"
#include "libs/rpc/json.h"
}

namespace {

std::string to_text(const ProtobufCMessage &message) {
    json_auto_t *json = rpc_message_to_json(&message);
    AUTO(memory) char *text = json_dumps(json, JSON_COMPACT);
    return text;
}

TEST(Json, ZerosAreIncluded) {
    Kiln__Testing__V1__AbsentResponse message = KILN__TESTING__V1__ABSENT_RESPONSE__INIT;
    EXPECT_EQ(to_text(message.base),
              R"({"small":0,"large":0,"huge":0,"real":0.0,"flag":false,)"
              R"("colour":"COLOUR_UNSPECIFIED","text":"","data":"","numbers":[],"echoes":[],)"
              R"("imported":null})");
}

TEST(Json, EveryTypeHasItsForm) {
    Kiln__Testing__V1__EchoResponse echo = KILN__TESTING__V1__ECHO_RESPONSE__INIT;
    Kiln__Testing__V1__EchoResponse *echoes[] = {&echo};
    uint32_t numbers[] = {1, UINT32_MAX};
    uint8_t data[] = {0, 255};
    char text[] = "é\xff";
    Kiln__Testing__V1__AbsentResponse message = KILN__TESTING__V1__ABSENT_RESPONSE__INIT;
    message.small = -1;
    message.large = INT64_MIN;
    message.huge = INT64_MAX;
    message.real = NAN;
    message.flag = true;
    message.colour = KILN__TESTING__V1__ABSENT_RESPONSE__COLOUR__COLOUR_RED;
    message.text = text;
    message.data = {2, data};
    message.n_numbers = 2;
    message.numbers = numbers;
    message.n_echoes = 1;
    message.echoes = echoes;
    message.choice_case = KILN__TESTING__V1__ABSENT_RESPONSE__CHOICE_RATIO;
    message.ratio = 0.5F;
    EXPECT_EQ(to_text(message.base),
              R"({"small":-1,"large":-9223372036854775808,"huge":9223372036854775807,)"
              R"("real":"NaN","flag":true,"colour":"COLOUR_RED","text":"é?","data":"AP8=",)"
              R"("numbers":[1,4294967295],"echoes":[{"text":""}],"imported":null,"ratio":0.5})");
}

} // namespace
