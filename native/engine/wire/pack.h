#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/devices/lane.h"
#include "engine/wire/tape.h"

namespace ltn {

// The steps below the result; no value stands for any step.
using OutputPath = std::vector<std::optional<std::string>>;

struct PackOptions {
  bool keep_on_device = false;
  // What lies on none of these paths becomes None, and is neither copied nor moved.
  std::optional<std::vector<OutputPath>> outputs = std::nullopt;
  // The tensors on these paths become KeptTensors, but for 0-d ones, which travel as numbers do.
  std::vector<OutputPath> kept = {};
  // The call's arguments. A kept tensor among them that comes back unchanged is not copied.
  const Packet* arguments = nullptr;
};

// Lays a value out for JavaScript and waits for the lane. Nothing in the packet shares memory with the model.
// Move the value in: a large tensor is handed over without a copy only if nothing else refers to it.
Packet Pack(c10::IValue value, Lane& lane, const PackOptions& options = {});

// For a value that no device has a part in.
Packet PackOnHost(c10::IValue value);

// A list whose items were packed one by one. It must be given exactly `count` of them.
Packet OpenList(size_t count);
void AppendPart(Packet& list, const Packet& part);

// Stands for a resource in a value that is to be packed. JavaScript gets a handle.
c10::IValue HandleTo(std::shared_ptr<Resource> resource);

// The pair [handle, description].
Packet PackHandle(std::shared_ptr<Resource> resource, c10::IValue description);

}  // namespace ltn
