#include "libs/testing/scratch.hh"

extern "C" {
#include "libs/blobstore/disk.h"
#include "libs/symbols/index_cache.h"
}

namespace {

// The smallest binary that an indexer takes is a text like that of /proc/kallsyms.
const char KALLSYMS[] = "ffffffff81000000 T _text\n"
                        "ffffffff81000100 T first\n"
                        "ffffffff81000200 T second\n";

struct IndexCache : testing::Test {
    Scratch scratch;
    blob_counters counters = {};
    blobstore *store = nullptr;
    index_cache *cache = nullptr;
    uint64_t built_count = 0;
    int located_count = 0;
    bool has_files = true;

    void SetUp() override {
        disk_blobstore_options options = {scratch.root().c_str(), 0, &counters};
        ASSERT_EQ(disk_blobstore_new(&options, &store, nullptr), 0);
        restart();
    }

    void TearDown() override {
        index_cache_free(cache);
        blobstore_free(store);
    }

    void restart() {
        auto derive = [](const symbol_index *index) -> const void * {
            symbol found;
            return symbol_index_find(index, 0xffffffff81000110, &found) ? found.name : "none";
        };
        index_cache_options options = {scratch.root().c_str(), store, 1 << 20, 1,
                                       &built_count,           derive};
        index_cache_free(cache);
        ASSERT_EQ(index_cache_new(&options, &cache), 0);
    }

    static int locate(void *context, index_source *ret) {
        IndexCache *test = static_cast<IndexCache *>(context);
        test->located_count++;
        snprintf(ret->name, sizeof(ret->name), "%s", test->has_files ? "abc" : "");
        ret->alias = blob_key_of("ids", "kernel");
        ret->files.count = test->has_files;
        ret->files.read = [](const void *, size_t, span_sink *sink, void *out, error *) {
            return sink(out, span_of_text(KALLSYMS));
        };
        return 0;
    }

    // Gives what was derived from the index, or else the error's text.
    std::string get() {
        memo_item *item = nullptr;
        error err = {};
        if (int r = index_cache_get(cache, "key", locate, this, &item, &err); r < 0)
            return error_text(&err, r);
        std::string name = (const char *)((cached_index *)memo_item_value(item))->derived;
        memo_item_free(item);
        return name;
    }
};

TEST_F(IndexCache, AnIndexIsBuiltOnceAndThenComesFromMemoryOrTheStore) {
    EXPECT_EQ(get(), "first");
    EXPECT_EQ(get(), "first");
    EXPECT_EQ(located_count, 1);
    EXPECT_TRUE(std::filesystem::exists(scratch / "objects/indexes-1/abc"));
    restart();
    EXPECT_EQ(get(), "first");
    EXPECT_EQ(built_count, 1u);
}

TEST_F(IndexCache, AStoredIndexOfAnotherVersionIsReplaced) {
    ASSERT_EQ(blobstore_put(store, "indexes-1/abc", span_of_text("KILNSYM\x7f"), nullptr), 0);
    EXPECT_EQ(get(), "first");
    restart();
    EXPECT_EQ(get(), "first");
    EXPECT_EQ(built_count, 1u);
}

TEST_F(IndexCache, TheAliasLeadsToTheIndexOfABinaryThatHasGone) {
    has_files = false;
    EXPECT_EQ(get(), strerror(ENOENT));
    has_files = true;
    EXPECT_EQ(get(), "first");
    has_files = false;
    restart();
    EXPECT_EQ(get(), "first");
    EXPECT_EQ(built_count, 1u);
}

} // namespace

// The indexer is this program again.
int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], INDEXER_ARGUMENT) == 0)
        return indexer_main();
    testing::InitGoogleTest(&argc, argv);
    return RUN_ALL_TESTS();
}
