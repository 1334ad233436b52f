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

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER AND NOT MSVC)
  # Without these sloppiness settings, ccache skips every file that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}"
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime "${CCACHE}")
endif()

# A build folder may be reconfigured for another LibTorch, so do not reuse the libraries that were found last time.
unset(TORCH_CPU_LIBRARY CACHE)
unset(C10_LIBRARY CACHE)
set(LIBTORCH_VERSION_HEADER "${LIBTORCH_ROOT}/include/torch/headeronly/version.h")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${LIBTORCH_VERSION_HEADER}")
file(STRINGS "${LIBTORCH_VERSION_HEADER}" LIBTORCH_VERSION REGEX "define TORCH_VERSION_(MAJOR|MINOR|PATCH) ")
list(TRANSFORM LIBTORCH_VERSION REPLACE "[^0-9]" "")
list(JOIN LIBTORCH_VERSION "." LIBTORCH_VERSION)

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

function(add_addon name)
  add_library(${name} MODULE ${ARGN} ${CMAKE_JS_SRC})
  # No rpath: LibTorch is opened by absolute path before the addon is.
  set_target_properties(${name} PROPERTIES PREFIX "" SKIP_BUILD_RPATH ON)
  target_include_directories(${name} SYSTEM PRIVATE ${CMAKE_JS_INC})
  target_compile_definitions(${name} PRIVATE
    NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS NODE_ADDON_API_DISABLE_DEPRECATED NODE_API_SWALLOW_UNTHROWABLE_EXCEPTIONS)
  target_link_libraries(${name} PRIVATE ${CMAKE_JS_LIB} ${CMAKE_DL_LIBS})
  if(NOT MSVC)
    target_compile_options(${name} PRIVATE -Wall -Wextra)
  endif()
  if(APPLE)
    target_link_options(${name} PRIVATE "LINKER:-undefined,dynamic_lookup")
  elseif(UNIX)
    # Node unloads an addon when the last worker that uses it ends, while our threads live on.
    target_link_options(${name} PRIVATE "LINKER:-z,nodelete")
    if(NOT LIBTORCH_NODE_SANITIZE)
      # An -include option would come before the precompiled header and disable it, so this header is precompiled too.
      target_precompile_headers(${name} PRIVATE native/engine/base/older_systems.h)
    endif()
  endif()
endfunction()

file(GLOB_RECURSE ADDON_SOURCES CONFIGURE_DEPENDS native/bridge/*.cc native/engine/*.cc native/ops/*.cc)
list(FILTER ADDON_SOURCES EXCLUDE REGEX kernels/vector/)
add_addon(libtorch_node native/addon.cc ${ADDON_SOURCES})
set_target_properties(libtorch_node PROPERTIES SUFFIX ".node")
target_include_directories(libtorch_node PRIVATE native)
# Most of a file's compile time goes to LibTorch's inline code, so each folder is compiled as one file.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set_target_properties(libtorch_node PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source ${ADDON_SOURCES})
    get_filename_component(folder "${source}" DIRECTORY)
    file(RELATIVE_PATH folder "${PROJECT_SOURCE_DIR}/native" "${folder}")
    string(REPLACE "/" "_" folder "${folder}")
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${folder}")
  endforeach()
endif()
target_precompile_headers(libtorch_node PRIVATE native/engine/base/torch.h)
target_link_libraries(libtorch_node PRIVATE libtorch)
# at::parallel_for is inline, and runs on one thread without OpenMP.
if(APPLE AND EXISTS "${LIBTORCH_ROOT}/lib/libomp.dylib")
  # Apple's compiler has no OpenMP runtime, and linking a second one beside LibTorch's aborts the process.
  target_compile_options(libtorch_node PRIVATE "SHELL:-Xpreprocessor -fopenmp")
elseif(OpenMP_CXX_FOUND AND NOT APPLE AND NOT MSVC)
  # LibTorch uses GCC's OpenMP runtime, so linking it is safe. LibTorch does not use MSVC's.
  target_link_libraries(libtorch_node PRIVATE OpenMP::OpenMP_CXX)
endif()

# The vector kernels are compiled once for each instruction set. They use GCC's vector extensions, which MSVC lacks.
file(GLOB VECTOR_SOURCES CONFIGURE_DEPENDS native/engine/kernels/vector/*.cc)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # On x86, GCC otherwise leaves independent chains of instructions one after the other instead of interleaving them.
  set_source_files_properties(native/engine/kernels/vector/elementwise.cc native/engine/kernels/vector/finish.cc
    PROPERTIES COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
endif()
function(add_vector_kernels name)
  add_library(kernels_${name} OBJECT ${VECTOR_SOURCES})
  set_target_properties(kernels_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
  target_include_directories(kernels_${name} PRIVATE native)
  target_compile_definitions(kernels_${name} PRIVATE LTN_ISA=${name})
  target_compile_options(kernels_${name} PRIVATE -Wall -Wextra -ffp-contract=fast -fno-math-errno ${ARGN})
  if(LIBTORCH_NODE_SANITIZE)
    target_compile_options(kernels_${name} PRIVATE -fsanitize=address -g1)
  endif()
  target_link_libraries(libtorch_node PRIVATE kernels_${name})
  target_compile_definitions(libtorch_node PRIVATE LTN_HAS_KERNELS_${name})
endfunction()
if(NOT MSVC AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_vector_kernels(avx2 -mavx2 -mfma -mf16c -mprfchw)
  add_vector_kernels(avx512 -mavx512f -mavx512bw -mavx512vl -mavx512dq -mfma -mprfchw)
elseif(NOT MSVC AND CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_vector_kernels(neon)
endif()

# The preload addon gets a shared library's suffix. node-gyp-build would otherwise mistake it for the main addon, and
# prebuildify ships the shared libraries that are beside the addon.
add_addon(preload native/preload/preload.cc)
set_target_properties(preload PROPERTIES SUFFIX "${CMAKE_SHARED_LIBRARY_SUFFIX}")
target_compile_definitions(preload PRIVATE LIBTORCH_VERSION="${LIBTORCH_VERSION}")
# The preload addon reports the main addon's LibTorch version, so an interrupted build must not update it first.
add_dependencies(preload libtorch_node)

# An empty stand-in for libtorch_python.so. lib/formats/operators/without-python.ts says when it is opened.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  file(GENERATE OUTPUT empty.cc CONTENT "")
  add_library(python_stub MODULE "${PROJECT_BINARY_DIR}/empty.cc")
  set_target_properties(python_stub PROPERTIES PREFIX "")
  target_link_options(python_stub PRIVATE -nostdlib "LINKER:-soname,libtorch_python.so")
endif()

if(LIBTORCH_NODE_TESTS AND EXISTS "${PROJECT_SOURCE_DIR}/test/gpu/stand-in/CMakeLists.txt")
  add_subdirectory(test/gpu/stand-in)
endif()
