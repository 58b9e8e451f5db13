// Buffers: zeros, limits, views, guards and sharing.
#include <sys/mman.h>

#include <future>

#include "services/gpu/check/rig.hh"

namespace {

constexpr uint64_t MIB = 1 << 20;

using Buffers = EachProfile;
ON_EACH_PROFILE(Buffers);

TEST_P(Buffers, HoldZerosWhereOthersWere) {
    for (auto memory : {KILN_GPU_MEMORY_DEVICE, KILN_GPU_MEMORY_HOST, KILN_GPU_MEMORY_SHARED}) {
        Buffer keeps_the_block = buffer(1, memory);
        for (size_t size : {1U, 1001U, 70000U, 17U << 20}) {
            buffer_of(Bytes(size, 0xee), memory);
            EXPECT_TRUE(read(buffer(size, memory)) == Bytes(size)) << size;
        }
    }
}

TEST_P(Buffers, LargeTransfersGoThroughTheRingAtAnyOffset) {
    Bytes bytes = noise(40 * MIB + 3);
    Buffer large = buffer(bytes.size() + 2);
    ASSERT_OK(kiln_gpu_write({large, 1, bytes.size()}, bytes.data(), 0));
    bytes.insert(bytes.begin(), 0);
    bytes.push_back(0);
    EXPECT_TRUE(read(large) == bytes);
    EXPECT_EQ(stats().submissions, 2U);
    EXPECT_EQ(stats().live_bytes, bytes.size());
}

TEST_P(Buffers, AnImportSharesTheBytesOfItsExport) {
    const struct kiln_gpu_device *device = kiln_gpu_device_of(gpu);
    kiln_gpu_options settings = options();
    Gpu other;
    ASSERT_OK(kiln_gpu_open(&settings, other.out()));
    for (auto sharing :
         {KILN_GPU_SHARING_DMA_BUF, KILN_GPU_SHARING_OPAQUE_FD, KILN_GPU_SHARING_HOST_MEMORY}) {
        kiln_gpu_buffer_options wish = {KILN_GPU_MEMORY_SHARED, sharing};
        Buffer exported, imported;
        if (!device->supports_sharing[sharing]) {
            EXPECT_FAILS(kiln_gpu_buffer_new(gpu, 5000, &wish, exported.out()), ENOSYS,
                         "not share");
            continue;
        }
        ASSERT_OK(kiln_gpu_buffer_new(gpu, 5000, &wish, exported.out()));
        kiln_gpu_handle handle;
        int fd;
        ASSERT_OK(kiln_gpu_buffer_export(exported, &handle, &fd));
        EXPECT_EQ(handle.sharing, sharing);
        // With the padding, which whoever has the descriptor can reach.
        handle.size = handle.allocation_bytes;
        ASSERT_OK(kiln_gpu_buffer_import(other, &handle, fd, nullptr, imported.out()));
        EXPECT_EQ(close(fd), 0);
        Bytes bytes = noise(5000);
        ASSERT_OK(kiln_gpu_write(kiln_gpu_view_of(exported), bytes.data(), 0));
        exported.reset();
        bytes.resize(handle.size);
        EXPECT_TRUE(read(imported) == bytes) << sharing;
    }
}

TEST_P(Buffers, TheBestWayOfSharingIsTheDefault) {
    kiln_gpu_sharing sharing = gpu_buffer_info(buffer(1, KILN_GPU_MEMORY_SHARED)).sharing;
    const bool *supported = kiln_gpu_device_of(gpu)->supports_sharing;
    EXPECT_EQ(std::find(supported + 1, supported + KILN_GPU_SHARING_COUNT, true) - supported,
              sharing);
    if (GetParam().features) {
        EXPECT_EQ(sharing, GetParam().features & LAYER_DMA_BUF ? KILN_GPU_SHARING_DMA_BUF
                                                               : KILN_GPU_SHARING_HOST_MEMORY);
    }
}

using Memory = On<AS_IT_IS>;

TEST_F(Memory, AnExhaustedBudgetIsRefusedAndComesBack) {
    kiln_gpu_options settings = options();
    settings.budget_bytes = 8 * MIB;
    reopen(settings);
    Buffer most = buffer(7 * MIB), rest = buffer(MIB, KILN_GPU_MEMORY_HOST);
    EXPECT_FAILS(kiln_gpu_buffer_new(gpu, 1, nullptr, Buffer().out()), ENOBUFS,
                 "the budget of 8.0 MiB is exhausted");
    EXPECT_EQ(stats().allocations, 2U);
    most.reset();
    EXPECT_TRUE(buffer(7 * MIB));
    EXPECT_EQ(stats().peak_bytes, 8 * MIB);
    EXPECT_FAILS(kiln_gpu_buffer_new(gpu, UINT64_MAX, nullptr, Buffer().out()), EFBIG, "limit");
    EXPECT_FAILS(kiln_gpu_buffer_new(gpu, 0, nullptr, Buffer().out()), EINVAL, "at least one byte");
}

TEST_F(Memory, AReservationIsKeptForItsHolder) {
    kiln_gpu_options settings = options();
    settings.budget_bytes = 8 * MIB;
    reopen(settings);
    Quota reservation, within, plain;
    ASSERT_OK(kiln_gpu_quota_reserve(gpu, 6 * MIB, reservation.out()));
    ASSERT_OK(kiln_gpu_quota_new(gpu, reservation, 100 * MIB, within.out()));
    ASSERT_OK(kiln_gpu_quota_new(gpu, nullptr, MIB, plain.out()));
    EXPECT_FAILS(kiln_gpu_quota_reserve(gpu, 3 * MIB, Quota().out()), ENOBUFS, "2.0 MiB is left");
    EXPECT_FAILS(kiln_gpu_buffer_new(gpu, 3 * MIB, nullptr, Buffer().out()), ENOBUFS, "budget");
    kiln_gpu_buffer_options wish = {KILN_GPU_MEMORY_DEVICE, KILN_GPU_SHARING_BEST, plain};
    EXPECT_FAILS(kiln_gpu_buffer_new(gpu, MIB + 1, &wish, Buffer().out()), EDQUOT,
                 "quota of 1.0 MiB");
    Buffer inside = buffer(4 * MIB, KILN_GPU_MEMORY_DEVICE, within);
    wish.quota = within;
    EXPECT_FAILS(kiln_gpu_buffer_new(gpu, 3 * MIB, &wish, Buffer().out()), EDQUOT, "reservation");
    EXPECT_EQ(kiln_gpu_quota_usage(gpu, nullptr).used_bytes, 6 * MIB);
    reservation.reset();
    EXPECT_EQ(kiln_gpu_quota_usage(gpu, nullptr).used_bytes, 4 * MIB);
    inside.reset();
    EXPECT_EQ(kiln_gpu_quota_usage(gpu, nullptr).used_bytes, 0U);
}

TEST_F(Memory, ViewsAreChecked) {
    Buffer host = buffer(100, KILN_GPU_MEMORY_HOST);
    kiln_gpu_view part, inner;
    ASSERT_OK(kiln_gpu_view_slice(kiln_gpu_view_of(host), 10, 50, &part));
    ASSERT_OK(kiln_gpu_view_slice(part, 45, 5, &inner));
    EXPECT_EQ(inner.offset, 55U);
    EXPECT_FAILS(kiln_gpu_view_slice(part, 45, 6, &inner), ERANGE, "for a view of 50 bytes");
    char bytes[200];
    for (kiln_gpu_view view : {kiln_gpu_view{host, 0, 101},
                               kiln_gpu_view{host, 101, 1},
                               kiln_gpu_view{host, 4, UINT64_MAX - 3},
                               {host, UINT64_MAX, 2}}) {
        EXPECT_FAILS(kiln_gpu_read(view, bytes, 0), ERANGE,
                     "out of range for a buffer of 100 bytes");
        EXPECT_FAILS(kiln_gpu_guard_take(view, KILN_GPU_READ, 0, Guard().out()), ERANGE, "range");
        EXPECT_FAILS(try_prepare({fill(view, 0)}), ERANGE, "node 0: target: ");
    }
    EXPECT_FAILS(kiln_gpu_read({host, 100, 0}, bytes, 0), ERANGE, "empty");
    EXPECT_FAILS(kiln_gpu_read({}, bytes, 0), EINVAL, "no buffer");
}

TEST_F(Memory, ThereAreManyReadersOrOneWriter) {
    Buffer host = buffer(100, KILN_GPU_MEMORY_HOST);
    kiln_gpu_view view = kiln_gpu_view_of(host);
    Guard first, second, writer;
    ASSERT_OK(kiln_gpu_guard_take(view, KILN_GPU_READ, 0, first.out()));
    ASSERT_OK(kiln_gpu_guard_take(view, KILN_GPU_READ, 0, second.out()));
    EXPECT_FAILS(kiln_gpu_guard_take(view, KILN_GPU_WRITE, 0, writer.out()), EBUSY, "in use");
    EXPECT_FAILS(kiln_gpu_guard_take(view, KILN_GPU_WRITE, 1000, writer.out()), ETIMEDOUT,
                 "in use");
    auto waiting = std::async(std::launch::async, kiln_gpu_guard_take, view, KILN_GPU_WRITE,
                              KILN_GPU_FOREVER, writer.out());
    // Once the writer waits, new readers come after it.
    EXPECT_TRUE(eventually(
        [&] { return kiln_gpu_guard_take(view, KILN_GPU_READ, 0, Guard().out()) == -EBUSY; }));
    first.reset();
    second.reset();
    EXPECT_EQ(waiting.get(), 0);
    EXPECT_FAILS(kiln_gpu_guard_take({host, 99, 1}, KILN_GPU_READ, 0, first.out()), EBUSY,
                 "in use");
    EXPECT_FAILS(kiln_gpu_buffer_free(host), EBUSY, "guard");
    EXPECT_FAILS(kiln_gpu_guard_take(kiln_gpu_view_of(buffer(1)), KILN_GPU_READ, 0, first.out()),
                 EINVAL, "not host-visible");
}

TEST_F(Memory, ASealedBufferCanOnlyBeRead) {
    Buffer sealed = buffer_of(noise(256)), other = buffer(256);
    kiln_gpu_buffer_seal(sealed);
    EXPECT_FAILS(kiln_gpu_write({sealed, 0, 1}, "", 0), EPERM, "read-only");
    EXPECT_FAILS(try_prepare({transfer(KILN_GPU_COPY, other, sealed)}), EPERM, "read-only");
    run({transfer(KILN_GPU_COPY, sealed, other)});
    EXPECT_EQ(read(other), noise(256));
}

TEST_F(Memory, AMemfdOfTheCallersIsImported) {
    if (!kiln_gpu_device_of(gpu)->supports_sharing[KILN_GPU_SHARING_HOST_MEMORY])
        GTEST_SKIP() << "this machine lacks a device that imports host memory";
    Bytes bytes = noise(MIB);
    int fd = memfd_create("", MFD_ALLOW_SEALING), unsealable = memfd_create("", 0);
    ASSERT_EQ(write(fd, bytes.data(), MIB), (ssize_t)MIB);
    kiln_gpu_handle handle = {KILN_GPU_SHARING_HOST_MEMORY, 0, MIB + 1};
    Buffer imported, target = buffer(MIB);
    EXPECT_FAILS(kiln_gpu_buffer_import(gpu, &handle, fd, nullptr, imported.out()), ERANGE, "has");
    handle.size = MIB;
    EXPECT_FAILS(kiln_gpu_buffer_import(gpu, &handle, unsealable, nullptr, imported.out()), EINVAL,
                 "MFD_ALLOW_SEALING");
    ASSERT_OK(kiln_gpu_buffer_import(gpu, &handle, fd, nullptr, imported.out()));
    EXPECT_EQ(ftruncate(fd, 0), -1);
    run({transfer(KILN_GPU_UPLOAD, imported, target)});
    EXPECT_TRUE(read(target) == bytes);
    EXPECT_EQ(stats().imports, 1U);
    close(fd);
    close(unsealable);
}

TEST_F(Memory, AForeignHandleIsRefused) {
    if (!kiln_gpu_device_of(gpu)->supports_sharing[KILN_GPU_SHARING_OPAQUE_FD])
        GTEST_SKIP() << "this machine lacks a device with opaque descriptors";
    kiln_gpu_buffer_options wish = {KILN_GPU_MEMORY_SHARED, KILN_GPU_SHARING_OPAQUE_FD};
    Buffer shared;
    ASSERT_OK(kiln_gpu_buffer_new(gpu, 100, &wish, shared.out()));
    kiln_gpu_handle good;
    int fd;
    EXPECT_FAILS(kiln_gpu_buffer_export(buffer(1), &good, &fd), EINVAL, "only a shared buffer");
    ASSERT_OK(kiln_gpu_buffer_export(shared, &good, &fd));
    auto import = [&](const kiln_gpu_handle &handle, int given) {
        return kiln_gpu_buffer_import(gpu, &handle, given, nullptr, Buffer().out());
    };
    kiln_gpu_handle handle = good;
    handle.device_uuid[0] ^= 1;
    EXPECT_FAILS(import(handle, fd), EINVAL, "of another device or driver");
    handle = good;
    handle.size = 100 * MIB;
    EXPECT_FAILS(import(handle, fd), EINVAL, "not those of an export");
    int junk = memfd_create("", 0);
    EXPECT_LT(import(good, junk), 0);
    EXPECT_EQ(close(junk), 0);
    EXPECT_FAILS(import(good, -1), EBADF, "import");
    EXPECT_EQ(stats().imports, 0U);
    EXPECT_EQ(stats().live_bytes, 100U);
    close(fd);
}

using Blocks = On<STEERED>;

TEST_F(Blocks, HoldManySmallBuffersOfOneQuota) {
    std::vector<Buffer> buffers(1000);
    for (int i = 0; i < 1000; i++)
        buffers[i] = buffer_of(noise(1000, i), KILN_GPU_MEMORY_HOST);
    uint32_t block_count = control->allocation_count;
    EXPECT_LE(block_count, 4U);
    for (int i = 0; i < 1000; i += 2)
        buffers[i].reset();
    for (int i = 0; i < 1000; i += 2)
        buffers[i] = buffer_of(noise(1000, i), KILN_GPU_MEMORY_HOST);
    EXPECT_EQ(control->allocation_count, block_count);
    for (int i = 0; i < 1000; i++)
        EXPECT_EQ(read(buffers[i]), noise(1000, i));
    Quota other;
    ASSERT_OK(kiln_gpu_quota_new(gpu, nullptr, MIB, other.out()));
    Buffer apart = buffer(1, KILN_GPU_MEMORY_HOST, other);
    EXPECT_EQ(control->allocation_count, block_count + 1);
}

TEST_F(Blocks, StayFewAtTheEndOfAQuota) {
    Quota quota;
    ASSERT_OK(kiln_gpu_quota_new(gpu, nullptr, 8 * MIB, quota.out()));
    std::vector<Buffer> buffers;
    buffers.push_back(buffer(8 * MIB - 900 * 1024, KILN_GPU_MEMORY_HOST, quota));
    for (int i = 0; i < 800; i++)
        buffers.push_back(buffer(1024, KILN_GPU_MEMORY_HOST, quota));
    EXPECT_LE(control->allocation_count, 10U);
}

TEST_F(Blocks, ADriverOutOfMemoryCostsNothing) {
    Buffer only = buffer(20 * MIB);
    control->max_allocation_count = 1;
    EXPECT_FAILS(kiln_gpu_buffer_new(gpu, 1, nullptr, Buffer().out()), ENOMEM, "out of memory");
    EXPECT_FAILS(kiln_gpu_write({only, 0, 1}, "x", 0), ENOMEM, "out of memory");
    EXPECT_EQ(kiln_gpu_quota_usage(gpu, nullptr).used_bytes, 20 * MIB);
    control->max_allocation_count = 0;
    EXPECT_OK(kiln_gpu_write({only, 0, 1}, "x", 0));
}

} // namespace
