// The lists of tokens and users that a server admits. test_rpc_security.py has the server.
#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/base/sha256.h"
#include "libs/rpc/tokens.h"
#include "libs/rpc/users.h"
}

namespace {

class Tokens : public testing::Test {
  protected:
    void TearDown() override {
        tokens_cleanup(&accepted);
    }
    int read(const std::string &text) {
        tokens_cleanup(&accepted);
        accepted = {};
        return tokens_read(&accepted, scratch.write("tokens", text).c_str(), &err);
    }
    scope scope_of(const char *token) {
        digest hash = sha256_of(span_of_text(token));
        return tokens_scope_of(&accepted, &hash);
    }
    bool error_has(const char *words) {
        return strstr(err.message, words);
    }

    Scratch scratch;
    tokens accepted = {};
    error err = {};
};

TEST_F(Tokens, OnlyTheWholeTokenHasItsScope) {
    ASSERT_EQ(read("read-only reader-secret\nread-write writer-secret\n"), 0);
    EXPECT_EQ(scope_of("reader-secret"), SCOPE_READ);
    EXPECT_EQ(scope_of("writer-secret"), SCOPE_WRITE);
    for (const char *wrong : {"", "wrong-secret", "writer-secre", "writer-secret2", "read-write"})
        EXPECT_EQ(scope_of(wrong), SCOPE_NONE) << wrong;
}

TEST_F(Tokens, ATokenThatIsListedTwiceHasTheWiderScope) {
    ASSERT_EQ(read("read-write a\nread-only a\nread-only b\nread-write b\n"), 0);
    EXPECT_EQ(scope_of("a"), SCOPE_WRITE);
    EXPECT_EQ(scope_of("b"), SCOPE_WRITE);
}

TEST_F(Tokens, ABadLineIsNamedButNotQuotedAndTheOthersHold) {
    for (std::string bad : {"secret read-write", "read-only", "read-only a secret",
                            "read-only secr\u00e9t", "admin secret"}) {
        EXPECT_EQ(read("read-only before\n" + bad + "\nread-write after\n"), -EINVAL) << bad;
        EXPECT_TRUE(error_has("line 2") && !error_has("secr")) << err.message;
        EXPECT_EQ(scope_of("before"), SCOPE_READ);
        EXPECT_EQ(scope_of("after"), SCOPE_WRITE);
    }
}

TEST_F(Tokens, AFileInUtf16IsRefused) {
    EXPECT_LT(read(std::string("\xff\xfer\0e\0", 6)), 0);
    EXPECT_TRUE(error_has("UTF-8")) << err.message;
}

TEST(Users, AreNamedByNameIdOrGroup) {
    for (const char *list : {"alice,root", "0", "@root", "alice, root"})
        EXPECT_TRUE(user_list_contains(list, 0)) << list;
    EXPECT_FALSE(user_list_contains("roo,root2,@absent,@nogroup,00,10", 0));
    EXPECT_FALSE(user_list_contains("nobod,@root,6553", 65534));
    EXPECT_FALSE(user_list_contains(nullptr, 0));
}

} // namespace
