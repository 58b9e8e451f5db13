#include <elf.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

extern "C" {
#include "services/cache/launcher/redirect/environment.h"
}

namespace {

using Words = std::vector<std::string>;

const redirection build = {"/build", "/kiln-cc", "/library.so", "/auditor.so", true};

std::vector<char *> list_of(Words &words) {
    std::vector<char *> list;
    for (std::string &word : words)
        list.push_back(word.data());
    list.push_back(nullptr);
    return list;
}

Words planned(plan chosen, Words words, const redirection &from = build) {
    std::vector<char *> envp = list_of(words);
    std::vector<char> room(environment_room_size(&from, envp.data()));
    char **result = environment_for(&from, chosen, envp.data(), room.data());
    return {result, result + words_count(result)};
}

Words hidden(Words words) {
    std::vector<char *> envp = list_of(words);
    environment_hide_library(&build, envp.data());
    size_t count = words_count(envp.data());
    EXPECT_EQ((words.size() - count) % 2, 0U);
    for (size_t i = count + 1; i < envp.size(); i += 2)
        EXPECT_EQ(reinterpret_cast<uintptr_t>(envp[i]), AT_IGNORE);
    return {envp.data(), envp.data() + count};
}

TEST(Environment, EveryPlanCanBeUndoneExactly) {
    for (const Words &bare : std::vector<Words>{
             {},
             {"A=1", "LD_PRELOAD=", "LD_AUDIT=", "B=2"},
             {"LD_AUDIT=a.so:b.so", "LD_PRELOAD= a.so:b.so ", "QEMU_UNSET_ENV=A"},
             {"LD_PRELOAD=a.so", "LD_PRELOAD=" + std::string(5000, 'b')},
         }) {
        for (plan chosen : {PLAN_BARE, PLAN_PRELOAD, PLAN_AUDIT, PLAN_PRELOAD_THEN_AUDIT})
            EXPECT_EQ(planned(PLAN_BARE, planned(chosen, bare)).size(), bare.size());
        for (plan chosen : {PLAN_PRELOAD, PLAN_AUDIT}) {
            EXPECT_EQ(planned(PLAN_BARE, planned(chosen, bare)), bare);
            EXPECT_EQ(planned(chosen, planned(chosen, bare)), planned(chosen, bare));
        }
        EXPECT_EQ(planned(PLAN_BARE, hidden(planned(PLAN_PRELOAD, bare))), bare);
    }
}

TEST(Environment, TheLibraryLeavesOnlyAVariableOfKiln) {
    EXPECT_EQ(hidden(planned(PLAN_PRELOAD, {"A=1"})), (Words{"A=1", "KILN_BUILD=/library.so"}));
    EXPECT_EQ(hidden(planned(PLAN_PRELOAD, {"LD_PRELOAD=a.so"})), Words{"LD_PRELOAD=a.so"});
}

TEST(Environment, OneThatWasClearedStaysSo) {
    for (bool is_confined : {false, true}) {
        redirection cleared = build;
        cleared.is_handed_on = false;
        cleared.is_confined = is_confined;
        for (const Words &bare : std::vector<Words>{{}, {"A=1"}, {"LD_PRELOAD=a.so", "B=2"}})
            EXPECT_EQ(hidden(planned(PLAN_PRELOAD, bare, cleared)), bare);
    }
}

TEST(Environment, AGoProgramGetsTheAuditorOnlyOnceItIsLoaded) {
    Words given = planned(PLAN_PRELOAD_THEN_AUDIT, {"LD_AUDIT=a.so"});
    EXPECT_EQ(given[0], "KILN_BUILD_LATER=LD_AUDIT=/auditor.so:a.so");
    EXPECT_EQ(hidden(given)[0], "LD_AUDIT=/auditor.so:a.so");
}

} // namespace
