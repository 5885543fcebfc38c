/* Replays a bundle in plain C on Vulkan.
 *
 *     vkcompute export filter blur --shape 480x640x3 --gaussian 2
 *     ./vulkan_host blur image=photo.raw result=soft.raw
 */
#include <vulkan/vulkan.h>

#include "bundle.h"

#define CHECK(call) do { VkResult result = call; if (result) fail("%s gave %d", #call, result); } while (0)
#define TYPE(name) .sType = VK_STRUCTURE_TYPE_##name

typedef struct { VkBuffer handle; VkDeviceMemory memory; } Buffer;
typedef struct {
    VkDescriptorSetLayout set;
    VkPipelineLayout layout;
    VkPipeline handle;
    uint32_t buffers, slots;
} Pipeline;

static VkInstance instance;
static VkPhysicalDevice physical;
static VkDevice device;
static VkQueue queue;
static VkCommandPool command_pool;
static VkCommandBuffer commands;

static void choose_device(const Bundle *bundle) {
    unsigned major = 1, minor = 1;
    sscanf(text(bundle->needs, "vulkan"), "%u.%u", &major, &minor);
    uint32_t version = VK_MAKE_API_VERSION(0, major, minor, 0);
    VkApplicationInfo application = {TYPE(APPLICATION_INFO), .apiVersion = version};
    VkInstanceCreateInfo info = {TYPE(INSTANCE_CREATE_INFO), .pApplicationInfo = &application};
    CHECK(vkCreateInstance(&info, NULL, &instance));

    VkPhysicalDevice found[64];
    VkPhysicalDeviceProperties properties;
    uint32_t count = 64, best = 0;
    CHECK(vkEnumeratePhysicalDevices(instance, &count, found));
    for (uint32_t i = 0; i < count; i++) {
        vkGetPhysicalDeviceProperties(found[i], &properties);
        uint32_t rank = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU     ? 3
                        : properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ? 2 : 1;
        if (properties.apiVersion >= version && rank > best) best = rank, physical = found[i];
    }
    if (!best) fail("no device has Vulkan %u.%u", major, minor);
    vkGetPhysicalDeviceProperties(physical, &properties);
    require(bundle, "group_invocations", properties.limits.maxComputeWorkGroupInvocations);
    require(bundle, "shared_bytes", properties.limits.maxComputeSharedMemorySize);
    require(bundle, "buffers", properties.limits.maxPerStageDescriptorStorageBuffers);
    require(bundle, "binding_bytes", properties.limits.maxStorageBufferRange);
    require(bundle, "uniform_blocks", properties.limits.maxPerStageDescriptorUniformBuffers);
    require(bundle, "uniform_bytes", properties.limits.maxUniformBufferRange);
    require(bundle, "push_constant_bytes", properties.limits.maxPushConstantsSize);
    printf("%s\n", properties.deviceName);
}

/* Subgroup operations are not enabled: a device has them or not. The names are in the order of Vulkan's bits. */
static int has_subgroup_feature(const char *name) {
    const char *names[] = {"subgroup_basic",   "subgroup_vote",             "subgroup_arithmetic", "subgroup_ballot",
                           "subgroup_shuffle", "subgroup_shuffle_relative", "subgroup_clustered",  "subgroup_quad"};
    VkPhysicalDeviceSubgroupProperties subgroup = {TYPE(PHYSICAL_DEVICE_SUBGROUP_PROPERTIES)};
    VkPhysicalDeviceProperties2 properties = {TYPE(PHYSICAL_DEVICE_PROPERTIES_2), .pNext = &subgroup};
    vkGetPhysicalDeviceProperties2(physical, &properties);
    for (unsigned bit = 0; bit < sizeof names / sizeof *names; bit++) {
        if (!strcmp(name, names[bit])) return subgroup.supportedOperations >> bit & 1;
    }
    return 0;
}

static void open_device(const Bundle *bundle) {
    VkPhysicalDeviceFeatures features = {0};
    size_t at;
    json_t *feature;
    json_array_foreach(member(bundle->needs, "features"), at, feature) {
        const char *name = json_is_string(feature) ? json_string_value(feature) : "?";
        if (!strcmp(name, "float64")) features.shaderFloat64 = VK_TRUE;
        else if (!strcmp(name, "int64")) features.shaderInt64 = VK_TRUE;
        else if (!strcmp(name, "int16")) features.shaderInt16 = VK_TRUE;
        else if (!has_subgroup_feature(name)) fail("the bundle needs %s, which this host or device lacks", name);
    }
    VkQueueFamilyProperties families[32];
    uint32_t count = 32, family = 0;
    vkGetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    while (family < count && !(families[family].queueFlags & VK_QUEUE_COMPUTE_BIT)) family++;
    if (family == count) fail("the device has no queue for compute shaders");

    VkDeviceQueueCreateInfo queues = {
        TYPE(DEVICE_QUEUE_CREATE_INFO), .queueFamilyIndex = family, .queueCount = 1, .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {TYPE(DEVICE_CREATE_INFO), .queueCreateInfoCount = 1, .pQueueCreateInfos = &queues,
                               .pEnabledFeatures = &features};
    CHECK(vkCreateDevice(physical, &info, NULL, &device));
    vkGetDeviceQueue(device, family, 0, &queue);
    VkCommandPoolCreateInfo pool = {TYPE(COMMAND_POOL_CREATE_INFO), .queueFamilyIndex = family};
    CHECK(vkCreateCommandPool(device, &pool, NULL, &command_pool));
    VkCommandBufferAllocateInfo one = {
        TYPE(COMMAND_BUFFER_ALLOCATE_INFO), .commandPool = command_pool, .commandBufferCount = 1};
    CHECK(vkAllocateCommandBuffers(device, &one, &commands));
    CHECK(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO)}));
}

/* In memory that has the `needed` properties and, if there is such, the `liked` ones too. */
static Buffer make_buffer(size_t bytes, VkMemoryPropertyFlags needed, VkMemoryPropertyFlags liked) {
    Buffer buffer;
    VkBufferCreateInfo info = {TYPE(BUFFER_CREATE_INFO), .size = bytes};
    info.usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
    CHECK(vkCreateBuffer(device, &info, NULL, &buffer.handle));
    VkMemoryRequirements wanted;
    VkPhysicalDeviceMemoryProperties memory;
    vkGetBufferMemoryRequirements(device, buffer.handle, &wanted);
    vkGetPhysicalDeviceMemoryProperties(physical, &memory);
    VkMemoryAllocateInfo allocation = {TYPE(MEMORY_ALLOCATE_INFO), .allocationSize = wanted.size};
    for (uint32_t type = 0, best = 0; type < memory.memoryTypeCount; type++) {
        VkMemoryPropertyFlags flags = memory.memoryTypes[type].propertyFlags;
        uint32_t rank = !(wanted.memoryTypeBits >> type & 1) || needed & ~flags ? 0 : liked & ~flags ? 1 : 2;
        if (rank > best) best = rank, allocation.memoryTypeIndex = type;
    }
    CHECK(vkAllocateMemory(device, &allocation, NULL, &buffer.memory));
    CHECK(vkBindBufferMemory(device, buffer.handle, buffer.memory, 0));
    return buffer;
}

static VkDescriptorType slot_type(const Pipeline *pipeline, uint32_t slot) {
    return slot < pipeline->buffers ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER : VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER;
}

/* A bundle's shaders have their constants set, and bind their buffers and then their uniform blocks in set 0. */
static Pipeline make_pipeline(const Bundle *bundle, const json_t *shader) {
    Pipeline made = {.buffers = (uint32_t)json_array_size(member(shader, "buffers"))};
    made.slots = made.buffers + (uint32_t)json_array_size(member(shader, "uniforms"));
    VkDescriptorSetLayoutBinding *bindings = allocate(made.slots, sizeof *bindings);
    for (uint32_t slot = 0; slot < made.slots; slot++) {
        bindings[slot] = (VkDescriptorSetLayoutBinding){
            slot, slot_type(&made, slot), 1, VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    }
    VkDescriptorSetLayoutCreateInfo set = {
        TYPE(DESCRIPTOR_SET_LAYOUT_CREATE_INFO), .bindingCount = made.slots, .pBindings = bindings};
    CHECK(vkCreateDescriptorSetLayout(device, &set, NULL, &made.set));
    free(bindings);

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
    info.stage.pName = text(spirv, "entry");
    CHECK(vkCreateShaderModule(device, &module, NULL, &info.stage.module));
    CHECK(vkCreateComputePipelines(device, VK_NULL_HANDLE, 1, &info, NULL, &made.handle));
    vkDestroyShaderModule(device, info.stage.module, NULL);
    free(code);
    return made;
}

/* Whatever comes next, the host included, sees all that was written before. */
static void barrier(void) {
    VkPipelineStageFlags work = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
    VkMemoryBarrier all = {TYPE(MEMORY_BARRIER)};
    all.srcAccessMask = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
    all.dstAccessMask = all.srcAccessMask | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_UNIFORM_READ_BIT |
                        VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT;
    vkCmdPipelineBarrier(commands, work, work | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &all, 0, NULL, 0, NULL);
}

static void copy(Buffer source, size_t from, Buffer target, size_t to, size_t bytes) {
    if (bytes) vkCmdCopyBuffer(commands, source.handle, target.handle, 1, &(VkBufferCopy){from, to, bytes});
    barrier();
}

/* Runs the commands so far, waits, and starts anew. */
static void submit(void) {
    CHECK(vkEndCommandBuffer(commands));
    VkSubmitInfo info = {TYPE(SUBMIT_INFO), .commandBufferCount = 1, .pCommandBuffers = &commands};
    CHECK(vkQueueSubmit(queue, 1, &info, VK_NULL_HANDLE));
    CHECK(vkQueueWaitIdle(queue));
    CHECK(vkResetCommandPool(device, command_pool, 0));
    CHECK(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){TYPE(COMMAND_BUFFER_BEGIN_INFO)}));
}

static void dispatch(const Bundle *bundle, const json_t *step, const Pipeline *pipeline, const Buffer *buffers,
                     VkDescriptorPool pool) {
    VkDescriptorSet set;
    VkDescriptorSetAllocateInfo one = {TYPE(DESCRIPTOR_SET_ALLOCATE_INFO), .descriptorPool = pool,
                                       .descriptorSetCount = 1, .pSetLayouts = &pipeline->set};
    CHECK(vkAllocateDescriptorSets(device, &one, &set));
    for (uint32_t slot = 0; slot < pipeline->slots; slot++) {
        Span span = span_of(bundle, json_array_get(member(step, "bindings"), slot));
        VkDescriptorBufferInfo range = {buffers[span.buffer].handle, span.offset, span.bytes};
        VkWriteDescriptorSet write = {
            TYPE(WRITE_DESCRIPTOR_SET), .dstSet = set, .dstBinding = slot, .descriptorCount = 1,
            .descriptorType = slot_type(pipeline, slot), .pBufferInfo = &range};
        vkUpdateDescriptorSets(device, 1, &write, 0, NULL);
    }
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->layout, 0, 1, &set, 0, NULL);
    size_t bytes;
    uint32_t *words = push_constants(step, &bytes);
    if (bytes) vkCmdPushConstants(commands, pipeline->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, (uint32_t)bytes, words);
    free(words);
    const json_t *groups = member(step, "groups");
    vkCmdDispatch(commands, item(groups, 0), item(groups, 1), item(groups, 2));
    barrier();
}

static void replay(const Bundle *bundle, const Pipeline *pipelines, const Buffer *buffers) {
    uint32_t sets = (uint32_t)json_array_size(bundle->steps) + 1;
    VkDescriptorPoolSize sizes[] = {
        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1 + sets * (uint32_t)number(bundle->needs, "buffers")},
        {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, 1 + sets * (uint32_t)number(bundle->needs, "uniform_blocks")}};
    VkDescriptorPoolCreateInfo info = {
        TYPE(DESCRIPTOR_POOL_CREATE_INFO), .maxSets = sets, .poolSizeCount = 2, .pPoolSizes = sizes};
    VkDescriptorPool pool;
    CHECK(vkCreateDescriptorPool(device, &info, NULL, &pool));
    size_t at;
    json_t *step;
    json_array_foreach(bundle->steps, at, step) {
        if (is(step, "op", "dispatch")) {
            dispatch(bundle, step, &pipelines[shader_of(bundle, step)], buffers, pool);
        } else if (is(step, "op", "copy")) {
            Span from = span_of(bundle, member(step, "source")), to = span_of(bundle, member(step, "target"));
            copy(buffers[from.buffer], from.offset, buffers[to.buffer], to.offset, to.bytes);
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
    vkDestroyDescriptorPool(device, pool, NULL);
}

int main(int count, char **arguments) {
    Bundle bundle = open_bundle(count, arguments, "spirv");
    choose_device(&bundle);
    open_device(&bundle);

    /* All data goes through one more buffer, which the host can map. */
    size_t at, buffer_count = json_array_size(bundle.buffers), largest = 16;
    json_t *each;
    Buffer *buffers = allocate(buffer_count + 1, sizeof *buffers);
    json_array_foreach(bundle.buffers, at, each) {
        buffers[at] = make_buffer(number(each, "bytes"), 0, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
        if (number(each, "bytes") > largest) largest = number(each, "bytes");
    }
    VkMemoryPropertyFlags mappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    Buffer staging = buffers[buffer_count] = make_buffer(largest, mappable, VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
    void *mapped;
    CHECK(vkMapMemory(device, staging.memory, 0, VK_WHOLE_SIZE, 0, &mapped));
    json_array_foreach(bundle.buffers, at, each) {
        void *content = initial_content(&bundle, at);
        memcpy(mapped, content, number(each, "bytes"));
        free(content);
        copy(staging, 0, buffers[at], 0, number(each, "bytes"));
        submit();
    }
    Pipeline *pipelines = allocate(json_array_size(bundle.shaders), sizeof *pipelines);
    json_array_foreach(bundle.shaders, at, each) pipelines[at] = make_pipeline(&bundle, each);

    replay(&bundle, pipelines, buffers);

    const char *name;
    json_object_foreach(bundle.outputs, name, each) {
        Span span = span_of(&bundle, each);
        copy(buffers[span.buffer], span.offset, staging, 0, span.bytes);
        submit();
        write_output(each, mapped);
    }

    vkDestroyCommandPool(device, command_pool, NULL);
    for (at = 0; at < json_array_size(bundle.shaders); at++) {
        vkDestroyPipeline(device, pipelines[at].handle, NULL);
        vkDestroyPipelineLayout(device, pipelines[at].layout, NULL);
        vkDestroyDescriptorSetLayout(device, pipelines[at].set, NULL);
    }
    for (at = 0; at <= buffer_count; at++) {
        vkDestroyBuffer(device, buffers[at].handle, NULL);
        vkFreeMemory(device, buffers[at].memory, NULL);
    }
    vkDestroyDevice(device, NULL);
    vkDestroyInstance(instance, NULL);
    free(pipelines);
    free(buffers);
    close_bundle(&bundle);
    return 0;
}
