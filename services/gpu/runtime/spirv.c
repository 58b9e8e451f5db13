#include "services/gpu/runtime/spirv.h"

#include <spirv/unified1/spirv.h>
#include <sys/param.h>

#define UNKNOWN UINT32_MAX

enum {
    MAX_ID = 1 << 22,       /* the specification's limit */
    LAST_VERSION = 0x10500, /* that Vulkan 1.2 takes */
};

/* What is known of an id. Decorations come before types, and those before their variables. */
struct object {
    uint32_t pointee;
    uint32_t binding;
    uint32_t read_only_member_count;
    uint32_t bytes;       /* of a type, up to UNKNOWN */
    uint32_t stride;      /* of an array, if it has a layout */
    uint32_t last_member; /* by its offset, in a struct that has a layout */
    uint32_t last_offset;
    uint32_t value; /* of a constant */
    bool has_value : 1;
    bool is_group_size : 1;
    bool has_binding : 1;
    bool is_in_other_set : 1;
    bool is_read_only : 1;
    bool is_struct : 1;
    bool is_buffer_block : 1;
};

struct reading {
    const char *entry_point;
    uint32_t entry_id;
    struct object *objects;
    uint32_t bound;
    struct spirv_interface interface;
};

static uint32_t take_word(struct cursor *cursor) {
    return (uint32_t)cursor_fixed(cursor, sizeof(uint32_t));
}

static struct object *take_object(const struct reading *reading, struct cursor *operands) {
    uint32_t id = take_word(operands);
    operands->failed |= id >= reading->bound;
    return &reading->objects[operands->failed ? 0 : id];
}

static int read_capability(struct reading *reading, uint32_t capability) {
    reading->interface.needs_float64 |= capability == SpvCapabilityFloat64;
    reading->interface.needs_int64 |= capability == SpvCapabilityInt64;
    reading->interface.needs_int16 |= capability == SpvCapabilityInt16;
    switch (capability) {
    case SpvCapabilityMatrix:
    case SpvCapabilityShader:
    case SpvCapabilityFloat64:
    case SpvCapabilityInt64:
    case SpvCapabilityInt16:
    case SpvCapabilityGroupNonUniform:
        return 0;
    default:
        return fail(-ENOSYS, "the shader needs SPIR-V's capability %u, which the runtime lacks",
                    capability);
    }
}

static void read_entry_point(struct reading *reading, struct cursor *operands) {
    uint32_t model = take_word(operands);
    uint32_t id = take_word(operands);
    if (strcmp(cursor_text(operands), reading->entry_point) == 0 &&
        model == SpvExecutionModelGLCompute)
        reading->entry_id = id;
}

static void read_mode(struct reading *reading, struct cursor *operands) {
    if (take_word(operands) == reading->entry_id &&
        take_word(operands) == SpvExecutionModeLocalSize)
        for (int i = 0; i < 3; i++)
            reading->interface.group_size[i] = take_word(operands);
}

static void read_decoration(struct reading *reading, struct cursor *operands) {
    struct object *object = take_object(reading, operands);
    uint32_t decoration = take_word(operands);
    object->is_read_only |= decoration == SpvDecorationNonWritable;
    object->is_buffer_block |= decoration == SpvDecorationBufferBlock;
    if (decoration == SpvDecorationBuiltIn)
        object->is_group_size = take_word(operands) == SpvBuiltInWorkgroupSize;
    if (decoration == SpvDecorationArrayStride)
        object->stride = take_word(operands);
    if (decoration == SpvDecorationDescriptorSet)
        object->is_in_other_set = take_word(operands) != 0;
    if (decoration == SpvDecorationBinding) {
        object->binding = take_word(operands);
        object->has_binding = true;
    }
}

/* Compilers list members in order. Out of order they go uncounted, and so count as written. */
static void read_member_decoration(struct reading *reading, struct cursor *operands) {
    struct object *object = take_object(reading, operands);
    uint32_t member = take_word(operands);
    uint32_t decoration = take_word(operands);
    if (decoration == SpvDecorationNonWritable && member == object->read_only_member_count)
        object->read_only_member_count++;
    uint32_t offset = decoration == SpvDecorationOffset ? take_word(operands) : 0;
    if (offset > object->last_offset) {
        object->last_offset = offset;
        object->last_member = member;
    }
}

static uint32_t saturate(uint64_t bytes) {
    return (uint32_t)MIN(bytes, UNKNOWN);
}

static uint32_t take_value(struct reading *reading, struct cursor *operands) {
    const struct object *constant = take_object(reading, operands);
    return constant->has_value ? constant->value : UNKNOWN;
}

static void read_struct(struct reading *reading, struct object *type, struct cursor *operands) {
    type->is_struct = true;
    uint32_t count = 0;
    for (; operands->rest.size && !operands->failed; count++) {
        uint64_t bytes = take_object(reading, operands)->bytes;
        if (!type->last_offset || count == type->last_member)
            type->bytes = saturate(bytes + (type->last_offset ?: type->bytes));
    }
    type->is_read_only = type->read_only_member_count == count;
}

static void read_type(struct reading *reading, uint32_t opcode, struct cursor *operands) {
    struct object *type = take_object(reading, operands);
    if (opcode == SpvOpTypeBool) {
        type->bytes = sizeof(uint32_t);
    } else if (opcode == SpvOpTypeInt || opcode == SpvOpTypeFloat) {
        type->bytes = take_word(operands) / 8;
    } else if (opcode == SpvOpTypeVector || opcode == SpvOpTypeMatrix) {
        uint64_t part = take_object(reading, operands)->bytes;
        /* A column of three takes the room of four. */
        part += opcode == SpvOpTypeMatrix && part % 3 == 0 ? part / 3 : 0;
        type->bytes = saturate((uint64_t)saturate(part) * take_word(operands));
    } else if (opcode == SpvOpTypeArray) {
        uint64_t item = take_object(reading, operands)->bytes;
        type->bytes = saturate((type->stride ?: item) * take_value(reading, operands));
    } else if (opcode == SpvOpTypeStruct) {
        read_struct(reading, type, operands);
    } else if (opcode == SpvOpTypePointer) {
        take_word(operands);
        type->pointee = (uint32_t)(take_object(reading, operands) - reading->objects);
    }
}

/* Nothing is specialized, so each has its default. */
static void read_constant(struct reading *reading, bool is_composite, struct cursor *operands) {
    take_word(operands);
    struct object *constant = take_object(reading, operands);
    constant->has_value = !is_composite;
    if (!is_composite)
        constant->value = take_word(operands);
    for (int i = 0; i < 3 && constant->is_group_size; i++)
        reading->interface.group_size[i] = take_value(reading, operands);
}

static int read_variable(struct reading *reading, struct cursor *operands) {
    const struct object *type = &reading->objects[take_object(reading, operands)->pointee];
    const struct object *variable = take_object(reading, operands);
    uint32_t storage = take_word(operands);
    if (storage == SpvStorageClassWorkgroup)
        reading->interface.workgroup_bytes += type->bytes;
    if (storage == SpvStorageClassPushConstant && type->bytes > KILN_GPU_MAX_CONSTANT_BYTES)
        return fail(-EFBIG, "the shader's push constants have more than %d bytes",
                    KILN_GPU_MAX_CONSTANT_BYTES);
    if (storage != SpvStorageClassUniformConstant && storage != SpvStorageClassUniform &&
        storage != SpvStorageClassStorageBuffer)
        return 0;
    if (!type->is_struct || (storage != SpvStorageClassStorageBuffer && !type->is_buffer_block) ||
        !variable->has_binding || variable->is_in_other_set)
        return fail(-ENOSYS, "the shader's binding %u is not one storage buffer in set 0",
                    variable->binding);
    if (variable->binding >= KILN_GPU_MAX_BINDINGS)
        return fail(-EFBIG, "the shader has the binding %u, and the highest can be %d",
                    variable->binding, KILN_GPU_MAX_BINDINGS - 1);
    struct spirv_interface *interface = &reading->interface;
    interface->binding_count = MAX(interface->binding_count, variable->binding + 1);
    if (!variable->is_read_only && !type->is_read_only)
        interface->written_bindings |= 1U << variable->binding;
    return 0;
}

static int read_instruction(struct reading *reading, uint32_t opcode, struct cursor *operands) {
    if (opcode == SpvOpCapability)
        return read_capability(reading, take_word(operands));
    if (opcode == SpvOpVariable)
        return read_variable(reading, operands);
    if (opcode == SpvOpEntryPoint) {
        read_entry_point(reading, operands);
    } else if (opcode == SpvOpExecutionMode) {
        read_mode(reading, operands);
    } else if (opcode == SpvOpDecorate) {
        read_decoration(reading, operands);
    } else if (opcode == SpvOpMemberDecorate) {
        read_member_decoration(reading, operands);
    } else if (opcode >= SpvOpTypeBool && opcode <= SpvOpTypePointer) {
        read_type(reading, opcode, operands);
    } else if (opcode == SpvOpConstant || opcode == SpvOpSpecConstant) {
        read_constant(reading, false, operands);
    } else if (opcode == SpvOpConstantComposite || opcode == SpvOpSpecConstantComposite) {
        read_constant(reading, true, operands);
    }
    return 0;
}

int spirv_read_interface(struct span module, const char *entry_point, struct spirv_interface *ret) {
    struct cursor cursor = cursor_over(module);
    uint32_t header[5];
    cursor_copy(&cursor, header, sizeof(header));
    if (header[0] != SpvMagicNumber || header[3] == 0 || header[3] > MAX_ID)
        return fail(-EINVAL, "the shader is not a SPIR-V module");
    if (header[1] > LAST_VERSION)
        return fail(-ENOSYS, "the shader is of a SPIR-V after 1.5: compile it for Vulkan 1.2");
    AUTO(memory) struct object *objects = calloc(header[3], sizeof(*objects));
    if (!objects)
        return fail_for_memory();
    struct reading reading = {entry_point, .objects = objects, .bound = header[3]};
    while (cursor.rest.size) {
        size_t offset = module.size - cursor.rest.size;
        uint32_t first = take_word(&cursor);
        uint64_t operand_count = (uint64_t)(first >> SpvWordCountShift) - 1;
        struct cursor operands = cursor_over(cursor_take(&cursor, operand_count * sizeof(first)));
        int r = read_instruction(&reading, first & SpvOpCodeMask, &operands);
        if (cursor.failed || operands.failed)
            return fail(-EINVAL, "the SPIR-V is damaged at the offset %zu", offset);
        if (r < 0)
            return r;
    }
    if (!reading.entry_id)
        return fail(-EINVAL, "the module has no compute shader called \"%s\"", entry_point);
    *ret = reading.interface;
    return 0;
}
