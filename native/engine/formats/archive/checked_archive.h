#pragma once

#include <caffe2/serialize/inline_container.h>

#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "engine/program/program.h"

namespace ltn {

// A model's zip file, with the checksums that LibTorch's reader ignores. A record that is stored as it is, as weights
// are, is checked in the buffer that LibTorch reads it into. A compressed one, such as code, is checked in advance.
class CheckedArchive {
 public:
  explicit CheckedArchive(Source source);

  // For a loader that opens the archive itself. Call it inside Checking.
  std::shared_ptr<caffe2::serialize::ReadAdapterInterface> input() const;
  caffe2::serialize::PyTorchStreamReader& reader() { return reader_; }

  // Checks the compressed records in advance. Read needs none of that.
  void CheckCompressedRecords();

  // The names of the files that were saved beside the model, each with no contents yet.
  torch::jit::ExtraFilesMap ListExtraFiles();

  // One record, checked.
  std::tuple<at::DataPtr, size_t> Read(const std::string& name);

  // Runs `work`. If a damaged record is met, that is the failure, whatever LibTorch made of it.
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
