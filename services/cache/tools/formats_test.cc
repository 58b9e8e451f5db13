#include <gtest/gtest.h>

#include <cerrno>
#include <string>
#include <vector>

extern "C" {
#include "services/cache/tools/formats/clang_ast.h"
#include "services/cache/tools/formats/object.h"
}

namespace {

using std::string;

string little(uint64_t number, size_t size) {
    string bytes;
    for (; bytes.size() < size; number >>= 8)
        bytes += static_cast<char>(number);
    return bytes;
}

string big(uint64_t number, size_t size) {
    string bytes = little(number, size);
    return {bytes.rbegin(), bytes.rend()};
}

string padded(string text, size_t size) {
    text.resize(size);
    return text;
}

// Each of these has a section "wanted" with the bytes "abc", and no byte to spare at its end.

string elf() {
    auto entry = [](int name, int offset, int size) {
        return big(name, 4) + big(1, 4) + big(0, 8) + big(offset, 4) + big(size, 4) + big(0, 16);
    };
    string header = padded("\177ELF\1\2", 32) + big(52, 4) + big(0, 10) + big(40, 2) + big(3, 2);
    return header + big(1, 2) + entry(0, 0, 0) + entry(6, 172, 7) + entry(0, 179, 3) +
           padded("wanted", 7) + "abc";
}

string wasm() {
    return padded("", 1) + padded("asm\1", 8) + "\12\6wantedabc" + little(0, 1) + "\10\7linking";
}

string mach_o(int type = 1) {
    string header = little(0xfeedfacf, 12) + little(type, 4) + little(1, 16);
    string segment = little(0x19, 4) + little(152, 60) + little(1, 8);
    return header + segment + padded("wanted", 40) + little(3, 8) + little(184, 32) + "abc";
}

string coff(int time = 0, const string &name = "wanted", const string &content = "abc") {
    string header =
        little(0x8664, 2) + little(1, 2) + little(time, 4) + little(60 + content.size(), 12);
    return header + padded("/4", 16) + little(content.size(), 4) + little(60, 20) + content +
           little(5 + name.size(), 4) + name + '\0';
}

string big_coff() {
    string header = little(0xffff0000, 4) + little(2, 2) + little(0x8664, 6) +
                    "\xc7\xa1\xba\xd1\xee\xba\xa9\x4b\xaf\x20\xfa\xf6\x6a\xa4\xdc\xb8" +
                    little(0, 16) + little(1, 4) + little(99, 8);
    return header + padded("wanted", 16) + little(3, 4) + little(96, 20) + "abc" + little(4, 4);
}

bool is_wanted(const void *, const section *found) {
    string bytes(static_cast<const char *>(found->bytes.data), found->bytes.size);
    return string(found->name) == "wanted" && bytes == "abc";
}

bool is_encoded(const void *, const section *found) {
    return found->is_encoded;
}

// The copy has no room after it, so a sanitizer sees any read beyond the end.
int search(const string &file, section_test *test) {
    std::vector<char> copy(file.begin(), file.end());
    return object_bytes_have_section({copy.data(), copy.size()}, test, nullptr);
}

std::vector<string> objects() {
    return {elf(), wasm(), mach_o(), coff(), big_coff()};
}

TEST(Object, EachFormatGivesItsSections) {
    for (const string &file : objects()) {
        EXPECT_EQ(search(file, is_wanted), 1);
        EXPECT_EQ(search(file, is_encoded), 0);
    }
}

TEST(Object, AFileThatIsCutShortIsNoObject) {
    for (const string &file : objects())
        for (size_t size = 0; size < file.size(); size++)
            EXPECT_EQ(search(file.substr(0, size), is_encoded), -ENOEXEC) << size;
}

TEST(Object, NoDamageLeadsOutOfBounds) {
    for (const string &file : objects()) {
        int refusals = 0;
        for (size_t at = 0; at < file.size(); at++)
            for (char byte : {'\0', '\x7f', '\xff'})
                refusals += search(string(file).replace(at, 1, 1, byte), is_wanted) == -ENOEXEC;
        EXPECT_GT(refusals, 20);
    }
}

TEST(Object, LinkedAndDatedFilesAreNoObjects) {
    EXPECT_EQ(search(mach_o(2), is_wanted), -ENOEXEC);
    EXPECT_EQ(search(coff(1000), is_wanted), -ENOEXEC);
    EXPECT_EQ(search(wasm().substr(0, 20), is_wanted), -ENOEXEC);
}

TEST(Object, CodeViewMayOnlyNameTheObjectAndTheCompiler) {
    auto search_symbol = [](int kind, const string &name) {
        string symbol = little(7 + name.size(), 2) + little(kind, 6) + name + '\0';
        string content = little(4, 4) + little(0xf1, 4) + little(symbol.size(), 4) + symbol;
        return search(coff(0, ".debug$S", content), is_encoded);
    };
    EXPECT_EQ(search_symbol(0x1101, "m.o"), 0);
    EXPECT_EQ(search_symbol(0x113c, "clang"), 0);
    EXPECT_EQ(search_symbol(0x1101, "\\root\\m.o"), 1);
    EXPECT_EQ(search_symbol(0x1147, "f"), 1);
}

// A PCH up to the end of its first record.
string ast(const std::vector<int> &flags) {
    string bytes = "CPCH";
    size_t count = 0;
    auto put = [&](uint64_t number, size_t width) {
        for (size_t i = 0; i < width; i++, count++) {
            bytes.resize(4 + (count / 32 + 1) * 4);
            bytes[4 + count / 8] |= static_cast<char>((number >> i & 1) << count % 8);
        }
    };
    for (int block : {0, 15}) {
        put(1, 2), put(block, 8), put(5, 22), put(0, 32);
    }
    put(2, 5), put(7 + flags.size(), 5), put(1, 1), put(1, 8);
    for (int i = 0; i < 4; i++)
        put(2, 4), put(16, 5), put(1, 5);
    for (size_t i = 0; i <= flags.size(); i++)
        put(2, 4), put(1, 5);
    put(10, 4), put(4, 5), put(15, 32), put(14, 32), put(1, 1);
    for (int flag : flags)
        put(flag, 1);
    return bytes;
}

bool lacks_timestamps(const string &file) {
    return clang_ast_lacks_timestamps({file.data(), file.size()});
}

TEST(ClangAst, EveryFlagMustBeClear) {
    EXPECT_TRUE(lacks_timestamps(ast({0, 0})));
    EXPECT_TRUE(lacks_timestamps(ast({0, 0, 0})));
    EXPECT_FALSE(lacks_timestamps(ast({1, 0})));
    EXPECT_FALSE(lacks_timestamps(ast({0, 1, 0})));
    EXPECT_FALSE(lacks_timestamps(ast({})));
}

TEST(ClangAst, AFileThatIsCutShortMayHaveTimestamps) {
    string file = ast({0, 0});
    for (size_t size = 0; size < file.size(); size++)
        EXPECT_FALSE(lacks_timestamps(file.substr(0, size))) << size;
}

} // namespace
