#include <gtest/gtest.h>

#include <sstream>
#include <string>
#include <vector>

extern "C" {
#include "libs/base/cleanup.h"
#include "libs/build_log/step_rules.h"
}

namespace {

using namespace std::string_literals;

/* A "_" in the command stands for a script of several words. */
bool find_rule(const buffer &rules, const std::string &command, step_rule *ret) {
    std::vector<std::string> words;
    std::istringstream in(command);
    for (std::string word; in >> word;)
        words.push_back(word == "_" ? "cd x && ./configure && make" : word);
    std::vector<char *> argv;
    argv.reserve(words.size() + 1);
    for (std::string &word : words)
        argv.push_back(word.data());
    argv.push_back(nullptr);
    return step_rules_match(buffer_span(&rules), argv[0], argv.data(), ret);
}

void expect(const char *pattern, const std::vector<std::string> &matching,
            const std::vector<std::string> &others) {
    AUTO(buffer) buffer rules = {};
    step_rule rule = {};
    step_rules_put(&rules, pattern, &rule);
    for (const std::string &command : matching)
        EXPECT_TRUE(find_rule(rules, command, &rule)) << pattern << " against " << command;
    for (const std::string &command : others)
        EXPECT_FALSE(find_rule(rules, command, &rule)) << pattern << " against " << command;
}

TEST(StepRules, TheFirstWordIsAboutTheProgramOrItsScript) {
    expect("*/configure *",
           {"./configure", "../src/configure --prefix=/usr CC=gcc", "/bin/sh configure",
            "/bin/bash -e /src/configure -q"},
           {"/bin/chmod +x ./configure", "/bin/cp ./configure x", "/bin/sh -c _",
            "/bin/sh -n ./configure", "./configure.py", "./reconfigure"});
    expect("tools/gen *", {"./tools/gen", "tools/gen a"}, {"/other/tools/gen", "./gen"});
    expect("./gen", {"./gen", "/bin/sh gen"}, {"./gen a", "/usr/bin/gen"});
}

TEST(StepRules, ANameMatchesInAnyDirectory) {
    expect("python3 tools/gen_*.py *",
           {"/usr/bin/python3 tools/gen_a.py x", "python3 tools/gen_.py",
            "/usr/bin/python3 ./tools/gen_a.py"},
           {"/usr/bin/python3", "/usr/bin/python3 tools/gen_a.pyc", "/bin/ipython3 tools/gen_a.py",
            "/usr/bin/python3 -m black tools/gen_a.py", "/bin/echo python3 tools/gen_a.py"});
}

TEST(StepRules, AStarSpansArgumentsOrNone) {
    expect("cmake * -B *", {"/usr/bin/cmake -B out", "/usr/bin/cmake -S . -G Ninja -B out"},
           {"/usr/bin/cmake -Bout", "/usr/bin/cmake --build out", "/usr/bin/cmake3 -B out"});
    expect("*/libtool* --mode=link *", {"/bin/sh ../libtool --tag=CC --mode=link gcc"},
           {"/bin/sh ../libtool --tag=CC --mode=compile gcc"});
    expect("gen*", {"./gen", "./generate a b"}, {"./regen"});
}

TEST(StepRules, TheFirstRuleThatMatchesGivesItsLists) {
    AUTO(buffer) buffer rules = {};
    std::string env = "CC\0PATH\0"s, outputs = "/w/gen\0"s;
    step_rule plain = {};
    step_rule listed = {0, 0, true, {env.data(), env.size()}, {outputs.data(), outputs.size()}};
    step_rules_put(&rules, "a", &plain);
    step_rules_put(&rules, "b *", &listed);
    step_rules_put(&rules, "*", &plain);
    step_rule rule;
    ASSERT_TRUE(find_rule(rules, "./b x", &rule));
    EXPECT_TRUE(rule.index == 1 && rule.has_env);
    EXPECT_TRUE(span_equal(rule.env, listed.env) && span_equal(rule.outputs, listed.outputs));
    ASSERT_TRUE(find_rule(rules, "./c x", &rule));
    EXPECT_TRUE(rule.index == 2 && !rule.has_env);
}

} // namespace
