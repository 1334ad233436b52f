// The limits on an archive, and the failures that refuse one. lib/formats/exported/format.ts completes their messages.
#pragma once

#include <cstddef>
#include <string>

#include "engine/base/failure.h"

namespace ltn {

// docs/formats.md lists these limits.
inline constexpr size_t kMaxJsonBytes = 256 << 20;
inline constexpr size_t kMaxJsonValues = 1 << 25;
inline constexpr size_t kMaxJsonDepth = 256;
inline constexpr size_t kMaxNodes = 100'000;
inline constexpr size_t kMaxAliasChain = 4096;
inline constexpr size_t kMaxWeights = 16'384;
// The depth of subgraphs, of containers in the arguments or the result, and of submodules.
inline constexpr size_t kMaxNesting = 32;

inline Failure Damaged(const std::string& problem) { return {code::kDamagedArchive, problem}; }

// For a valid file that uses something we cannot run. `cause` ends with the fix.
inline Failure Unsupported(const std::string& cause) { return {code::kUnsupportedArchive, cause}; }

inline Failure MissingOperator(const std::string& name) { return {code::kUnknownOperator, name}; }

inline void RequireWithin(size_t count, size_t limit, const char* what) {
  if (count > limit) throw Unsupported("it is over the limit of " + std::to_string(limit) + " " + what + ".");
}

}  // namespace ltn
