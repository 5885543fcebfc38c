"""The numbers in SPIR-V that only the cutting of a module needs, since they are mostly of other stages."""

from enum import IntEnum


class OtherOp(IntEnum):
    ImageSampleImplicitLod = 87
    ImageSampleDrefImplicitLod = 89
    ImageSampleProjImplicitLod = 91
    ImageSampleProjDrefImplicitLod = 93
    GroupNonUniformQuadAllKHR = 5110
    GroupNonUniformQuadAnyKHR = 5111
    MemberDecorateIdEXT = 5127


DERIVATIVE_GROUP_MODES = (5289, 5290)  # the execution modes that give a compute shader derivatives
RAY_TRACING_CAPABILITY = 4479  # of pipelines, but it also lets a compute shader declare an acceleration structure


class OtherStagesCapability(IntEnum):
    Geometry = 2
    Tessellation = 3
    TessellationPointSize = 23
    GeometryPointSize = 24
    ClipDistance = 32
    CullDistance = 33
    SampleRateShading = 35
    InputAttachment = 40
    InterpolationFunction = 52
    TransformFeedback = 53
    GeometryStreams = 54
    MultiViewport = 57
    ShaderLayer = 69
    ShaderViewportIndex = 70
    FragmentShadingRateKHR = 4422
    DrawParameters = 4427
    StorageInputOutput16 = 4436
    MultiView = 4439
    SampleMaskPostDepthCoverage = 4447
    StencilExportEXT = 5013
    ShaderViewportIndexLayerEXT = 5254
    FragmentFullyCoveredEXT = 5265
    MeshShadingNV = 5266
    MeshShadingEXT = 5283
    FragmentBarycentricKHR = 5284
    FragmentDensityEXT = 5291
    InputAttachmentArrayDynamicIndexing = 5303
    InputAttachmentArrayNonUniformIndexing = 5310
    RayTracingPositionFetchKHR = 5336
    RayTracingNV = 5340
    RayTracingMotionBlurNV = 5341
    FragmentShaderSampleInterlockEXT = 5363
    FragmentShaderShadingRateInterlockEXT = 5372
    FragmentShaderPixelInterlockEXT = 5378
    DemoteToHelperInvocation = 5379
    ShaderInvocationReorderNV = 5383
    ShaderInvocationReorderEXT = 5388
