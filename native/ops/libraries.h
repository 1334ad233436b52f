#pragma once

#include <functional>
#include <string>
#include <vector>

namespace ltn {

// The open libraries that link LibTorch, whichever thread or copy of this package opened them. Linux only.
std::vector<std::string> LibrariesUsingTorch();

// Runs `open`, unless another library has been opened since `known` were listed. Says whether it did.
bool OpenIfUnchanged(size_t known, const std::function<void()>& open);

}  // namespace ltn
