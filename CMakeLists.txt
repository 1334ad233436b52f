cmake_minimum_required(VERSION 3.18)
project(libtorch_node LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(NOT MSVC)
  # -O3 doubles the compile time of LibTorch's templates and gains nothing: the kernels are LibTorch's.
  set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
endif()

set(LIBTORCH_ROOT "" CACHE PATH "The folder that holds LibTorch's include/ and lib/")
option(LIBTORCH_NODE_TESTS "Also build the test-only libraries" OFF)
option(LIBTORCH_NODE_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

# TorchConfig.cmake asks for the CUDA toolkit whenever LibTorch is a CUDA build, so link the two libraries by hand.
find_library(TORCH_CPU_LIBRARY torch_cpu PATHS "${LIBTORCH_ROOT}/lib" NO_DEFAULT_PATH REQUIRED)
find_library(C10_LIBRARY c10 PATHS "${LIBTORCH_ROOT}/lib" NO_DEFAULT_PATH REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenMP)

add_library(libtorch INTERFACE)
target_include_directories(libtorch SYSTEM INTERFACE
  "${LIBTORCH_ROOT}/include" "${LIBTORCH_ROOT}/include/torch/csrc/api/include")
target_link_libraries(libtorch INTERFACE ${TORCH_CPU_LIBRARY} ${C10_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})
if(LIBTORCH_NODE_SANITIZE)
  target_compile_options(libtorch INTERFACE -fsanitize=address,undefined -fno-sanitize=vptr
    -fno-sanitize-recover=undefined -fno-omit-frame-pointer -O1 -g1)
  target_link_options(libtorch INTERFACE -fsanitize=address,undefined)
endif()

file(GLOB_RECURSE ADDON_SOURCES CONFIGURE_DEPENDS native/bridge/*.cc native/engine/*.cc native/ops/*.cc)
add_library(libtorch_node MODULE native/addon.cc ${ADDON_SOURCES} ${CMAKE_JS_SRC})
# No rpath: LibTorch is opened by absolute path before the addon is.
set_target_properties(libtorch_node PROPERTIES PREFIX "" SUFFIX ".node" SKIP_BUILD_RPATH ON)
target_include_directories(libtorch_node PRIVATE native)
target_include_directories(libtorch_node SYSTEM PRIVATE ${CMAKE_JS_INC})
target_compile_definitions(libtorch_node PRIVATE
  NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS NODE_ADDON_API_DISABLE_DEPRECATED NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
target_precompile_headers(libtorch_node PRIVATE native/engine/torch.h)
target_link_libraries(libtorch_node PRIVATE libtorch ${CMAKE_JS_LIB})
if(OpenMP_CXX_FOUND)
  # at::parallel_for is inline, and runs on one thread without this.
  target_link_libraries(libtorch_node PRIVATE OpenMP::OpenMP_CXX)
endif()
if(NOT MSVC)
  target_compile_options(libtorch_node PRIVATE -Wall -Wextra)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Node unloads an addon when the last worker that uses it ends, while our threads live on.
  target_link_options(libtorch_node PRIVATE "LINKER:-z,nodelete")
endif()

if(LIBTORCH_NODE_TESTS)
  add_subdirectory(test/native)
endif()
