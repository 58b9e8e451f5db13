#include <gtest/gtest.h>

extern "C" {
#include "libs/base/flags.h"
}

namespace {

class Flags : public testing::Test {
  protected:
    int parse(std::vector<const char *> arguments) {
        flag inner[] = {{"format", FLAG_CHOICE, &format, "text|json", ""}, {}};
        flag flags[] = {
            {"test-name", FLAG_TEXT, &name, "NAME", ""},
            {"test-count", FLAG_NUMBER, &count, "N", ""},
            {nullptr, FLAG_TABLE, inner},
            {"test-switch", FLAG_SWITCH, &on, nullptr, ""},
            {},
        };
        arguments.push_back(nullptr);
        err = {};
        return flags_parse(flags, const_cast<char **>(arguments.data()), &err);
    }
    void TearDown() override {
        unsetenv("KILN_TEST_COUNT");
        unsetenv("KILN_TEST_SWITCH");
    }

    const char *name = "default";
    uint32_t count = 7;
    int format = 0;
    bool on = false;
    error err = {};
};

TEST_F(Flags, TakeValuesInEitherSpelling) {
    ASSERT_EQ(parse({"--test-switch", "--test-name=a=b", "--test-count", "9", "--format", "json"}),
              0);
    EXPECT_STREQ(name, "a=b");
    EXPECT_EQ(count, 9U);
    EXPECT_EQ(format, 1);
    EXPECT_TRUE(on);
}

TEST_F(Flags, TheCommandLineBeatsTheVariableWhichBeatsTheDefault) {
    setenv("KILN_TEST_COUNT", "", 1);
    ASSERT_EQ(parse({}), 0);
    EXPECT_EQ(count, 7U);
    setenv("KILN_TEST_COUNT", "8", 1);
    setenv("KILN_TEST_SWITCH", "1", 1);
    ASSERT_EQ(parse({"--test-switch=false"}), 0);
    EXPECT_EQ(count, 8U);
    EXPECT_FALSE(on);
}

TEST_F(Flags, SizesTakeUnits) {
    const std::pair<const char *, uint64_t> cases[] = {
        {"0", 0},
        {"4096", 4096},
        {"500M", 500 << 20},
        {"1.5g", 3ULL << 29},
        {"10 GiB", 10ULL << 30},
    };
    uint64_t bytes;
    for (auto [text, expected] : cases) {
        ASSERT_EQ(flags_parse_size(text, &bytes), 0) << text;
        EXPECT_EQ(bytes, expected);
    }
    for (const char *text : {"", "G", "-1", "1e9", "0x10", "1X", "1GG", "1.2.3", "99999999999T"})
        EXPECT_EQ(flags_parse_size(text, &bytes), -EINVAL) << text;
}

TEST_F(Flags, OperandsAreToldFromValues) {
    flag flags[] = {{"name", FLAG_TEXT, &name, "", ""}, {"on", FLAG_SWITCH, &on, nullptr, ""}, {}};
    const char *arguments[] = {"a", "--name", "b", "--on", "c", "--", "--on", nullptr};
    char **operands = flags_take_operands(flags, const_cast<char **>(arguments));
    using words = std::vector<std::string>;
    EXPECT_EQ(words(operands, operands + 3), (words{"a", "c", "--on"}));
    EXPECT_EQ(words(arguments, arguments + 3), (words{"--name", "b", "--on"}));
    EXPECT_TRUE(!operands[3] && !arguments[3]);
    free(operands);
}

TEST_F(Flags, ABareTableTakesListsTimesAndLettersButNoVariables) {
    flag_list words = {};
    uint64_t ns = 0;
    flag own[] = {{"test-count", FLAG_NUMBER, &count, "N", ""},
                  {"w", FLAG_LIST, &words, "WORD", ""},
                  {"time", FLAG_TIME, &ns, "TIME", ""},
                  {}};
    flag flags[] = {{nullptr, FLAG_BARE_TABLE, own}, {}};
    setenv("KILN_TEST_COUNT", "8", 1);
    const char *arguments[] = {"-w", "a", "--time=1.5ms", "-w", "b", nullptr};
    ASSERT_EQ(flags_parse(flags, const_cast<char **>(arguments), &err), 0);
    EXPECT_EQ(count, 7U);
    EXPECT_EQ(ns, 1500000U);
    EXPECT_EQ(std::vector<std::string>(words.items, words.items + words.count),
              (std::vector<std::string>{"a", "b"}));
    free(words.items);
    for (const char *wrong : {"--time=-1", "--time=1h", "--time=1e3", "--time=99999999999s"}) {
        const char *one[] = {wrong, nullptr};
        EXPECT_EQ(flags_parse(flags, const_cast<char **>(one), &err), -EINVAL) << wrong;
    }
}

TEST_F(Flags, ErrorsNameTheFlagAndTheValue) {
    const std::pair<const char *, const char *> cases[] = {
        {"--test", "unknown flag --test"},
        {"--test-count", "--test-count needs a value: N"},
        {"--test-count=-1", "--test-count: \"-1\" is not a whole number from 0 to 4294967295"},
        {"--format=js", "--format: \"js\" is not one of text|json"},
        {"stray", "unexpected argument \"stray\""},
    };
    for (auto [argument, message] : cases) {
        EXPECT_EQ(parse({argument}), -EINVAL);
        EXPECT_STREQ(err.message, message);
    }
    setenv("KILN_TEST_COUNT", "4294967296", 1);
    EXPECT_EQ(parse({}), -EINVAL);
    EXPECT_EQ(std::string(err.message).find("KILN_TEST_COUNT: "), 0U);
}

} // namespace
