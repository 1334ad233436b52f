#pragma once

#include <array>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace ltn {

namespace code {
inline constexpr const char* kArgument = "ERR_TORCH_ARGUMENT";
inline constexpr const char* kModelFile = "ERR_TORCH_MODEL_FILE";
inline constexpr const char* kOperator = "ERR_TORCH_OPERATOR";
inline constexpr const char* kExecution = "ERR_TORCH_EXECUTION";
inline constexpr const char* kDevice = "ERR_TORCH_DEVICE";
inline constexpr const char* kDeviceLost = "ERR_TORCH_DEVICE_LOST";
inline constexpr const char* kOutOfMemory = "ERR_TORCH_OUT_OF_MEMORY";
inline constexpr const char* kDisposed = "ERR_TORCH_DISPOSED";
inline constexpr const char* kRuntime = "ERR_TORCH_RUNTIME";
inline constexpr std::array kAll{kArgument,   kModelFile,   kOperator, kExecution, kDevice,
                                 kDeviceLost, kOutOfMemory, kDisposed, kRuntime};

// Reasons to refuse a model file. lib/formats writes the sentence for each, and gives it one of the public codes above.
// LoadFailure in lib/bridge/failures.ts says what the message holds.
inline constexpr const char* kBadChecksum = "BAD_CHECKSUM";
inline constexpr const char* kDamagedArchive = "DAMAGED_ARCHIVE";
inline constexpr const char* kUnsupportedArchive = "UNSUPPORTED_ARCHIVE";
inline constexpr const char* kUnknownOperator = "UNKNOWN_OPERATOR";
}  // namespace code

// The function name that a traceback shows for the original operators of a fused kernel.
inline constexpr std::string_view kFusedSteps = "<fused>";

// An error with the code that JavaScript will see.
struct Failure : std::runtime_error {
  Failure(const char* code, const std::string& message, std::string script_trace = {})
      : std::runtime_error(message), code(code), script_trace(std::move(script_trace)) {}
  // These suppress the move operations, since moving the base class needs a newer libstdc++ than PyTorch's wheels do.
  Failure(const Failure&) = default;
  Failure& operator=(const Failure&) = default;

  const char* code;
  std::string script_trace;
};

// Translates the exception that is being handled. `otherwise` is the code for an exception that implies no code itself.
Failure CurrentFailure(const char* otherwise);

}  // namespace ltn
