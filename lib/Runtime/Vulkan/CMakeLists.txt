pleat_library(PleatVulkan Addresses.cpp Description.cpp Devices.cpp Facts.cpp Gpu.cpp Host.cpp
              Memory.cpp Recordings.cpp Volk.cpp WeightsFile.cpp)
pleat_objects(PleatVulkanLibrary Library.cpp LINK PleatVulkan)
# The precompiled header would bring references to MLIR.
set_target_properties(PleatVulkan PleatVulkanLibrary PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)

# What the Python package loads. Of LLVM it has only a private copy of a few helpers.
function(pleat_vulkan_library name folder)
  set(llvm ${PLEAT_HOST_ROOT}${LLVM_LIBRARY_DIR})
  add_library(${name} MODULE ${ARGN} $<TARGET_OBJECTS:PleatVulkanLibrary>)
  set_target_properties(${name} PROPERTIES OUTPUT_NAME pleat_vulkan LINKER_LANGUAGE CXX
                        LIBRARY_OUTPUT_DIRECTORY ${folder})
  target_link_libraries(${name} PRIVATE $<TARGET_FILE:PleatVulkan>
                        ${llvm}/libLLVMSupport.a ${llvm}/libLLVMDemangle.a dl pthread)
  target_link_options(${name} PRIVATE LINKER:--gc-sections,--no-undefined
                      LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Library.map)
  add_dependencies(${name} PleatVulkan PleatVulkanLibrary)
endfunction()
pleat_vulkan_library(pleat_vulkan ${PROJECT_BINARY_DIR}/lib)
