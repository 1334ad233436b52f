#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/devices/lane.h"
#include "engine/wire/tape.h"

namespace ltn {

// The keys and indices that lead from the root of a result to one of its parts. std::nullopt matches any of them.
using OutputPath = std::vector<std::optional<std::string>>;

struct PackOptions {
  bool keep_on_device = false;
  // Parts of the result outside these paths become None, and are not copied.
  std::optional<std::vector<OutputPath>> outputs = std::nullopt;
  // The tensors on these paths become ResidentTensors, except for 0-d tensors, which are sent by value.
  std::vector<OutputPath> resident = {};
  // The call's arguments. If the result contains one of their resident tensors, that tensor is reused without a copy.
  const Packet* arguments = nullptr;
};

// Serialises a value for JavaScript and waits for the lane. Nothing in the packet shares memory with the model. Move
// the value in: a large tensor is handed over without a copy only if nothing else refers to it.
Packet Pack(c10::IValue value, Lane& lane, const PackOptions& options = {});

// Packs a value that holds no device tensors.
Packet PackOnHost(c10::IValue value);

// Builds a list from items that were packed separately. Call AppendPart exactly `count` times.
Packet OpenList(size_t count);
void AppendPart(Packet& list, const Packet& part);

// Wraps a resource so that it can be part of a value to be packed. JavaScript gets a handle.
c10::IValue HandleTo(std::shared_ptr<Resource> resource);

// Packs the pair [handle, description].
Packet PackHandle(std::shared_ptr<Resource> resource, c10::IValue description);

}  // namespace ltn
