// Pinned host memory, which a device can copy from and to asynchronously.
#pragma once

#include "engine/base/torch.h"

namespace ltn {

// Makes freeing pinned memory safe on a failed device, even for tensors that a model pins itself. CUDA's allocator
// records an event on each free, which throws on a failed device, and a throw in a destructor ends the process.
void GuardPinnedFrees(c10::DeviceType type);

// A pinned byte tensor for one copy, which must finish before the tensor is dropped. The tensor does not own its
// memory, so Pack copies a result out of it, and users never hold pinned pages.
at::Tensor NewStaging(c10::Device device, size_t bytes);

// Like NewStaging, but only reuses a spare block, and returns an undefined tensor if none fits. It never calls the
// driver, so the event loop can use it to stage a large input.
at::Tensor TakeSpareStaging(c10::Device device, size_t bytes);

bool IsStaging(const at::Tensor& tensor);

void ReleaseSpareStaging();

}  // namespace ltn
