# Builds Kompute against installed libraries, where by itself it would clone three repositories.
foreach(option USE_BUILT_IN_VULKAN_HEADER USE_BUILT_IN_FMT USE_BUILT_IN_PYBIND11 INSTALL)
    set(KOMPUTE_OPT_${option} OFF CACHE BOOL "")
endforeach()
set(KOMPUTE_OPT_DISABLE_VK_DEBUG_LAYERS ON CACHE BOOL "")
set(PYTHON_EXECUTABLE "$ENV{KOMPUTE_PYTHON}" CACHE FILEPATH "")  # its setup.py fails to pass this on
