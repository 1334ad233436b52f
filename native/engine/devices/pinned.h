// Pinned host memory, which a device can copy from and to while the host goes on.
#pragma once

#include "engine/base/torch.h"

namespace ltn {

// CUDA records an event as it frees pinned memory. On a failed device that throws, which in a destructor ends the
// process. After this call it does not, for the pinned tensors that a model makes either.
void GuardPinnedFrees(c10::DeviceType type);

// A tensor of bytes for one copy, which must have finished before the tensor is dropped. It does not own its memory, so
// Pack copies a result out of it, and users keep no pinned pages.
at::Tensor NewStaging(c10::Device device, size_t bytes);

// The same from the blocks that earlier copies left, or undefined. It never calls the driver, so the event loop may put
// a large input straight into it.
at::Tensor TakeSpareStaging(c10::Device device, size_t bytes);

bool IsStaging(const at::Tensor& tensor);

void ReleaseSpareStaging();

}  // namespace ltn
