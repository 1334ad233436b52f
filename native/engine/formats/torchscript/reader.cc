#include "engine/formats/torchscript/reader.h"

#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/import_read.h>

#include <string>
#include <utility>

#include "engine/formats/archive/checked_archive.h"
#include "engine/formats/graph/graph_program.h"
#include "engine/state/state_copy.h"

namespace ltn {
namespace {

std::optional<c10::IValue> ReadExamples(caffe2::serialize::PyTorchStreamReader& archive) {
  if (!archive.hasRecord("traced_inputs.pkl")) return std::nullopt;
  try {
    return torch::jit::readArchiveAndTensors("traced_inputs", "", "", std::nullopt, std::nullopt, c10::kCPU, archive);
  } catch (const std::exception&) {
    // An example that holds one of the file's own classes cannot be read here, and the model runs without examples.
    return c10::IValue();
  }
}

// Whether LibTorch's loader will leave the weights' elements unread. It reads them to run a class's `__setstate__`, to
// build any tensor but a plain one, and to swap bytes.
bool LoadsWithoutReading(CheckedArchive& archive) {
  for (const std::string& name : archive.reader().getAllRecords()) {
    if (name != "data.pkl" && name != "byteorder" && !name.ends_with(".py")) continue;
    const auto [data, size] = archive.Read(name);
    const std::string_view text(static_cast<const char*>(data.get()), size);
    if (name == "byteorder" && text != "little") return false;
    if (text.find("__setstate__") != text.npos || text.find("torch.classes") != text.npos) return false;
    for (size_t at = text.find("_rebuild_"); at != text.npos; at = text.find("_rebuild_", at + 1)) {
      if (!text.substr(at).starts_with("_rebuild_tensor_v2\n")) return false;
    }
  }
  return true;
}

// Loads with the large weights absent. Returns nothing unless each record that was skipped is found in the module.
std::optional<torch::jit::Module> LoadDeferred(CheckedArchive& archive, torch::jit::ExtraFilesMap& extra_files) {
  std::optional<torch::jit::Module> module;
  auto skipped = archive.Skipping("data/", [&] { module = torch::jit::load(archive.input(), c10::kCPU, extra_files); });
  ForEachTensorIn(module->_ivalue(), [&](const at::Tensor& tensor) {
    const auto found = tensor.has_storage() ? skipped.find(tensor.storage().data()) : skipped.end();
    if (found != skipped.end()) MakeAbsent(tensor.storage(), std::move(skipped.extract(found).mapped()));
  });
  return skipped.empty() ? module : std::nullopt;
}

ModuleFile ReadScriptFile(Source source, const LoadOptions& options) {
  CheckedArchive archive(std::move(source));
  archive.CheckCompressedRecords();
  torch::jit::ExtraFilesMap extra_files = archive.ListExtraFiles();
  return archive.Checking([&] {
    const bool defers = TakesAbsentWeights(options) && LoadsWithoutReading(archive);
    std::optional<torch::jit::Module> module = defers ? LoadDeferred(archive, extra_files) : std::nullopt;
    // It loads straight onto the device, because Module::to leaves constants and plain attributes behind.
    if (!module) module = torch::jit::load(archive.input(), options.device, extra_files);
    return ModuleFile{
        std::move(*module), std::move(extra_files), ReadExamples(archive.reader()), {}, /*is_script=*/true};
  });
}

}  // namespace

std::unique_ptr<Program> LoadProgram(const TorchScriptPlan&, Source source, const LoadOptions& options) {
  return MakeGraphProgram(ReadScriptFile(std::move(source), options), options);
}

}  // namespace ltn
