#version 450
// Reads one buffer and changes another, so that any wrong order shows.
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer Source { uint source[]; };
layout(binding = 1) buffer Target { uint target[]; };
layout(push_constant) uniform Constants { uint count; uint factor; };

void main() {
    uint i = gl_GlobalInvocationID.x;
    if (i < count)
        target[i] = target[i] * factor + source[i];
}
