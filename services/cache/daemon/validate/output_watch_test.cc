#include <fstream>

#include "libs/testing/scratch.hh"

extern "C" {
#include "services/cache/daemon/validate/output_watch.h"
}

namespace {

class OutputWatch : public testing::Test {
  protected:
    void SetUp() override {
        ASSERT_EQ(output_watch_new(&watch), 0);
    }
    void TearDown() override {
        output_watch_free(watch);
    }
    // The runs open the file together, and inotify reports one closing for all of them.
    void write(std::initializer_list<uint64_t> runs) {
        std::ofstream file(path);
        for (uint64_t run : runs)
            ASSERT_EQ(output_watch_add(watch, run, path.c_str(), false), 0);
    }
    int check(uint64_t run) {
        stamp now = {};
        EXPECT_EQ(real_disk.look(path.c_str(), &now), 0);
        return output_watch_check(watch, run, path.c_str(), &now);
    }

    Scratch work;
    std::string path = work / "a.o";
    output_watch *watch = nullptr;
};

TEST_F(OutputWatch, TheLaterOfTwoRunsHasTheFile) {
    write({1});
    write({2});
    EXPECT_EQ(check(1), -ESTALE);
    EXPECT_EQ(check(2), 0);
}

TEST_F(OutputWatch, RunsThatCloseItTogetherBothLoseIt) {
    write({1, 2});
    EXPECT_EQ(check(1), -ESTALE);
    EXPECT_EQ(check(2), -ESTALE);
}

} // namespace
