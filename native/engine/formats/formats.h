#pragma once

#include <memory>
#include <utility>
#include <variant>

#include "engine/formats/aoti/package_program.h"
#include "engine/formats/exported/reader.h"
#include "engine/formats/torchscript/reader.h"

namespace ltn {

// What lib/formats learned about a file before the load. Each alternative has an overload of LoadProgram.
using FormatPlan = std::variant<TorchScriptPlan, ExportedPlan, PackagePlan>;

inline std::unique_ptr<Program> LoadAnyProgram(const FormatPlan& plan, Source source, const LoadOptions& options) {
  return std::visit([&](const auto& own) { return LoadProgram(own, std::move(source), options); }, plan);
}

}  // namespace ltn
