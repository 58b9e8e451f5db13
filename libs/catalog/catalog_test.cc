#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

extern "C" {
#include "libs/catalog/catalog.h"
}

namespace {

using Ids = std::vector<std::string>;

constexpr int64_t MINUTE = 60, HOUR = 60 * MINUTE, YEAR = 365 * 24 * HOUR;

int64_t wall_secs, monotonic_secs;

int64_t read_clock(clockid_t clock) {
    return (clock == CLOCK_REALTIME ? wall_secs : monotonic_secs) * NS_PER_SECOND;
}

void pass(int64_t secs) {
    wall_secs += secs;
    monotonic_secs += secs;
}

// Objects in memory, which age by the tests' clock.
struct MemoryStore : blobstore {
    struct Object {
        std::string content;
        int64_t written_secs;
    };
    struct Reader : blob_reader {
        std::string content;
    };
    struct Writer : blob_writer {
        MemoryStore *store;
        std::string key, content;
    };

    std::map<std::string, Object> objects;
    std::map<std::string, int> open_failures; // by key
    int open_count = 0;
    std::function<void(const std::string &directory)> after_listing = [](auto) {};

    static MemoryStore &of(blobstore *store) {
        return *static_cast<MemoryStore *>(store);
    }

    void put(const std::string &key, const std::string &content) {
        objects[key] = {content, monotonic_secs};
    }

    static int open_reader(blobstore *base, const char *key, blob_reader **ret, error *) {
        MemoryStore &store = of(base);
        store.open_count++;
        if (store.open_failures.count(key))
            return store.open_failures[key];
        if (!store.objects.count(key))
            return -ENOENT;
        Reader *reader = new Reader{{}, store.objects[key].content};
        reader->size = reader->content.size();
        reader->read = [](blob_reader *self, uint64_t offset, void *data, size_t size, error *) {
            static_cast<Reader *>(self)->content.copy(static_cast<char *>(data), size, offset);
            return 0;
        };
        reader->free = [](blob_reader *self) { delete static_cast<Reader *>(self); };
        *ret = reader;
        return 0;
    }

    static int open_writer(blobstore *store, const char *key, uint64_t, blob_writer **ret,
                           error *) {
        Writer *writer = new Writer{{}, &of(store), key};
        writer->write = [](blob_writer *self, span bytes, error *) {
            static_cast<Writer *>(self)->content.append((const char *)bytes.data, bytes.size);
            return 0;
        };
        writer->commit = [](blob_writer *base, error *) {
            Writer *self = static_cast<Writer *>(base);
            self->store->put(self->key, self->content);
            return 0;
        };
        writer->free = [](blob_writer *self) { delete static_cast<Writer *>(self); };
        *ret = writer;
        return 0;
    }

    static int list_objects(blobstore *store, const char *directory, const char *after,
                            blob_visitor *visit, void *context, error *err) {
        std::string prefix = std::string(directory) + "/";
        for (const auto &[key, object] : of(store).objects) {
            if (key.rfind(prefix, 0) != 0 || key <= prefix + after)
                continue;
            blob_listing blob = {key.c_str() + prefix.size(),
                                 uint64_t(monotonic_secs - object.written_secs)};
            if (int r = visit(context, &blob, err); r < 0)
                return r;
        }
        of(store).after_listing(directory);
        return 0;
    }

    MemoryStore() : blobstore{} {
        open = open_reader;
        create = open_writer;
        list = list_objects;
        touch = [](blobstore *store, const char *key, uint64_t *, error *) {
            return of(store).objects.count(key) ? 0 : -ENOENT;
        };
        remove = [](blobstore *store, const char *key, error *) {
            of(store).objects.erase(key);
            return 0;
        };
    }
};

// A catalog of notes. A note's summary is its facts, and its one part is bodies/ID.
struct Catalog : testing::Test {
    MemoryStore store;
    Ids pending;
    uint64_t expired_count = 0;
    catalog *notes = nullptr;
    error err = {};

    static Catalog &of(void *context) {
        return *static_cast<Catalog *>(context);
    }

    static int read_facts(void *context, const char *id, catalog_facts *ret, error *err) {
        buffer bytes = {};
        int r = catalog_read_summary(of(context).notes, id, &bytes, err);
        if (r == 0)
            memcpy(ret, bytes.data, sizeof(*ret));
        buffer_cleanup(&bytes);
        return r;
    }

    static int remove_parts(void *context, const char *id, error *) {
        EXPECT_FALSE(of(context).has("summaries", id)) << "the summary is to go first";
        of(context).store.objects.erase(std::string("bodies/") + id);
        return 0;
    }

    static int list_pending(void *context, time_id_list *ids) {
        for (const std::string &id : of(context).pending)
            time_id_list_add(ids, id.c_str());
        return 0;
    }

    void SetUp() override {
        wall_secs = 50 * YEAR;
        monotonic_secs = 1;
        start({});
    }

    void TearDown() override {
        catalog_free(notes);
    }

    // As a service does that starts again.
    void start(retention limits) {
        static const catalog_kind kind = {"note",   "notes list", "ListNotes",  "no notes yet",
                                          "bodies", read_facts,   remove_parts, list_pending};
        catalog_free(notes);
        catalog_options options = {&kind, this, &store, limits, &expired_count, read_clock};
        ASSERT_EQ(catalog_new(&options, &notes), 0);
    }

    bool has(const std::string &area, const std::string &id) {
        return store.objects.count(area + "/" + id) > 0;
    }

    // Each takes a second.
    static std::string new_id() {
        std::string id = time_id_new(read_clock(CLOCK_REALTIME)).text;
        pass(1);
        return id;
    }

    std::string add(uint64_t size_bytes = 10) {
        catalog_facts facts = {read_clock(CLOCK_REALTIME), size_bytes};
        time_id id = {};
        new_id().copy(id.text, TIME_ID_LENGTH);
        store.put(std::string("bodies/") + id.text, "body");
        span summary = {reinterpret_cast<const uint8_t *>(&facts), sizeof(facts)};
        EXPECT_EQ(catalog_add(notes, &id, summary, nullptr), 0);
        return id.text;
    }

    // Like a service, it reads each summary that it lists.
    struct Page {
        Catalog *test;
        size_t max_count = SIZE_MAX;
        Ids ids;
        std::string last_place;
    };

    int read(const std::string &id, error *own) {
        catalog_facts facts;
        bool is_pending = std::count(pending.begin(), pending.end(), id) > 0;
        return is_pending ? 0 : read_facts(this, id.c_str(), &facts, own);
    }

    int list(const std::string &token, Page *page) {
        auto visit = [](void *context, const catalog_entry *entry, error *own) {
            Page *self = static_cast<Page *>(context);
            if (int r = self->test->read(entry->id.text, own); r < 0)
                return r;
            self->ids.push_back(entry->id.text);
            self->last_place = entry->place.text;
            return int(self->ids.size() == self->max_count);
        };
        return catalog_list(notes, token.c_str(), visit, page, &err);
    }

    Ids ids(const std::string &token = "") {
        Page page = {this};
        EXPECT_EQ(list(token, &page), 0);
        return page.ids;
    }

    // Gives the id, or else the error's text.
    std::string find(const std::string &name) {
        Page page = {this};
        auto open = [](void *context, const time_id *id, error *own) {
            Page *self = static_cast<Page *>(context);
            self->ids = {id->text};
            return self->test->read(id->text, own);
        };
        int r = catalog_find(notes, name.c_str(), open, &page, &err);
        return r == 0 ? page.ids[0] : error_text(&err, r);
    }

    int sweep() {
        return catalog_sweep_if_due(notes, &err);
    }

    std::pair<int, int> count() {
        catalog_totals totals = {};
        EXPECT_EQ(catalog_count(notes, &totals, nullptr), 0);
        return {totals.count, totals.bytes};
    }
};

TEST_F(Catalog, PagesGoFromTheNewestOnAndOutliveTheirLastEntry) {
    std::string a = add(), b = add(), c = add(), d = add();
    Page first = {this, 2};
    ASSERT_EQ(list("", &first), 0);
    EXPECT_EQ(first.ids, (Ids{d, c}));
    EXPECT_EQ(ids(first.last_place), (Ids{b, a}));
    ASSERT_EQ(catalog_remove(notes, c.c_str(), nullptr), 0);
    add();
    EXPECT_EQ(ids(first.last_place), (Ids{b, a}));
    EXPECT_FALSE(has("bodies", c));
    EXPECT_EQ(catalog_contains(notes, c.c_str(), nullptr), 0);
    EXPECT_EQ(catalog_contains(notes, d.c_str(), nullptr), 1);
}

TEST_F(Catalog, APageTokenThatIsCutShortIsRefused) {
    Page page = {this};
    EXPECT_EQ(list(add().substr(0, 8), &page), -EINVAL);
    EXPECT_STREQ(err.message, "the page token is none that ListNotes gave");
}

TEST_F(Catalog, ANameIsAnIdOrLatest) {
    EXPECT_EQ(find("latest"), "no notes yet");
    std::string a = add(), b = add(), unknown = new_id();
    EXPECT_EQ(find("latest"), b);
    EXPECT_EQ(find(a), a);
    EXPECT_EQ(find(unknown), "there is no note \"" + unknown + "\"; see `notes list`");
    EXPECT_EQ(find("../" + a), "there is no note \"../" + a + "\"; see `notes list`");
}

TEST_F(Catalog, LatestPassesOverAnEntryThatHasJustGoneButNotOverADamagedOne) {
    std::string a = add(), b = add();
    store.open_failures["summaries/" + b] = -ENOENT;
    EXPECT_EQ(find("latest"), a);
    store.open_failures["summaries/" + b] = -EBADMSG;
    EXPECT_EQ(find("latest"), strerror(EBADMSG));
}

TEST_F(Catalog, AnUnreadableEntryHidesNoOtherAndIsNotRemoved) {
    start({0, 100});
    std::string a = add(1), gone = add(), damaged = add(), of_later_version = add(), b = add(2);
    store.open_failures = {{"summaries/" + gone, -ENOENT},
                           {"summaries/" + damaged, -EBADMSG},
                           {"summaries/" + of_later_version, -EBADFD}};
    EXPECT_EQ(ids(), (Ids{b, a}));
    EXPECT_EQ(count(), std::pair(2, 3));
    pass(7 * HOUR);
    EXPECT_EQ(sweep(), 1);
    EXPECT_EQ(expired_count, 2u);
    EXPECT_TRUE(has("summaries", of_later_version) && has("bodies", of_later_version));
}

TEST_F(Catalog, AStoreThatIsAwayIsAFailureAndNotAShorterList) {
    add();
    store.open_failures["summaries/" + add()] = -EAGAIN;
    Page page = {this};
    catalog_totals totals;
    EXPECT_EQ(list("", &page), -EAGAIN);
    EXPECT_EQ(catalog_count(notes, &totals, nullptr), -EAGAIN);
    EXPECT_EQ(sweep(), -EAGAIN);
}

TEST_F(Catalog, APendingEntryIsListedOnceAndIsNotCounted) {
    std::string a = add(), being_stored = add(), live = new_id();
    pending = {live, being_stored};
    EXPECT_EQ(ids(), (Ids{live, being_stored, a}));
    EXPECT_EQ(find("latest"), live);
    EXPECT_EQ(count(), std::pair(2, 20));
}

TEST_F(Catalog, TheOldestGoAboveTheSizeLimit) {
    start({25, 0});
    std::string a = add(1), b = add(), c = add(), d = add();
    EXPECT_EQ(sweep(), 1);
    EXPECT_EQ(ids(), (Ids{d, c}));
    EXPECT_EQ(expired_count, 2u);
    EXPECT_FALSE(has("bodies", a) || has("bodies", b));
}

TEST_F(Catalog, AnEntryAboveTheLimitStaysWhileItIsTheNewestAndTakesNoOtherWithIt) {
    start({25, 0});
    std::string a = add(), large = add(100);
    EXPECT_EQ(sweep(), 1);
    EXPECT_EQ(ids(), (Ids{large, a}));
    std::string b = add();
    EXPECT_EQ(sweep(), 1);
    EXPECT_EQ(ids(), (Ids{b, a}));
}

TEST_F(Catalog, EvenTheNewestGoesForItsAge) {
    start({0, HOUR});
    add();
    pass(30 * MINUTE);
    std::string later = add();
    pass(31 * MINUTE);
    EXPECT_EQ(sweep(), 1);
    EXPECT_EQ(ids(), Ids{later});
    pass(30 * MINUTE);
    EXPECT_EQ(sweep(), 1);
    EXPECT_EQ(ids(), Ids{});
}

TEST_F(Catalog, WhatWasMadeWhileTheClockWasAheadRanksAndAgesFromTheNextEntry) {
    start({0, 10 * HOUR});
    std::string before = add();
    wall_secs += YEAR;
    std::string first = add(), second = add();
    wall_secs -= YEAR;
    std::string after = add();
    EXPECT_EQ(ids(), (Ids{after, second, first, before}));
    // The order holds when the time of the jump has come.
    wall_secs += 2 * YEAR;
    EXPECT_EQ(ids(), (Ids{after, second, first, before}));
    wall_secs -= 2 * YEAR;

    pass(9 * HOUR);
    EXPECT_EQ(sweep(), 1);
    EXPECT_EQ(ids().size(), 4u);
    pass(2 * HOUR);
    EXPECT_EQ(sweep(), 1);
    EXPECT_TRUE(store.objects.empty()) << store.objects.begin()->first;
}

TEST_F(Catalog, PartsWithoutASummaryGoOnlyAfterHours) {
    std::string whole = add(), abandoned = new_id(), live = new_id();
    store.put("bodies/" + abandoned, "");
    store.put("bodies/" + live, "");
    pending = {live};
    pass(5 * HOUR);
    EXPECT_EQ(sweep(), 1);
    EXPECT_TRUE(has("bodies", abandoned));
    pass(2 * HOUR);
    EXPECT_EQ(sweep(), 1);
    EXPECT_FALSE(has("bodies", abandoned));
    EXPECT_TRUE(has("bodies", whole) && has("bodies", live));
    EXPECT_EQ(expired_count, 0u);
}

TEST_F(Catalog, PartsStayIfTheirSummaryArrivesDuringTheSweep) {
    std::string late = new_id();
    store.put("bodies/" + late, "");
    pass(7 * HOUR);
    bool has_listed_parts = false;
    store.after_listing = [&](const std::string &directory) {
        if (has_listed_parts)
            store.put("summaries/" + late, "");
        has_listed_parts |= directory == "bodies";
    };
    EXPECT_EQ(sweep(), 1);
    EXPECT_TRUE(has("summaries", late) && has("bodies", late));
}

TEST_F(Catalog, ASweepIsDueEveryFiveMinutesAndMoreOftenForAShortAgeLimit) {
    for (auto [max_age_secs, interval_secs] : {std::pair{0u, 300}, {86400u, 300}, {40u, 10}}) {
        start({0, max_age_secs});
        EXPECT_EQ(sweep(), 1);
        pass(interval_secs - 1);
        EXPECT_EQ(sweep(), 0);
        pass(1);
        EXPECT_EQ(sweep(), 1);
    }
}

TEST_F(Catalog, ANewEntryBringsASweepAfterARestOfNineTimesTheLast) {
    store.after_listing = [](const std::string &directory) { pass(directory == "bodies" ? 2 : 0); };
    EXPECT_EQ(sweep(), 1);
    add();
    pass(16);
    EXPECT_EQ(sweep(), 0);
    pass(1);
    EXPECT_EQ(sweep(), 1);
    pass(100);
    EXPECT_EQ(sweep(), 0);
}

TEST_F(Catalog, EachSummaryIsReadOnceForAllCountsAndSweeps) {
    add();
    add();
    EXPECT_EQ(count(), std::pair(2, 20));
    EXPECT_EQ(sweep(), 1);
    EXPECT_EQ(count(), std::pair(2, 20));
    EXPECT_EQ(store.open_count, 2);
}

TEST_F(Catalog, AGreatManyEntriesAreCountedOnlyByTheSweeps) {
    for (int i = 0; i < 1001; i++)
        add(1);
    EXPECT_EQ(sweep(), 1);
    add(1);
    EXPECT_EQ(count(), std::pair(1001, 1001));
    EXPECT_EQ(sweep(), 1);
    EXPECT_EQ(count(), std::pair(1002, 1002));
}

} // namespace
