#pragma once

#include <caffe2/serialize/inline_container.h>

#include <map>
#include <memory>
#include <string>
#include <tuple>

#include "engine/program/program.h"
#include "engine/weights/absent.h"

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

  // A source for an absent storage, which keeps the file open and is checked as it is read. Null for a record that is
  // compressed, or too small to be worth it.
  std::shared_ptr<const WeightSource> Defer(const std::string& name);

  // While `work` runs, a loader's reads of the records in this folder that Defer accepts leave their buffers untouched.
  // Returns the source for each such buffer, by its address.
  std::multimap<const void*, std::shared_ptr<const WeightSource>> Skipping(const std::string& folder,
                                                                           c10::function_ref<void()> work);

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
  class DeferredRecord;

  std::shared_ptr<const WeightSource> SourceAt(uint64_t position, size_t size) const;
  void ThrowIfDamaged() const;

  const std::shared_ptr<Input> input_;
  caffe2::serialize::PyTorchStreamReader reader_;
  std::map<std::string, uint32_t> compressed_;
};

}  // namespace ltn
