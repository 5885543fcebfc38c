/* The Vulkan host's textures, texel buffers and samplers. Every image stays in the layout GENERAL. */
#ifndef VULKAN_TEXTURES_H
#define VULKAN_TEXTURES_H

#include "vulkan_buffers.h"

enum { MOST_LEVELS = 32 };

typedef struct {
    VkImage handle;
    VkDeviceMemory memory;
    VkImageViewType kind;
    VkFormat format;
    VkImageAspectFlags aspect;
    uint32_t layers;
    VkImageView views[MOST_LEVELS][MOST_LEVELS]; /* by the first level and the last; each is made when first bound */
} Texture;

/* Refuses a format with which the device cannot do what the bundle does, and gives the usage for that. */
static VkImageUsageFlags usage_of(const json_t *described) {
    const struct {
        const char *name;
        VkFormatFeatureFlags feature;
        VkImageUsageFlags usage;
    } uses[] = {
        {"sampled", VK_FORMAT_FEATURE_SAMPLED_IMAGE_BIT, VK_IMAGE_USAGE_SAMPLED_BIT},
        {"linear", VK_FORMAT_FEATURE_SAMPLED_IMAGE_FILTER_LINEAR_BIT, 0},
        {"storage", VK_FORMAT_FEATURE_STORAGE_IMAGE_BIT, VK_IMAGE_USAGE_STORAGE_BIT},
        {"atomic", VK_FORMAT_FEATURE_STORAGE_IMAGE_ATOMIC_BIT, 0},
    };
    VkFormatProperties offered;
    vkGetPhysicalDeviceFormatProperties(physical, (VkFormat)number(described, "vulkan_format"), &offered);
    VkImageUsageFlags usage = VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT;
    for (size_t at = 0; at < COUNT(uses); at++) {
        if (!has_name(member(described, "uses"), uses[at].name)) continue;
        if (!(offered.optimalTilingFeatures & uses[at].feature)) {
            fail("the bundle needs %s use of %s, which this device lacks", uses[at].name, text(described, "format"));
        }
        usage |= uses[at].usage;
    }
    return usage;
}

static void check_size(const json_t *described, const VkImageCreateInfo *info) {
    VkImageFormatProperties most;
    VkResult refused = vkGetPhysicalDeviceImageFormatProperties(
        physical, info->format, info->imageType, info->tiling, info->usage, info->flags, &most);
    if (refused || info->extent.width > most.maxExtent.width || info->extent.height > most.maxExtent.height ||
        info->extent.depth > most.maxExtent.depth || info->arrayLayers > most.maxArrayLayers ||
        info->mipLevels > most.maxMipLevels || info->mipLevels > MOST_LEVELS) {
        fail("the bundle needs a %s texture of %s, %zu by %zu by %zu, which this device lacks", text(described, "kind"),
             text(described, "format"), number(described, "width"), number(described, "height"),
             number(described, "depth"));
    }
}

static Texture make_texture(const json_t *described) {
    /* In the order of VkImageViewType. */
    const char *kinds[] = {"1d", "2d", "3d", "cube", "1d_array", "2d_array", "cube_array", NULL};
    Texture made = {.kind = (VkImageViewType)position(text(described, "kind"), kinds)};
    int is_1d = made.kind == VK_IMAGE_VIEW_TYPE_1D || made.kind == VK_IMAGE_VIEW_TYPE_1D_ARRAY;
    int is_cube = made.kind == VK_IMAGE_VIEW_TYPE_CUBE || made.kind == VK_IMAGE_VIEW_TYPE_CUBE_ARRAY;
    int is_3d = made.kind == VK_IMAGE_VIEW_TYPE_3D;
    uint32_t depth = (uint32_t)number(described, "depth");
    made.format = (VkFormat)number(described, "vulkan_format");
    int is_depth = !strncmp(text(described, "format"), "depth", 5);
    made.aspect = is_depth ? VK_IMAGE_ASPECT_DEPTH_BIT : VK_IMAGE_ASPECT_COLOR_BIT;
    made.layers = is_3d ? 1 : depth;
    VkImageCreateInfo info = {
        TYPE(IMAGE_CREATE_INFO),
        .flags = is_cube ? VK_IMAGE_CREATE_CUBE_COMPATIBLE_BIT : 0,
        .imageType = is_1d ? VK_IMAGE_TYPE_1D : is_3d ? VK_IMAGE_TYPE_3D : VK_IMAGE_TYPE_2D,
        .format = made.format,
        .extent = {(uint32_t)number(described, "width"), (uint32_t)number(described, "height"), is_3d ? depth : 1},
        .mipLevels = (uint32_t)number(described, "levels"),
        .arrayLayers = made.layers,
        .samples = VK_SAMPLE_COUNT_1_BIT,
        .tiling = VK_IMAGE_TILING_OPTIMAL,
        .usage = usage_of(described)};
    check_size(described, &info);
    CHECK(vkCreateImage(device, &info, NULL, &made.handle));
    VkMemoryRequirements wanted;
    vkGetImageMemoryRequirements(device, made.handle, &wanted);
    made.memory = make_memory(wanted, 0, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, NULL);
    CHECK(vkBindImageMemory(device, made.handle, made.memory, 0));

    VkImageMemoryBarrier to_general = {
        TYPE(IMAGE_MEMORY_BARRIER), .dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT, .newLayout = VK_IMAGE_LAYOUT_GENERAL,
        .image = made.handle, .subresourceRange = {made.aspect, 0, info.mipLevels, 0, made.layers}};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 0,
                         NULL, 1, &to_general);
    return made;
}

static void destroy_texture(const Texture *texture) {
    for (int first = 0; first < MOST_LEVELS; first++) {
        for (int last = first; last < MOST_LEVELS; last++) {
            vkDestroyImageView(device, texture->views[first][last], NULL);
        }
    }
    vkDestroyImage(device, texture->handle, NULL);
    vkFreeMemory(device, texture->memory, NULL);
}

static VkImageView image_view(Texture *textures, View view) {
    Texture *texture = &textures[view.texture];
    VkImageView *made = &texture->views[view.level][view.level + view.levels - 1];
    VkImageViewCreateInfo info = {
        TYPE(IMAGE_VIEW_CREATE_INFO), .image = texture->handle, .viewType = texture->kind, .format = texture->format,
        .subresourceRange = {texture->aspect, view.level, view.levels, 0, texture->layers}};
    if (!*made) CHECK(vkCreateImageView(device, &info, NULL, made));
    return *made;
}

/* Between a view and its packed texels, which lie at an offset in a buffer. */
static void copy_texels(const Bundle *bundle, const Texture *textures, View view, Buffer buffer, size_t offset,
                        Direction direction) {
    const Texture *texture = &textures[view.texture];
    for (uint32_t at = 0; at < view.levels; at++) {
        Level level = level_of(bundle, view, at);
        VkBufferImageCopy part = {
            .bufferOffset = offset + level.offset,
            .imageSubresource = {texture->aspect, view.level + at, 0, texture->layers},
            .imageExtent = {level.width, level.height, level.depth / texture->layers}};
        if (direction == TO_TEXTURE) {
            vkCmdCopyBufferToImage(commands, buffer.handle, texture->handle, VK_IMAGE_LAYOUT_GENERAL, 1, &part);
        } else {
            vkCmdCopyImageToBuffer(commands, texture->handle, VK_IMAGE_LAYOUT_GENERAL, buffer.handle, 1, &part);
        }
    }
    barrier();
}

static VkBufferView make_texel_view(Buffer buffer, Span span, const json_t *bound, VkDescriptorType type) {
    VkBufferViewCreateInfo info = {
        TYPE(BUFFER_VIEW_CREATE_INFO), .buffer = buffer.handle, .format = (VkFormat)number(bound, "vulkan_format"),
        .offset = span.offset, .range = span.bytes};
    VkFormatProperties offered;
    vkGetPhysicalDeviceFormatProperties(physical, info.format, &offered);
    int is_storage = type == VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER;
    if (!(offered.bufferFeatures &
          (is_storage ? VK_FORMAT_FEATURE_STORAGE_TEXEL_BUFFER_BIT : VK_FORMAT_FEATURE_UNIFORM_TEXEL_BUFFER_BIT))) {
        fail("the bundle needs a texel buffer of %s, which this device lacks", text(bound, "format"));
    }
    VkBufferView view;
    CHECK(vkCreateBufferView(device, &info, NULL, &view));
    return view;
}

static VkSampler make_sampler(const json_t *described) {
    SamplerOptions options = sampler_options(described);
    VkSamplerCreateInfo info = {
        TYPE(SAMPLER_CREATE_INFO),
        .magFilter = (VkFilter)options.filter,
        .minFilter = (VkFilter)options.filter,
        .mipmapMode = (VkSamplerMipmapMode)options.mip_filter,
        .addressModeU = (VkSamplerAddressMode)options.address[0],
        .addressModeV = (VkSamplerAddressMode)options.address[1],
        .addressModeW = (VkSamplerAddressMode)options.address[2],
        .compareEnable = (VkBool32)options.compares,
        .compareOp = (VkCompareOp)options.compare,
        .maxLod = VK_LOD_CLAMP_NONE,
        .borderColor = (VkBorderColor)(2 * options.border + options.integers)}; /* floats, then integers */
    VkSampler sampler;
    CHECK(vkCreateSampler(device, &info, NULL, &sampler));
    return sampler;
}

#endif
