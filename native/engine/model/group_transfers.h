// Moving the tensors of a band's requests in and out, with one copy for each place in their arguments or results.
#pragma once

#include <span>
#include <vector>

#include "engine/wire/unpack.h"

namespace ltn {

// Brings the host tensors of each request to the lane's device and dtype, in place. The tensors at one place then lie
// end to end in new memory, so lockstep finds them joined, and the packets that they came in are never written. With
// `apart`, each has a storage of its own.
void BringInTogether(std::span<const std::vector<HostTensor>> requests, Lane& lane, bool apart);

// Replaces the tensors of these results by copies on the host, which can be read after the lane's next wait. Returns
// for each result whether it was moved, which one that holds an object or a sparse tensor is not.
std::vector<bool> DownloadTogether(std::span<c10::IValue* const> results, Lane& lane);

}  // namespace ltn
