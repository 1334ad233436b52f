add_library(stand_in MODULE stand_in_device.cc stand_in_kernels.cc)
# prebuildify ships every shared library beside the addon, and goes by the file's suffix.
set_target_properties(stand_in PROPERTIES PREFIX "" SUFFIX ".test-library" SKIP_BUILD_RPATH ON UNITY_BUILD ON)
target_include_directories(stand_in PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(stand_in PRIVATE libtorch)
if(NOT MSVC)
  target_compile_options(stand_in PRIVATE -O0 -Wall -Wextra)
endif()
