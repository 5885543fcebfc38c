/* The Vulkan host's pipelines. A bundle's shaders have their constants set, and slot n at binding n of set 0. */
#ifndef VULKAN_PIPELINES_H
#define VULKAN_PIPELINES_H

#include "vulkan_device.h"

typedef struct {
    VkDescriptorSetLayout set;
    VkPipelineLayout layout;
    VkPipeline handle;
    VkDescriptorSetLayoutBinding *bindings;
    uint32_t slots;
} Pipeline;

static VkDescriptorType texture_type(const json_t *texture) {
    int is_storage = is(texture, "usage", "storage");
    if (is(texture, "kind", "buffer")) {
        return is_storage ? VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER : VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER;
    }
    if (is_storage) return VK_DESCRIPTOR_TYPE_STORAGE_IMAGE;
    int has_sampler = is(texture, "usage", "sampled");
    return has_sampler ? VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER : VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE;
}

static void add_slot(Pipeline *pipeline, const json_t *resource, VkDescriptorType type) {
    uint32_t slot = pipeline->slots++, count = (uint32_t)json_integer_value(json_object_get(resource, "count"));
    pipeline->bindings = realloc(pipeline->bindings, (slot + 1) * sizeof *pipeline->bindings);
    if (!pipeline->bindings) fail("out of memory");
    pipeline->bindings[slot] = (VkDescriptorSetLayoutBinding){
        slot, type, count ? count : 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
}

typedef VkPipelineShaderStageRequiredSubgroupSizeCreateInfo RequiredSize;

/* Cooperative matrices need full subgroups of the size that the device reports, and a driver may choose another. */
static void hold_subgroups(VkPipelineShaderStageCreateInfo *stage, RequiredSize *required, const json_t *shader) {
    if (!features.enabled.v13.subgroupSizeControl || !features.enabled.v13.computeFullSubgroups) return;
    VkPhysicalDeviceSubgroupSizeControlProperties control = {TYPE(PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES)};
    vkGetPhysicalDeviceProperties2(
        physical, &(VkPhysicalDeviceProperties2){TYPE(PHYSICAL_DEVICE_PROPERTIES_2), .pNext = &control});
    const json_t *group = member(shader, "group_size");
    uint32_t size = subgroups_of(physical).subgroupSize, invocations = item(group, 0) * item(group, 1) * item(group, 2);
    *required = (RequiredSize){TYPE(PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO), NULL, size};
    int can_require = control.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    if (can_require && invocations <= (uint64_t)size * control.maxComputeWorkgroupSubgroups) stage->pNext = required;
    int may_vary = !stage->pNext && is(member(member(shader, "targets"), "spirv"), "version", "1.6");
    if (item(group, 0) % (may_vary ? control.maxSubgroupSize : size) == 0) {
        stage->flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
    }
}

static Pipeline make_pipeline(const Bundle *bundle, const json_t *shader) {
    Pipeline made = {0};
    size_t at;
    json_t *each;
    json_array_foreach(member(shader, "buffers"), at, each) add_slot(&made, each, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER);
    json_array_foreach(member(shader, "uniforms"), at, each) add_slot(&made, each, VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER);
    json_array_foreach(json_object_get(shader, "textures"), at, each) add_slot(&made, each, texture_type(each));
    json_array_foreach(json_object_get(shader, "samplers"), at, each) add_slot(&made, each, VK_DESCRIPTOR_TYPE_SAMPLER);
    VkDescriptorSetLayoutCreateInfo set = {
        TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), .bindingCount = made.slots, .pBindings = made.bindings};
    CHECK(vkCreateDescriptorSetLayout(device, &set, NULL, &made.set));

    const json_t *push = member(shader, "push_constants"), *spirv = member(member(shader, "targets"), "spirv");
    VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, json_is_null(push) ? 0 : number(push, "bytes")};
    VkPipelineLayoutCreateInfo layout = {
        TYPE(PIPELINE_LAYOUT_CREATE_INFO), .setLayoutCount = 1, .pSetLayouts = &made.set,
        .pushConstantRangeCount = range.size > 0, .pPushConstantRanges = &range};
    CHECK(vkCreatePipelineLayout(device, &layout, NULL, &made.layout));

    VkShaderModuleCreateInfo module = {TYPE(SHADER_MODULE_CREATE_INFO)};
    void *code = read_own_file(bundle, text(spirv, "file"), &module.codeSize);
    module.pCode = code;
    VkComputePipelineCreateInfo info = {
        TYPE(COMPUTE_PIPELINE_CREATE_INFO), .layout = made.layout,
        .stage = {TYPE(PIPELINE_SHADER_STAGE_CREATE_INFO), .stage = VK_SHADER_STAGE_COMPUTE_BIT}};
    RequiredSize required;
    int has_matrices = has_name(member(member(shader, "needs"), "features"), "cooperative_matrix");
    if (has_matrices || json_is_integer(json_object_get(bundle->needs, "subgroup_size"))) {
        hold_subgroups(&info.stage, &required, shader);
    }
    info.stage.pName = text(spirv, "entry");
    CHECK(vkCreateShaderModule(device, &module, NULL, &info.stage.module));
    CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &made.handle));
    vkDestroyShaderModule(device, info.stage.module, NULL);
    free(code);
    return made;
}

static void destroy_pipeline(Pipeline pipeline) {
    vkDestroyPipeline(device, pipeline.handle, NULL);
    vkDestroyPipelineLayout(device, pipeline.layout, NULL);
    vkDestroyDescriptorSetLayout(device, pipeline.set, NULL);
    free(pipeline.bindings);
}

#endif
