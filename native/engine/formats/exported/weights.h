#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "engine/formats/archive/checked_archive.h"
#include "engine/formats/exported/json.h"
#include "engine/ir/graphs.h"

namespace ltn {

// The text of a record. Its size is checked before it is unpacked.
std::string ReadText(CheckedArchive& archive, const std::string& record);

// The parameters, buffers and constants of one program, as attributes of a module under their own dotted names.
class StoredWeights {
 public:
  StoredWeights(CheckedArchive& archive, const std::string& program, torch::jit::Module owner,
                const LoadOptions& options);

  // Throws unless there is a tensor of this name, with the dtype and shape that `meta` gives.
  void Require(const std::string& name, Json meta) const;

  // Whether large weights are left absent until they are packed.
  bool AreDeferred() const;

  bool Has(const std::string& name) const { return by_name_.contains(name); }
  const at::Tensor& At(const std::string& name) const { return by_name_.at(name); }
  void Remove(const std::string& name);
  // Adds a parameter that the archive stores in another form.
  void Add(const std::string& name, at::Tensor tensor);

 private:
  void ReadConfig(const std::string& folder, const std::string& config);
  at::Tensor ReadTensor(const std::string& name, const std::string& record, Json meta);
  const at::Tensor& BytesOf(const std::string& record);
  void Register(const std::string& name, at::Tensor tensor, bool is_parameter);

  CheckedArchive& archive_;
  torch::jit::Module owner_;
  const LoadOptions& options_;
  // A pickled weight has an undefined tensor here.
  std::map<std::string, at::Tensor> by_name_;
  std::map<std::string, at::Tensor> records_;
  // The tensors by record, dtype, sizes, strides and offset, so that tied weights become one tensor.
  std::map<std::tuple<std::string, at::ScalarType, std::vector<int64_t>, std::vector<int64_t>, int64_t>, at::Tensor>
      views_;
};

// Creates an empty module with a new class.
torch::jit::Module NewModule(const std::shared_ptr<torch::jit::CompilationUnit>& unit);

// Splits a name at its dots.
std::vector<std::string> SplitName(const std::string& name);

}  // namespace ltn
