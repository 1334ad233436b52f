#include "engine/script/reader.h"

#include <caffe2/serialize/file_adapter.h>
#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/import_read.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string>
#include <utility>

namespace ltn {
namespace {

using caffe2::serialize::PyTorchStreamReader;
using caffe2::serialize::ReadAdapterInterface;

class BytesAdapter : public ReadAdapterInterface {
 public:
  explicit BytesAdapter(std::string bytes) : bytes_(std::move(bytes)) {}

  size_t size() const override { return bytes_.size(); }

  // A damaged archive may point anywhere.
  size_t read(uint64_t position, void* buffer, size_t length, const char*) const override {
    if (position >= bytes_.size()) return 0;
    length = std::min<size_t>(length, bytes_.size() - position);
    std::memcpy(buffer, bytes_.data() + position, length);
    return length;
  }

 private:
  const std::string bytes_;
};

std::optional<c10::IValue> ReadExamples(PyTorchStreamReader& archive) {
  if (!archive.hasRecord("traced_inputs.pkl")) return std::nullopt;
  try {
    return torch::jit::readArchiveAndTensors("traced_inputs", "", "", std::nullopt, std::nullopt, c10::kCPU, archive);
  } catch (const std::exception&) {
    // The model runs without them, so an example of a kind that needs the file's classes is no reason to fail.
    return c10::IValue();
  }
}

}  // namespace

ScriptFile ReadScriptFile(Source source, c10::Device device) {
  std::shared_ptr<ReadAdapterInterface> input;
  if (source.path.empty()) {
    input = std::make_shared<BytesAdapter>(std::move(source.bytes));
  } else {
    input = std::make_shared<caffe2::serialize::FileAdapter>(source.path);
  }
  PyTorchStreamReader archive(input);
  torch::jit::ExtraFilesMap extra_files;
  constexpr std::string_view kExtra = "extra/";
  for (const std::string& record : archive.getAllRecords()) {
    if (record.starts_with(kExtra)) extra_files[record.substr(kExtra.size())];
  }
  torch::jit::Module module = torch::jit::load(input, device, extra_files);
  return {std::move(module), std::move(extra_files), ReadExamples(archive)};
}

}  // namespace ltn
