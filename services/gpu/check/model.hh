// The runtime as its header describes it, on the CPU and one step at a time.
#pragma once

#include <map>
#include <set>

#include "services/gpu/check/rig.hh"

class Model {
  public:
    Model(const struct kiln_gpu_device &device, uint64_t staging_bytes)
        : atom_(device.cache_atom_bytes), chunk_bytes_(staging_bytes / 4) {}

    void allocate(kiln_gpu_buffer *buffer);
    void import(kiln_gpu_buffer *buffer, const Bytes &bytes);
    void free(kiln_gpu_buffer *buffer);
    // The host's access, by a guard or through the ring.
    uint8_t *access(kiln_gpu_view view, kiln_gpu_access access);
    // Returns whether the nodes are free of cycles.
    bool prepare(const std::vector<kiln_gpu_node> &nodes);
    void replay(const std::vector<kiln_gpu_node> &nodes);
    void cancel();

    const kiln_gpu_stats &stats() const {
        return stats_;
    }

  private:
    uint8_t *at(kiln_gpu_view view) {
        return contents_.at(view.buffer).data() + view.offset;
    }
    void add(kiln_gpu_buffer *buffer, const Bytes &bytes);
    void use_lane(kiln_gpu_node_kind kind);
    void count_copy(kiln_gpu_node_kind kind, uint64_t size);
    void maintain(uint64_t offset, uint64_t size);

    uint64_t atom_;
    uint64_t chunk_bytes_;
    std::map<kiln_gpu_buffer *, Bytes> contents_;
    std::set<kiln_gpu_node_kind> lanes_;
    kiln_gpu_stats stats_ = {};
};

// All 13, by name.
std::map<std::string, uint64_t> counters_of(const kiln_gpu_stats &stats);

bool overlap(kiln_gpu_view a, kiln_gpu_view b);
