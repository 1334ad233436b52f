// The ways in which an archive is turned down. lib/formats/exported/format.ts puts the file's name in front.
#pragma once

#include <cstddef>
#include <string>

#include "engine/base/failure.h"

namespace ltn {

// docs/formats.md states these.
inline constexpr size_t kMaxJsonBytes = 256 << 20;
inline constexpr size_t kMaxJsonValues = 1 << 25;
inline constexpr size_t kMaxJsonDepth = 256;
inline constexpr size_t kMaxNodes = 100'000;
inline constexpr size_t kMaxAliasChain = 4096;
inline constexpr size_t kMaxWeights = 16'384;
// Of subgraphs, of containers in the arguments or the result, and of submodules.
inline constexpr size_t kMaxNesting = 32;

inline Failure Damaged(const std::string& problem) { return {code::kModelFile, "is damaged: " + problem + "."}; }

// For a sound file. `cause` ends with the fix.
inline Failure Unsupported(const std::string& cause) { return {code::kModelFile, "cannot be loaded: " + cause}; }

// The message is the operator's name alone.
inline Failure MissingOperator(const std::string& name) { return {code::kOperator, name}; }

inline void RequireWithin(size_t count, size_t limit, const char* what) {
  if (count > limit) throw Unsupported("it is over the limit of " + std::to_string(limit) + " " + what + ".");
}

}  // namespace ltn
