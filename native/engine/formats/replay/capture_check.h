#pragma once

#include <functional>
#include <optional>
#include <string>

namespace ltn {

// Runs a call uncaptured, and returns what in it would break a capture, as a phrase that follows "it". The method's
// graph does not show what operators do inside or which tensors are on the host. Simply attempting the capture is
// unsafe, because a failed capture can leave CUDA's random generator broken.
std::optional<std::string> RunAndFindCaptureObstacle(const std::function<void()>& call);

}  // namespace ltn
