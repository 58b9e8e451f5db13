// A directory for one unit test.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <string>

class Scratch {
  public:
    Scratch() {
        std::string pattern = testing::TempDir() + "scratch-XXXXXX";
        root_ = std::filesystem::canonical(mkdtemp(pattern.data()));
    }
    ~Scratch() {
        std::filesystem::remove_all(root_);
    }
    Scratch(const Scratch &) = delete;
    Scratch &operator=(const Scratch &) = delete;

    const std::string &root() const {
        return root_;
    }
    std::string operator/(const std::string &name) const {
        return root_ + "/" + name;
    }
    // Overwrites in place, and makes the directories on the way.
    std::string write(const std::string &name, const std::string &content) const {
        std::string path = *this / name;
        std::filesystem::create_directories(std::filesystem::path(path).parent_path());
        std::ofstream(path) << content;
        return path;
    }

  private:
    std::string root_;
};
