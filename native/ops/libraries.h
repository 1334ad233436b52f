#pragma once

#include <functional>
#include <string>
#include <vector>

namespace ltn {

// The open libraries that link LibTorch, whichever thread or copy of this package opened them. Linux only.
std::vector<std::string> LibrariesUsingTorch();

// Runs `open` only if LibrariesUsingTorch still lists `known` libraries, and returns whether it ran.
bool OpenIfUnchanged(size_t known, const std::function<void()>& open);

}  // namespace ltn
