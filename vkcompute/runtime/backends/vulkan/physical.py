"""What Vulkan says of a device before it is opened."""

from vkcompute.runtime.backends.vulkan.api import NULL, Handle, check, ffi, lib, listed, text, vk
from vkcompute.runtime.backends.vulkan.features import Features
from vkcompute.runtime.backends.vulkan.logical import LogicalDevice
from vkcompute.runtime.backends.vulkan.matrices import shapes_of
from vkcompute.runtime.info import VENDORS, DeviceInfo, Kind, Limits

API_VERSION = 1 << 22 | 3 << 12
_KINDS: dict[int, Kind] = {1: "integrated", 2: "discrete", 3: "discrete", 4: "cpu"}

_NVIDIAS_DRIVER = vk.VK_DRIVER_ID_NVIDIA_PROPRIETARY
_SHARING_EXTENSIONS = ("VK_KHR_external_memory_fd", "VK_KHR_external_semaphore_fd")

LOCAL, VISIBLE, COHERENT, CACHED = 1, 2, 4, 8  # VkMemoryPropertyFlagBits
SHARED = LOCAL | VISIBLE | COHERENT | CACHED


class PhysicalDevice:
    def __init__(self, instance: Handle, handle: Handle, index: int) -> None:
        self.handle = handle
        self._properties = ffi.new("VkPhysicalDeviceProperties*")
        lib.vkGetPhysicalDeviceProperties(handle, self._properties)
        properties, limits = self._properties, self._properties.limits
        self.version = min((properties.apiVersion >> 22, properties.apiVersion >> 12 & 0x3FF), (1, 3))
        families = listed(lib.vkGetPhysicalDeviceQueueFamilyProperties, "VkQueueFamilyProperties", handle)
        compute = [i for i, family in enumerate(families) if family.queueFlags & vk.VK_QUEUE_COMPUTE_BIT]
        self._memory = ffi.new("VkPhysicalDeviceMemoryProperties*")
        lib.vkGetPhysicalDeviceMemoryProperties(handle, self._memory)
        self.compiles = bool(self.version >= (1, 1) and compute)
        self.usable = self.compiles and self._memory.memoryTypeCount > 0  # Mesa's stand-in for a Radeon has no memory
        if not self.compiles:
            return
        self.family = compute[0]
        self.timestamp_bits: int = families[self.family].timestampValidBits
        self.tick_ns: float = limits.timestampPeriod
        self.alignment = max(16, limits.minStorageBufferOffsetAlignment)
        self.uniform_alignment = max(16, limits.minUniformBufferOffsetAlignment)
        self.texel_alignment = max(16, limits.minTexelBufferOffsetAlignment)
        identity = f"{properties.vendorID} {properties.deviceID} {properties.driverVersion} "
        self.cache_key = identity.encode() + bytes(properties.pipelineCacheUUID)
        self._kind: Kind = _KINDS.get(properties.deviceType, "other")

        extensions = listed(lib.vkEnumerateDeviceExtensionProperties, "VkExtensionProperties", handle, NULL)
        offered = self.extensions = {text(extension.extensionName) for extension in extensions}
        driver = vk.VkPhysicalDeviceDriverProperties()
        named = self.version >= (1, 2) or "VK_KHR_driver_properties" in offered
        allocation = vk.VkPhysicalDeviceMaintenance3Properties(pNext=driver if named else None)
        identifiers = vk.VkPhysicalDeviceIDProperties(pNext=allocation)
        subgroup = vk.VkPhysicalDeviceSubgroupProperties(pNext=identifiers)
        imports = vk.VkPhysicalDeviceExternalMemoryHostPropertiesEXT(pNext=subgroup)
        chain = vk.VkPhysicalDeviceProperties2(pNext=imports if "VK_EXT_external_memory_host" in offered else subgroup)
        lib.vkGetPhysicalDeviceProperties2(handle, ffi.addressof(chain))
        self.import_alignment: int = imports.minImportedHostPointerAlignment  # 0 if it imports no memory of the host's
        self.features = Features(handle, self.version, offered, subgroup)
        self.uuid = bytes(identifiers.deviceUUID)
        is_nvidias = driver.driverID == _NVIDIAS_DRIVER
        self.shares_with_cuda = is_nvidias and self.version >= (1, 2) and offered.issuperset(_SHARING_EXTENSIONS)
        self.features.extensions += _SHARING_EXTENSIONS if self.shares_with_cuda else ()
        heap = self._heap_bytes(self.device_memory_types()[0]) if self.usable else 0
        self.info = DeviceInfo(
            id=f"vulkan:{index}",
            name=text(properties.deviceName),
            vendor=VENDORS.get(properties.vendorID, f"0x{properties.vendorID:04x}"),
            kind=self._kind,
            driver=f"{text(driver.driverName)} {text(driver.driverInfo)}" if named else str(properties.driverVersion),
            subgroup_size=subgroup.subgroupSize,
            limits=Limits(
                group_invocations=limits.maxComputeWorkGroupInvocations,
                group_size=tuple(limits.maxComputeWorkGroupSize),
                group_count=tuple(limits.maxComputeWorkGroupCount),
                shared_bytes=limits.maxComputeSharedMemorySize,
                buffers=min(limits.maxPerStageDescriptorStorageBuffers, limits.maxDescriptorSetStorageBuffers),
                binding_bytes=limits.maxStorageBufferRange,
                uniform_blocks=min(limits.maxPerStageDescriptorUniformBuffers, limits.maxDescriptorSetUniformBuffers),
                uniform_bytes=limits.maxUniformBufferRange,
                push_constant_bytes=limits.maxPushConstantsSize,
                allocation_bytes=min(allocation.maxMemoryAllocationSize, heap),
                memory_bytes=heap,
                textures=min(limits.maxPerStageDescriptorSampledImages, limits.maxDescriptorSetSampledImages),
                images=min(limits.maxPerStageDescriptorStorageImages, limits.maxDescriptorSetStorageImages),
                samplers=min(limits.maxPerStageDescriptorSamplers, limits.maxDescriptorSetSamplers),
                texture_size=min(limits.maxImageDimension1D, limits.maxImageDimension2D),
                texture_size_3d=limits.maxImageDimension3D,
                texture_size_cube=limits.maxImageDimensionCube,
                texture_layers=limits.maxImageArrayLayers,
                texel_buffer_size=limits.maxTexelBufferElements,
            ),
            features=frozenset(self.features.names),
            matrix_shapes=shapes_of(instance, handle, offered),
            emulated=self._emulated(),
        )

    def _emulated(self) -> frozenset[str]:
        """Vulkan 1.3 demands dot products of every device, so a property says whether they are in hardware."""
        if self._kind == "cpu":
            return frozenset({"float16", "integer_dot_product", "cooperative_matrix"})
        dots = vk.VkPhysicalDeviceShaderIntegerDotProductProperties()
        if "integer_dot_product" in self.features.names:
            chain = vk.VkPhysicalDeviceProperties2(pNext=dots)
            lib.vkGetPhysicalDeviceProperties2(self.handle, ffi.addressof(chain))
        is_accelerated = dots.integerDotProduct4x8BitPackedSignedAccelerated
        return frozenset() if is_accelerated else frozenset({"integer_dot_product"})

    def open(self, features: object, extensions: list[str]) -> LogicalDevice:
        """A logical device with one compute queue, given the first of a chain of feature structs."""
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=self.family, queueCount=1, pQueuePriorities=[1.0])
        names = extensions or None
        info = vk.VkDeviceCreateInfo(pNext=features, pQueueCreateInfos=[queue], ppEnabledExtensionNames=names)
        made = ffi.new("VkDevice*")
        check(lib.vkCreateDevice(self.handle, ffi.addressof(info), NULL, made), "vkCreateDevice")
        return LogicalDevice(made[0], extensions)

    def memory_flags(self, type_: int) -> int:
        return self._memory.memoryTypes[type_].propertyFlags

    def _heap_bytes(self, type_: int) -> int:
        return self._memory.memoryHeaps[self._memory.memoryTypes[type_].heapIndex].size

    def _plain_types(self, needed: int) -> list[int]:
        """Memory types with these flags, and without special ones such as protected or lazily allocated."""
        types = range(self._memory.memoryTypeCount)
        return [t for t in types if self.memory_flags(t) & needed == needed and not self.memory_flags(t) & ~SHARED]

    def shares_memory(self, type_: int) -> bool:
        """Whether the host can use memory of this type as its own, so that nothing need be staged."""
        return self._kind != "discrete" and self.memory_flags(type_) == SHARED

    def device_memory_types(self) -> list[int]:
        """The types for arrays, best first."""
        return sorted(
            self._plain_types(LOCAL),
            key=lambda t: (not self.shares_memory(t), -self._heap_bytes(t), self.memory_flags(t) & VISIBLE),
        )

    def window_memory_types(self) -> list[int]:
        """The types of the card's own memory that the host can map."""
        return self._plain_types(LOCAL | VISIBLE | COHERENT)

    def staging_memory_types(self) -> list[int]:
        """The types for staging, best first. The host reads memory that is not cached tens of times slower."""
        flags = self.memory_flags
        return sorted(self._plain_types(VISIBLE), key=lambda t: (~flags(t) & CACHED, flags(t) & LOCAL, -flags(t)))
