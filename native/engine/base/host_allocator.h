// malloc gives large blocks straight back to the kernel, so each call would fault every page of its activations in
// again. This allocator keeps a bounded number of them for the next call.
#pragma once

namespace ltn {

// Leaves alone a process in which something else has already replaced LibTorch's allocator.
void InstallHostAllocator();

void ReleaseHostCache();

}  // namespace ltn
