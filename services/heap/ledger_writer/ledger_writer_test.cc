#include <gtest/gtest.h>

#include <map>
#include <random>

#include "libs/testing/scratch.hh"

extern "C" {
#include "services/heap/ledger_writer/blocks.h"
#include "services/heap/ledger_writer/regions.h"
}

namespace {

constexpr uint64_t kPage = 4096;

struct LedgerWriter : testing::Test {
    Scratch scratch;
    struct ledger ledger = {};
    std::mt19937 random{1};

    void SetUp() override {
        ledger_header header;
        ledger_header_init(&header, 1, "app", nullptr);
        ASSERT_EQ(ledger_open(&ledger, (scratch / "").c_str(), &header, 0, 0), 0);
    }

    void TearDown() override {
        ledger_cleanup(&ledger);
    }

    uint32_t stack(account kind, uint64_t address) {
        uint64_t frames[] = {frame_of(1, address), frame_of(1, 7)};
        return ledger_find_stack(&ledger, kind, frames, 2);
    }

    uint64_t at_peak(uint32_t id) {
        const tally *own = ledger_tally(&ledger, id);
        bool is_kept = own->peak_epoch == ledger.header->accounts[ACCOUNT_HEAP].total.peak_epoch;
        return is_kept ? own->peak.bytes : own->retained.bytes;
    }
};

TEST_F(LedgerWriter, BlocksAreAMap) {
    struct blocks table = {};
    std::map<uint64_t, uint64_t> model;
    for (uint64_t turn = 0; turn < 200000; turn++) {
        block found, fresh = block_of(16 + 16 * (random() % 3000), turn, 1, 0, 0);
        ASSERT_EQ(blocks_take(&table, fresh.address, &found), model.count(fresh.address) > 0);
        if (model.count(fresh.address))
            ASSERT_EQ(found.bytes, model.extract(fresh.address).mapped());
        else if (blocks_put(&table, &fresh))
            model[fresh.address] = turn;
    }
    EXPECT_EQ(table.count, model.size());
    blocks_cleanup(&table);
}

TEST_F(LedgerWriter, RegionsAgreeWithAMapOfPages) {
    struct regions table = {};
    std::map<uint64_t, uint32_t> owners;
    for (int turn = 0; turn < 5000; turn++) {
        uint64_t first = 1 + random() % 2000, count = 1 + random() % 12;
        uint32_t id = random() % 2 ? stack(ACCOUNT_MAPPED, random() % 5) : 0;
        if (id)
            regions_add(&table, &ledger, block_of(first * kPage, count * kPage - 1, 1, id, 0), 0);
        else
            regions_remove(&table, &ledger, first * kPage, count * kPage - 1, 0);
        for (uint64_t page = first; page < first + count; page++)
            owners[page] = id;
    }
    std::map<uint32_t, uint64_t> expected;
    for (auto [page, id] : owners)
        expected[id] += kPage;
    expected.erase(0);
    ASSERT_EQ(expected.size(), 5U);
    for (auto [id, bytes] : expected)
        EXPECT_EQ(ledger_tally(&ledger, id)->retained.bytes, bytes);
    regions_remove(&table, &ledger, 0, 3000 * kPage, 0);
    amount left = ledger.header->accounts[ACCOUNT_MAPPED].total.retained;
    EXPECT_EQ(left.bytes + left.count + table.count, 0U);
    regions_cleanup(&table);
}

TEST_F(LedgerWriter, EachStackKnowsWhatItHeldAtThePeak) {
    std::vector<block> live;
    std::map<uint32_t, uint64_t> now, peak;
    uint64_t total = 0, most = 0;
    for (int turn = 0; turn < 5000; turn++) {
        if (live.empty() || random() % 2) {
            live.push_back(block_of(1, random() % 1000, 1, stack(ACCOUNT_HEAP, random() % 20), 0));
            ledger_count_allocation(&ledger, ACCOUNT_HEAP, &live.back(), 0);
            now[live.back().stack] += live.back().bytes, total += live.back().bytes;
        } else {
            std::swap(live[random() % live.size()], live.back());
            ledger_count_free(&ledger, ACCOUNT_HEAP, &live.back(), true, 0);
            now[live.back().stack] -= live.back().bytes, total -= live.back().bytes;
            live.pop_back();
        }
        if (total > most)
            most = total, peak = now;
        for (auto [id, bytes] : now)
            ASSERT_EQ(at_peak(id), peak[id]) << turn;
    }
}

TEST_F(LedgerWriter, TheTimelineWidensAndKeepsItsSpikes) {
    constexpr int64_t kDay = 86400'000'000'000;
    block spike = block_of(1, 900, 1, stack(ACCOUNT_HEAP, 1), 0),
          rest = block_of(2, 5, 1, spike.stack, 0);
    ledger_count_allocation(&ledger, ACCOUNT_HEAP, &spike, 1000);
    ledger_count_free(&ledger, ACCOUNT_HEAP, &spike, true, 5'000'000);
    ledger_count_allocation(&ledger, ACCOUNT_HEAP, &rest, kDay);
    const auto *timeline = reinterpret_cast<const ledger_timeline *>(ledger.header + 1);
    uint64_t place = kDay / timeline->slot_ns;
    ASSERT_TRUE(place >= TIMELINE_SLOTS / 2 && place < TIMELINE_SLOTS);
    EXPECT_EQ(timeline->slots[0][ACCOUNT_HEAP].most, 901U);
    EXPECT_EQ(timeline->slots[0][ACCOUNT_HEAP].last, 1U);
    EXPECT_EQ(timeline->slots[place][ACCOUNT_HEAP].last, 6U);
}

} // namespace
