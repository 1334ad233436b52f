// Transfers the tensors of a band's requests, with one copy for each position in the arguments or results.
#pragma once

#include <span>
#include <vector>

#include "engine/wire/unpack.h"

namespace ltn {

// Moves each request's host tensors to the lane's device and dtype, updating the tensor objects in place. Tensors at
// the same position become adjacent in new memory, so lockstep need not concatenate them, and the packets are never
// written. With `separate_storages`, different requests share no storage.
void UploadTogether(std::span<const std::vector<HostTensor>> requests, Lane& lane, bool separate_storages);

// Replaces the tensors of these results by copies on the host, which can be read after the lane's next wait. Returns
// whether each result was moved. A result that holds an object or a sparse tensor is not.
std::vector<bool> DownloadTogether(std::span<c10::IValue* const> results, Lane& lane);

}  // namespace ltn
