#pragma once

#include <functional>
#include <optional>
#include <string>

namespace ltn {

// Runs a plain call, and says what in it would spoil a capture, worded to follow "it". A graph does not show what its
// operators do inside, or which tensors are on the host, and a capture that fails can leave CUDA's generator broken.
std::optional<std::string> Rehearse(const std::function<void()>& call);

}  // namespace ltn
