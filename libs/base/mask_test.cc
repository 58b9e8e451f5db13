#include <gtest/gtest.h>

#include <random>

extern "C" {
#include "libs/base/mask.h"
}

namespace {

using Words = std::vector<std::string>;

std::vector<char *> pointers(Words &words) {
    std::vector<char *> all;
    for (auto &word : words)
        all.push_back(word.data());
    all.push_back(nullptr);
    return all;
}

std::string masked(const std::string &text) {
    char line[4096];
    mask_text(nullptr, text.c_str(), line, sizeof(line));
    return line;
}

std::string joined(Words words, Words environment = {}) {
    auto variables = pointers(environment);
    mask secrets;
    mask_init(&secrets, variables.data());
    char line[4096];
    mask_join_command(&secrets, pointers(words).data(), line, sizeof(line));
    return line;
}

TEST(Mask, ArgumentsLoseTheirSecretsAndNothingElse) {
    const std::pair<Words, std::string> cases[] = {
        {{"make", "PASSWORD=x", "all"}, "make PASSWORD=*** all"},
        {{"env", "PGPASSWORD=a b'c", "psql"}, "env 'PGPASSWORD=***' psql"},
        {{"up", "--token=x", "--api-key", "y z", "f"}, "up --token=*** --api-key '***' f"},
        {{"up", "-password", "-x1y2", "--token", "-v"}, "up -password *** --token -v"},
        {{"cc", "-c", "-DAPI_KEY=\"a b\"", "-DKEY=x"}, "cc -c '-DAPI_KEY=***' -DKEY=***"},
        {{"cmake", "-DapiKey:STRING=x", "."}, "cmake -DapiKey:STRING=*** ."},
        {{"run", "--env=DB_PASS=a b"}, "run '--env=DB_PASS=***'"},
        {{"make", "CFLAGS=-g -DSECRET=x -O2"}, "make 'CFLAGS=-g -DSECRET=*** -O2'"},
        {{"git", "https://me:p@s@host/a@b"}, "git https://***@host/a@b"},
        {{"git", "https://ghp_x@host", "s3://id:a/b@c/d"}, "git https://***@host s3://***@c/d"},
        {{"get", "http://h/?a=1&token=x&b=2"}, "get 'http://h/?a=1&token=***&b=2'"},
        {{"curl", "-H", "Authorization: Basic x", "h"}, "curl -H 'Authorization: ***' h"},
        {{"curl", "-u", "me:x", "--user=me:y"}, "curl -u me:*** --user=me:***"},
        {{"curl", R"({"password": "a b","n":2})"}, R"(curl '{"password": "***","n":2}')"},
        {{"sh", "-ec", "TOKEN=x make; up --token y"}, "sh -ec 'TOKEN=*** make; up --token ***'"},
        {{"sh", "-c", "A=1 TOKEN='a b' make"}, "sh -c 'A=1 TOKEN=*** make'"},
        {{"sh", "-c", "up --token \"a b\"|cat"}, "sh -c 'up --token \"***\"|cat'"},
        {{"sh", "-c", "env 'TOKEN=a b' x"}, R"(sh -c 'env '\''TOKEN=***'\'' x')"},
        {{"sh", "-c", "get -H \"X-Api-Key: x\" h"}, "sh -c 'get -H \"X-Api-Key: ***\" h'"},
    };
    for (auto &[words, line] : cases) {
        EXPECT_EQ(joined(words), line);
        EXPECT_EQ(masked(line), line);
    }
}

TEST(Mask, LinesThatWereJoinedWithTheirSecretsLoseThem) {
    const std::pair<std::string, std::string> cases[] = {
        {R"(env 'PASSWORD=a b'\''c d' make)", "env 'PASSWORD=***' make"},
        {R"(sh -c 'TOKEN='\''a b'\'' make KEY=x' y)", "sh -c 'TOKEN=*** make KEY=***' y"},
        {R"(up --token 'a b' --secret c\ d e)", "up --token '***' --secret *** e"},
        {"get Authorization: Bearer x h", "get Authorization: *** h"},
        {"curl -u 'me:a b' h", "curl -u 'me:***' h"},
        {"cut 'PASSWORD=a b", "cut 'PASSWORD=***"},
    };
    for (auto &[line, expected] : cases)
        EXPECT_EQ(masked(line), expected);
}

TEST(Mask, OrdinaryCommandsStay) {
    for (const char *line : {
             "cc -DKEYBOARD=us -DKEY_UP=259 -DTOKEN_SIZE=32 -DUSE_AUTH=ON -DHAVE_TOKEN=1 token.c",
             "cc -DTOKEN a.c -lsecret b.o -Wno-compound-token c.o -Rpass=inline -o token d.o",
             "env TOKENIZER=x SSH_AUTH_SOCK=/s CI_TOKEN_FILE=t PWD=/a CACHE_KEY=v2 MONKEY=x make",
             "login --password-stdin host --no-password db --token-file t --jobserver-auth=3,4",
             "git clone ssh://git@host/a https://host:8443/@scope/b http://[::1]/c@d git@host:e",
             "bazel test //auth:token //lib/secret:all authorization::parse",
             "docker run -u 10:10 it's",
         })
        EXPECT_EQ(masked(line), line);
}

TEST(Mask, TheValuesOfSecretVariablesGoWhereverTheyStand) {
    Words environment = {"CI_TOKEN=s3cr3t", "DB_PASSWORD=it's long", "HAS_TOKEN=true",
                         "TLS_KEY=/etc/k",  "AUTH=default",          "HOME=/home/me"};
    EXPECT_EQ(joined({"a", "-ps3cr3t.x", "it's long"}, environment), "a -p***.x '***'");
    EXPECT_EQ(joined({"true", "/etc/k", "default", "/home/me"}, environment),
              "true /etc/k default /home/me");
    for (int i = 100; i < 200; i++)
        environment.push_back("TOKEN_" + std::to_string(i) + "=value" + std::to_string(i));
    EXPECT_EQ(joined({"value100", "value199", "value200"}, environment), "*** *** value200");
}

TEST(Mask, ALineIsMaskedBeforeItIsCutShort) {
    Words environment = {"TOKEN=0123456789"};
    auto variables = pointers(environment);
    mask secrets;
    mask_init(&secrets, variables.data());
    char line[8];
    EXPECT_EQ(mask_text(&secrets, "ab 0123456789 cd", line, sizeof(line)), 9u);
    EXPECT_STREQ(line, "ab *** ");
}

TEST(Mask, InPlaceLeavesNothingOfASecretAndLosesNothingElse) {
    char text[] = "A_KEY=xy TOKEN=a-long-one make";
    mask_in_place(nullptr, nullptr, text);
    EXPECT_EQ(std::string(text, sizeof(text)),
              std::string("A_KEY=** TOKEN=*** make").append(8, '\0'));
    mask_in_place(nullptr, "deploy_token", text);
    EXPECT_STREQ(text, "***");
}

TEST(Mask, AnyTextIsReadWithinItsBounds) {
    const char *pieces[] = {"'",     "\"", "\\", " ",  "=",  ":",      "://", "@",  "-",
                            "token", "-u", "-c", "-D", "\n", "Bearer", "x",   "--", "'\\''"};
    std::mt19937 random;
    for (int i = 0; i < 20000; i++) {
        Words words(2);
        for (int count = random() % 10; count > 0; count--)
            words[count < 8] += pieces[random() % std::size(pieces)];
        char *copy = strdup(words[1].c_str());
        size_t length = mask_word(nullptr, words[0].c_str(), copy, nullptr, 0);
        EXPECT_LE(length, 3 * strlen(copy));
        free(mask_copy(nullptr, copy));
        mask_in_place(nullptr, nullptr, copy);
        free(copy);
    }
}

} // namespace
