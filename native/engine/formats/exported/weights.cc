#include "engine/formats/exported/weights.h"

#include <c10/util/safe_numerics.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/storage_view.h"
#include "engine/formats/exported/refusals.h"
#include "engine/formats/exported/tensor_meta.h"
#include "engine/formats/graph/graph_program.h"

namespace ltn {
namespace {

// Whether every element of this view lies within a storage of `elements` elements.
bool LiesWithin(at::IntArrayRef sizes, at::IntArrayRef strides, int64_t offset, uint64_t elements) {
  const auto is_negative = [](int64_t each) { return each < 0; };
  if (sizes.size() != strides.size() || offset < 0 || std::ranges::any_of(sizes, is_negative) ||
      std::ranges::any_of(strides, is_negative)) {
    return false;
  }
  if (std::ranges::count(sizes, 0) > 0) return true;
  auto last = static_cast<uint64_t>(offset);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    uint64_t span = 0;
    if (c10::mul_overflows(static_cast<uint64_t>(sizes[axis] - 1), static_cast<uint64_t>(strides[axis]), &span) ||
        c10::add_overflows(last, span, &last)) {
      return false;
    }
  }
  return last < elements;
}

void RequireRecord(CheckedArchive& archive, const std::string& record) {
  if (!archive.reader().hasRecord(record)) throw Damaged("it has no record " + record);
}

}  // namespace

std::string ReadText(CheckedArchive& archive, const std::string& record) {
  RequireRecord(archive, record);
  RequireWithin(archive.reader().getRecordSize(record), kMaxJsonBytes, "bytes in a record that is not a weight");
  const auto [data, size] = archive.Read(record);
  return size == 0 ? std::string() : std::string(static_cast<const char*>(data.get()), size);
}

std::vector<std::string> SplitName(const std::string& name) {
  std::vector<std::string> steps(1);
  for (const char each : name) each == '.' ? void(steps.emplace_back()) : steps.back().push_back(each);
  RequireWithin(steps.size(), kMaxNesting, "levels of submodules");
  return steps;
}

torch::jit::Module NewModule(const std::shared_ptr<torch::jit::CompilationUnit>& unit) {
  static std::atomic<int64_t> count{0};
  return {c10::QualifiedName("__torch__.Exported" + std::to_string(++count)), unit};
}

StoredWeights::StoredWeights(CheckedArchive& archive, const std::string& program, torch::jit::Module owner,
                             const LoadOptions& options)
    : archive_(archive), owner_(std::move(owner)), options_(options) {
  ReadConfig("data/weights/", program + "_weights_config.json");
  ReadConfig("data/constants/", program + "_constants_config.json");
  records_.clear();
  views_.clear();
}

void StoredWeights::ReadConfig(const std::string& folder, const std::string& config) {
  const JsonDocument document(folder + config, ReadText(archive_, folder + config));
  const auto entries = document.root()["config"].Members();
  RequireWithin(by_name_.size() + entries.size(), kMaxWeights, "weights in a program");
  for (const auto& [name, entry] : entries) {
    const auto [slot, is_new] = by_name_.try_emplace(name);
    if (!is_new) entry.Fail("the weight " + name + " is listed twice");
    if (entry["use_pickle"].Flag()) continue;
    slot->second = ReadTensor(name, folder + entry["path_name"].Text(), entry["tensor_meta"]);
    Register(name, slot->second, entry["is_param"].Flag());
  }
}

bool StoredWeights::AreDeferred() const { return TakesAbsentWeights(options_); }

const at::Tensor& StoredWeights::BytesOf(const std::string& record) {
  at::Tensor& bytes = records_[record];
  if (bytes.defined()) return bytes;
  RequireRecord(archive_, record);
  if (auto source = AreDeferred() ? archive_.Defer(record) : nullptr)
    return bytes = NewAbsent({static_cast<int64_t>(archive_.reader().getRecordSize(record))}, at::kByte, source);
  auto [data, size] = archive_.Read(record);
  c10::Storage storage(c10::Storage::use_byte_size_t(), size, std::move(data));
  bytes = at::empty({0}, at::kByte).set_(std::move(storage)).to(options_.device);
  return bytes;
}

at::Tensor StoredWeights::ReadTensor(const std::string& name, const std::string& record, Json meta) {
  const at::ScalarType dtype = ReadDType(meta["dtype"]);
  const std::vector<int64_t> sizes = ReadExampleSizes(meta["sizes"]);
  const std::vector<int64_t> strides = ReadExampleSizes(meta["strides"]);
  const int64_t offset = ReadSymbolicSize(meta["storage_offset"]).example;
  if (ReadLayout(meta["layout"]) != at::kStrided) {
    throw Unsupported("its weight " + name + " is sparse. Make it dense before you export the model.");
  }
  const at::Tensor& bytes = BytesOf(record);
  if (!LiesWithin(sizes, strides, offset, bytes.numel() / c10::elementSize(dtype))) {
    if (bytes.numel() > 0) meta.Fail("the weight " + name + " lies outside its record " + record);
    // Python would silently fill such a weight with zeros.
    throw Unsupported("its weight " + name + " has no data, as in a model of fake or meta tensors. " +
                      "Load the real weights before you export it.");
  }
  at::Tensor& view = views_[{record, dtype, sizes, strides, offset}];
  if (!view.defined()) view = ViewOfStorage(bytes, dtype, sizes, strides, offset);
  return view;
}

void StoredWeights::Register(const std::string& name, at::Tensor tensor, bool is_parameter) {
  const std::vector<std::string> steps = SplitName(name);
  const auto clash = [&] { return Damaged("the name of the weight " + name + " is in use"); };
  torch::jit::Module module = owner_;
  for (const std::string& step : c10::ArrayRef(steps).slice(0, steps.size() - 1)) {
    if (!module.hasattr(step)) module.register_module(step, NewModule(module._ivalue()->compilation_unit()));
    if (!module.attr(step).isModule()) throw clash();
    module = module.attr(step).toModule();
  }
  if (module.hasattr(steps.back())) throw clash();
  // The `dtype` option recognises parameters by `requires_grad`. With `grad`, the flag would record gradients that an
  // exported graph never uses.
  if (is_parameter && tensor.is_floating_point() && !options_.grad) tensor.set_requires_grad(true);
  module.register_parameter(steps.back(), std::move(tensor), /*is_buffer=*/!is_parameter);
}

void StoredWeights::Add(const std::string& name, at::Tensor tensor) {
  by_name_[name] = tensor;
  Register(name, tensor, /*is_parameter=*/true);
  // In Python the weight is computed in each call, so it lacks this flag, by which `linear` chooses its kernel.
  if (!options_.dtype) tensor.set_requires_grad(false);
}

void StoredWeights::Remove(const std::string& name) {
  const std::vector<std::string> steps = SplitName(name);
  ObjectPtr module = owner_._ivalue();
  for (const std::string& step : c10::ArrayRef(steps).slice(0, steps.size() - 1))
    module = module->getAttr(step).toObject();
  module->unsafeRemoveAttr(steps.back());
  module->type()->unsafeRemoveAttribute(steps.back());
  by_name_.erase(name);
}

void StoredWeights::Require(const std::string& name, Json meta) const {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) meta.Fail("the weight " + name + " is missing");
  const at::Tensor& tensor = found->second;
  if (!tensor.defined()) {
    throw Unsupported("its weight " + name + " is pickled, as tensor subclasses are, and only Python can read that. " +
                      "Save program.run_decompositions({}), which turns a torchao weight into plain tensors.");
  }
  if (tensor.scalar_type() != ReadDType(meta["dtype"]) || !tensor.sizes().equals(ReadExampleSizes(meta["sizes"]))) {
    meta.Fail("the weight " + name + " does not have the dtype and shape that the graph expects");
  }
}

}  // namespace ltn
