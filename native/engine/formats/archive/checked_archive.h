#pragma once

#include <caffe2/serialize/inline_container.h>

#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "engine/program/program.h"

namespace ltn {

// Reads a model's zip file and verifies the checksums, which LibTorch's reader ignores. An uncompressed record, such as
// a weight, is checked in the buffer that LibTorch reads it into. A compressed one, such as code, is checked by Read.
class CheckedArchive {
 public:
  explicit CheckedArchive(Source source);

  // For a loader that opens the archive itself. Run that loader inside Checking.
  std::shared_ptr<caffe2::serialize::ReadAdapterInterface> input() const;
  caffe2::serialize::PyTorchStreamReader& reader() { return reader_; }

  // Call this before a loader reads through input(), since such reads check only the uncompressed records.
  void CheckCompressedRecords();

  // The names of the extra files that were saved with the model, each mapped to an empty string.
  torch::jit::ExtraFilesMap ListExtraFiles();

  // Reads one record and verifies its checksum.
  std::tuple<at::DataPtr, size_t> Read(const std::string& name);

  // Runs `work`. If it reads a damaged record, this throws a checksum failure in place of any error from LibTorch.
  template <class Work>
  auto Checking(const Work& work) {
    try {
      auto result = work();
      ThrowIfDamaged();
      return result;
    } catch (...) {
      ThrowIfDamaged();
      throw;
    }
  }

 private:
  class Input;

  void ThrowIfDamaged() const;

  const std::shared_ptr<Input> input_;
  caffe2::serialize::PyTorchStreamReader reader_;
  std::map<std::string, uint32_t> compressed_;
};

}  // namespace ltn
