#include "services/gpu/check/model.hh"

std::map<std::string, uint64_t> counters_of(const kiln_gpu_stats &stats) {
#define COUNTER(name) \
    { #name, stats.name }
    return {COUNTER(native_graphs_prepared),
            COUNTER(copy_streams_created),
            COUNTER(allocations),
            COUNTER(imports),
            COUNTER(submissions),
            COUNTER(completions),
            COUNTER(copied_bytes),
            COUNTER(uploaded_bytes),
            COUNTER(downloaded_bytes),
            COUNTER(device_copied_bytes),
            COUNTER(cache_maintenance_bytes),
            COUNTER(live_bytes),
            COUNTER(peak_bytes)};
}

bool overlap(kiln_gpu_view a, kiln_gpu_view b) {
    return a.buffer && a.buffer == b.buffer && a.offset < b.offset + b.size &&
           b.offset < a.offset + a.size;
}

void Model::add(kiln_gpu_buffer *buffer, const Bytes &bytes) {
    contents_[buffer] = bytes;
    stats_.live_bytes += bytes.size();
    stats_.peak_bytes = std::max(stats_.peak_bytes, stats_.live_bytes);
}

void Model::use_lane(kiln_gpu_node_kind kind) {
    lanes_.insert(kind == KILN_GPU_UPLOAD || kind == KILN_GPU_DOWNLOAD ? kind : KILN_GPU_COPY);
    stats_.copy_streams_created = lanes_.size();
}

void Model::count_copy(kiln_gpu_node_kind kind, uint64_t size) {
    stats_.copied_bytes += size;
    (kind == KILN_GPU_UPLOAD     ? stats_.uploaded_bytes
     : kind == KILN_GPU_DOWNLOAD ? stats_.downloaded_bytes
                                 : stats_.device_copied_bytes) += size;
}

void Model::maintain(uint64_t offset, uint64_t size) {
    if (atom_)
        stats_.cache_maintenance_bytes +=
            ((offset + size - 1) / atom_ - offset / atom_ + 1) * atom_;
}

void Model::allocate(kiln_gpu_buffer *buffer) {
    kiln_gpu_buffer_info info = gpu_buffer_info(buffer);
    add(buffer, Bytes(info.size));
    stats_.allocations++;
    if (info.memory == KILN_GPU_MEMORY_HOST)
        maintain(0, (info.size + 255) / 256 * 256);
    if (!info.is_host_visible)
        use_lane(KILN_GPU_UPLOAD);
}

void Model::import(kiln_gpu_buffer *buffer, const Bytes &bytes) {
    add(buffer, bytes);
    stats_.imports++;
}

void Model::free(kiln_gpu_buffer *buffer) {
    stats_.live_bytes -= contents_.at(buffer).size();
    contents_.erase(buffer);
}

uint8_t *Model::access(kiln_gpu_view view, kiln_gpu_access access) {
    kiln_gpu_buffer_info info = gpu_buffer_info(view.buffer);
    for (int i = 0; i <= (access == KILN_GPU_WRITE) && info.memory == KILN_GPU_MEMORY_HOST; i++)
        maintain(view.offset, view.size);
    if (info.is_host_visible)
        return at(view);
    kiln_gpu_node_kind kind = access == KILN_GPU_WRITE ? KILN_GPU_UPLOAD : KILN_GPU_DOWNLOAD;
    use_lane(kind);
    count_copy(kind, view.size);
    for (uint64_t done = 0; done < view.size; done += chunk_bytes_)
        maintain(0, std::min(chunk_bytes_, view.size - done));
    stats_.submissions++;
    stats_.completions++;
    return at(view);
}

static kiln_gpu_view read_by(const kiln_gpu_node &node) {
    return node.kind == KILN_GPU_COMPUTE ? node.bindings[0] : node.source;
}

static kiln_gpu_view written_by(const kiln_gpu_node &node) {
    return node.kind == KILN_GPU_COMPUTE ? node.bindings[1] : node.target;
}

static bool conflict(const kiln_gpu_node &a, const kiln_gpu_node &b) {
    return overlap(written_by(a), written_by(b)) || overlap(written_by(a), read_by(b)) ||
           overlap(read_by(a), written_by(b));
}

bool Model::prepare(const std::vector<kiln_gpu_node> &nodes) {
    size_t count = nodes.size();
    std::vector<uint64_t> follows(count); // a bit for each node
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < i; j++)
            follows[i] |= (uint64_t)conflict(nodes[i], nodes[j]) << j;
        for (uint32_t j = 0; j < nodes[i].after_count; j++)
            follows[i] |= UINT64_C(1) << nodes[i].after[j];
    }
    for (size_t via = 0; via < count; via++)
        for (uint64_t &set : follows)
            set |= set >> via & 1 ? follows[via] : 0;
    for (size_t i = 0; i < count; i++)
        if (follows[i] >> i & 1)
            return false;
    for (const kiln_gpu_node &node : nodes)
        use_lane(node.kind);
    stats_.native_graphs_prepared++;
    return true;
}

void Model::replay(const std::vector<kiln_gpu_node> &nodes) {
    for (const kiln_gpu_node &node : nodes) {
        uint8_t *target = at(written_by(node));
        uint64_t size = written_by(node).size;
        if (node.kind == KILN_GPU_FILL) {
            std::fill_n((uint32_t *)target, size / 4, node.pattern);
        } else if (node.kind == KILN_GPU_COMPUTE) {
            const auto *constants = (const MixConstants *)node.constants;
            const auto *source = (const uint32_t *)at(read_by(node));
            for (uint32_t i = 0, *words = (uint32_t *)target; i < constants->count; i++)
                words[i] = words[i] * constants->factor + source[i];
        } else {
            memcpy(target, at(node.source), size);
            count_copy(node.kind, size);
        }
    }
    stats_.submissions++;
    stats_.completions++;
}

void Model::cancel() {
    stats_.submissions++;
    stats_.completions++;
}
