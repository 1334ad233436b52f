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
  std::optional<std::vector<OutputPath>> outputs;
};

// Lays a value out for JavaScript and waits for the lane. Nothing in the packet shares memory with the model.
// Move the value in: a large tensor is handed over without a copy only if nothing else refers to it.
Packet Pack(c10::IValue value, Lane& lane, const PackOptions& options = {});

// The pair [handle, description].
Packet PackHandle(std::shared_ptr<Resource> resource, c10::IValue description);

}  // namespace ltn
