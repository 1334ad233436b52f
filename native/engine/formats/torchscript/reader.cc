#include "engine/formats/torchscript/reader.h"

#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/import_read.h>

#include <string>
#include <utility>

#include "engine/formats/archive/checked_archive.h"
#include "engine/formats/graph/graph_program.h"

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

// Loads straight onto the device, because Module::to leaves constants and plain attributes behind.
ModuleFile ReadScriptFile(Source source, c10::Device device) {
  CheckedArchive archive(std::move(source));
  archive.CheckCompressedRecords();
  torch::jit::ExtraFilesMap extra_files = archive.ListExtraFiles();
  return archive.Checking([&] {
    torch::jit::Module module = torch::jit::load(archive.input(), device, extra_files);
    return ModuleFile{
        std::move(module), std::move(extra_files), ReadExamples(archive.reader()), {}, /*is_script=*/true};
  });
}

}  // namespace

std::unique_ptr<Program> LoadProgram(const TorchScriptPlan&, Source source, const LoadOptions& options) {
  return MakeGraphProgram(ReadScriptFile(std::move(source), options.device), options);
}

}  // namespace ltn
