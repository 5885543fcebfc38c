/* Replays a bundle in plain C on Vulkan.
 *
 *     vkcompute export filter blur --shape 480x640x3 --gaussian 2
 *     ./vulkan_host blur image=photo.raw result=soft.raw
 */
#include "vulkan_buffers.h"
#include "vulkan_pipelines.h"
#include "vulkan_textures.h"

/* All that is made for a bundle, each list in the order of the manifest's. */
typedef struct {
    const Bundle *bundle;
    Buffer *buffers;
    Texture *textures;
    VkSampler *samplers;
    Pipeline *pipelines;
    VkDescriptorPool pool;
    VkBufferView *texel_views; /* one for each time that a texel buffer is bound */
    size_t texel_view_count;
    Buffer staging; /* which the host can map, and through which all data goes */
    void *mapped;
} Host;

/* With room for a set for each dispatch. */
static void make_pool(Host *host) {
    enum { TYPES = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER + 1 }; /* the last of those in use */
    VkDescriptorPoolSize sizes[TYPES];
    for (int type = 0; type < TYPES; type++) sizes[type] = (VkDescriptorPoolSize){type, 1};
    size_t at, descriptors = 0;
    json_t *step;
    json_array_foreach(host->bundle->steps, at, step) {
        if (!is_dispatch(step)) continue;
        const Pipeline *pipeline = &host->pipelines[index_in(host->bundle->shaders, step, "shader")];
        for (uint32_t slot = 0; slot < pipeline->slots; slot++) {
            sizes[pipeline->bindings[slot].descriptorType].descriptorCount += pipeline->bindings[slot].descriptorCount;
            descriptors += pipeline->bindings[slot].descriptorCount;
        }
    }
    VkDescriptorPoolCreateInfo info = {
        TYPE(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = (uint32_t)at + 1, .poolSizeCount = TYPES, .pPoolSizes = sizes};
    CHECK(vkCreateDescriptorPool(device, &info, NULL, &host->pool));
    host->texel_views = allocate(descriptors, sizeof *host->texel_views);
}

static Host make_host(const Bundle *bundle) {
    Host host = {.bundle = bundle};
    size_t at, largest = 16;
    json_t *each;
    host.buffers = allocate(json_array_size(bundle->buffers), sizeof *host.buffers);
    json_array_foreach(bundle->buffers, at, each) {
        host.buffers[at] = make_buffer(number(each, "bytes"), 0, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
        if (number(each, "bytes") > largest) largest = number(each, "bytes");
    }
    host.textures = allocate(json_array_size(bundle->textures), sizeof *host.textures);
    json_array_foreach(bundle->textures, at, each) {
        host.textures[at] = make_texture(each);
        size_t bytes = packed_bytes(bundle, whole_texture(bundle, at));
        if (bytes > largest) largest = bytes;
    }
    host.samplers = allocate(json_array_size(bundle->samplers), sizeof *host.samplers);
    json_array_foreach(bundle->samplers, at, each) host.samplers[at] = make_sampler(each);
    host.pipelines = allocate(json_array_size(bundle->shaders), sizeof *host.pipelines);
    json_array_foreach(bundle->shaders, at, each) host.pipelines[at] = make_pipeline(bundle, each);
    make_pool(&host);

    VkMemoryPropertyFlags mappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    host.staging = make_buffer(largest, mappable, VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    CHECK(vkMapMemory(device, host.staging.memory, 0, VK_WHOLE_SIZE, 0, &host.mapped));
    return host;
}

static void destroy_host(Host *host) {
    const Bundle *bundle = host->bundle;
    vkDestroyDescriptorPool(device, host->pool, NULL);
    for (size_t at = 0; at < host->texel_view_count; at++) vkDestroyBufferView(device, host->texel_views[at], NULL);
    for (size_t at = 0; at < json_array_size(bundle->shaders); at++) destroy_pipeline(host->pipelines[at]);
    for (size_t at = 0; at < json_array_size(bundle->samplers); at++) {
        vkDestroySampler(device, host->samplers[at], NULL);
    }
    for (size_t at = 0; at < json_array_size(bundle->textures); at++) destroy_texture(&host->textures[at]);
    for (size_t at = 0; at < json_array_size(bundle->buffers); at++) destroy_buffer(host->buffers[at]);
    destroy_buffer(host->staging);
    free(host->texel_views);
    free(host->pipelines);
    free(host->samplers);
    free(host->textures);
    free(host->buffers);
}

static void upload(const Host *host) {
    const Bundle *bundle = host->bundle;
    size_t at;
    json_t *each;
    json_array_foreach(bundle->buffers, at, each) {
        void *content = initial_content(bundle, at);
        relocate(bundle, each, content, number(each, "bytes"), host->buffers);
        memcpy(host->mapped, content, number(each, "bytes"));
        free(content);
        copy(host->staging, 0, host->buffers[at], 0, number(each, "bytes"));
        submit();
    }
    json_array_foreach(bundle->textures, at, each) {
        View whole = whole_texture(bundle, at);
        void *content = initial_texels(bundle, at);
        memcpy(host->mapped, content, packed_bytes(bundle, whole));
        free(content);
        copy_texels(bundle, host->textures, whole, host->staging, 0, TO_TEXTURE);
        submit();
    }
}

static void download(const Host *host) {
    const char *name;
    json_t *output;
    json_object_foreach(host->bundle->outputs, name, output) {
        size_t bytes;
        if (is_texture(output)) {
            View view = view_of(host->bundle, output);
            memset(host->mapped, 0, bytes = packed_bytes(host->bundle, view)); /* for the gaps between levels */
            copy_texels(host->bundle, host->textures, view, host->staging, 0, FROM_TEXTURE);
        } else {
            Span span = span_of(host->bundle, output);
            copy(host->buffers[span.buffer], span.offset, host->staging, 0, bytes = span.bytes);
        }
        submit();
        write_output(output, host->mapped, bytes);
    }
}

/* Completes a write of one descriptor with what the manifest binds there, and makes it. */
static void bind(Host *host, VkWriteDescriptorSet write, const json_t *bound) {
    const Bundle *bundle = host->bundle;
    VkDescriptorBufferInfo range;
    VkDescriptorImageInfo image = {.imageLayout = VK_IMAGE_LAYOUT_GENERAL};
    switch (write.descriptorType) {
    case VK_DESCRIPTOR_TYPE_STORAGE_BUFFER:
    case VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER: {
        Span span = span_of(bundle, bound);
        range = (VkDescriptorBufferInfo){host->buffers[span.buffer].handle, span.offset, span.bytes};
        write.pBufferInfo = &range;
        break;
    }
    case VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER:
    case VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER: {
        Span span = span_of(bundle, bound);
        VkBufferView *view = &host->texel_views[host->texel_view_count++];
        *view = make_texel_view(host->buffers[span.buffer], span, bound, write.descriptorType);
        write.pTexelBufferView = view;
        break;
    }
    default:
        if (write.descriptorType != VK_DESCRIPTOR_TYPE_SAMPLER) {
            image.imageView = image_view(host->textures, view_of(bundle, bound));
        }
        if (write.descriptorType <= VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER) { /* or a sampler alone */
            image.sampler = host->samplers[index_in(bundle->samplers, bound, "sampler")];
        }
        write.pImageInfo = &image;
    }
    vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
}

static void dispatch(Host *host, const json_t *step) {
    const Pipeline *pipeline = &host->pipelines[index_in(host->bundle->shaders, step, "shader")];
    VkDescriptorSet set;
    VkDescriptorSetAllocateInfo one = {TYPE(DESCRIPTOR_SET_ALLOCATE_INFO), .descriptorPool = host->pool,
                                       .descriptorSetCount = 1, .pSetLayouts = &pipeline->set};
    CHECK(vkAllocateDescriptorSets(device, &one, &set));
    for (uint32_t slot = 0; slot < pipeline->slots; slot++) {
        VkDescriptorSetLayoutBinding binding = pipeline->bindings[slot];
        if (element_count(step, slot) != binding.descriptorCount) fail("the manifest misbinds slot %u", slot);
        for (uint32_t element = 0; element < binding.descriptorCount; element++) {
            VkWriteDescriptorSet write = {
                TYPE(WRITE_DESCRIPTOR_SET), .dstSet = set, .dstBinding = slot, .dstArrayElement = element,
                .descriptorCount = 1, .descriptorType = binding.descriptorType};
            bind(host, write, element_of(step, slot, element));
        }
    }
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout, 0, 1, &set, 0, NULL);
    size_t bytes;
    uint32_t *words = push_constants(step, &bytes);
    relocate(host->bundle, step, words, bytes, host->buffers);
    if (bytes) vkCmdPushConstants(commands, pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, (uint32_t)bytes, words);
    free(words);
    if (is(step, "op", "dispatch_indirect")) {
        Span counts = span_of(host->bundle, member(step, "counts"));
        vkCmdDispatchIndirect(commands, host->buffers[counts.buffer].handle, counts.offset);
    } else {
        const json_t *groups = member(step, "groups");
        vkCmdDispatch(commands, item(groups, 0), item(groups, 1), item(groups, 2));
    }
    barrier();
}

static void replay(Host *host) {
    const Bundle *bundle = host->bundle;
    const Buffer *buffers = host->buffers;
    size_t at;
    json_t *step;
    json_array_foreach(bundle->steps, at, step) {
        if (is_dispatch(step)) {
            dispatch(host, step);
        } else if (is(step, "op", "copy")) {
            Span from = span_of(bundle, member(step, "source")), to = span_of(bundle, member(step, "target"));
            copy(buffers[from.buffer], from.offset, buffers[to.buffer], to.offset, to.bytes);
        } else if (is(step, "op", "copy_to_texture") || is(step, "op", "copy_from_texture")) {
            View view;
            Span packed = ends_of(bundle, step, &view);
            Direction direction = is(step, "op", "copy_to_texture") ? TO_TEXTURE : FROM_TEXTURE;
            copy_texels(bundle, host->textures, view, buffers[packed.buffer], packed.offset, direction);
        } else if (is(step, "op", "fill")) {
            Span to = span_of(bundle, member(step, "target"));
            vkCmdFillBuffer(commands, buffers[to.buffer].handle, to.offset, to.bytes, (uint32_t)number(step, "word"));
            barrier();
        } else if (is(step, "op", "pause")) {
            submit();
        } else {
            fail("step %zu: no operation %s", at, text(step, "op"));
        }
    }
    submit();
}

int main(int count, char **arguments) {
    Bundle bundle = open_bundle(count, arguments, "spirv");
    open_device(&bundle);
    Host host = make_host(&bundle);
    upload(&host);
    replay(&host);
    download(&host);
    destroy_host(&host);
    close_device();
    close_bundle(&bundle);
    return 0;
}
