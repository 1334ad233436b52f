#include "engine/wire/pack.h"

#include <ATen/core/enum_type.h>

#include <algorithm>
#include <memory>
#include <sstream>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/base/utf8.h"
#include "engine/devices/devices.h"
#include "engine/kernels/base/copies.h"
#include "engine/wire/held_object.h"

namespace ltn {
namespace {

using c10::IValue;

constexpr int kMaxResultDepth = 256;

// The remainders of the paths that lead through the current value. std::nullopt selects everything below the value.
using Selection = std::optional<std::vector<std::span<const OutputPath::value_type>>>;

Selection Narrow(Selection paths) {
  const bool one_ends_here = std::any_of(paths->begin(), paths->end(), [](auto path) { return path.empty(); });
  return one_ends_here ? std::nullopt : paths;
}

Selection SelectionOf(const std::vector<OutputPath>& paths) {
  return Narrow(Selection(std::in_place, paths.begin(), paths.end()));
}

// Which parts of the current value are sent to JavaScript, and which become ResidentTensors.
struct PathFilter {
  Selection wanted = std::nullopt;
  Selection resident{std::in_place};

  bool IsResident() const { return !resident; }
  bool FollowsPaths() const { return wanted || (resident && !resident->empty()); }
};

struct HandleCapsule : torch::CustomClassHolder {
  explicit HandleCapsule(std::shared_ptr<Resource> resource) : resource(std::move(resource)) {}
  const std::shared_ptr<Resource> resource;
};

std::string StepName(const IValue& key) {
  if (key.isString()) return key.toStringRef();
  if (key.isBool()) return key.toBool() ? "true" : "false";
  std::ostringstream text;
  if (key.isInt()) text << key.toInt();
  if (key.isDouble()) text << key.toDouble();
  return text.str();
}

Selection Select(const Selection& selection, const IValue& key) {
  if (!selection || selection->empty()) return selection;
  const std::string name = StepName(key);
  Selection below(std::in_place);
  for (const auto path : *selection) {
    if (!path[0] || *path[0] == name) below->push_back(path.subspan(1));
  }
  return Narrow(std::move(below));
}

PathFilter Select(const PathFilter& filter, const IValue& key) {
  return {Select(filter.wanted, key), Select(filter.resident, key)};
}

bool IsDenseAlready(const at::Tensor& tensor, bool as_float32) {
  const bool keeps_dtype = DTypeCode(tensor.scalar_type()) < kDTypes.size() &&
                           !(as_float32 && tensor.is_floating_point() && tensor.scalar_type() != at::kFloat);
  return keeps_dtype && tensor.layout() == at::kStrided && tensor.is_contiguous() && !tensor.is_conj() &&
         !tensor.is_neg() && !tensor._is_zerotensor();
}

at::Tensor Densify(at::Tensor tensor, bool as_float32) {
  if (tensor.requires_grad()) tensor = tensor.detach();
  if (tensor.is_quantized()) tensor = tensor.dequantize();
  if (tensor.layout() != at::kStrided) tensor = tensor.to_dense();
  if (tensor.is_conj() || tensor.is_neg() || tensor._is_zerotensor()) tensor = tensor.clone();
  const bool foreign = DTypeCode(tensor.scalar_type()) == kDTypes.size();
  if (foreign || (as_float32 && tensor.is_floating_point())) {
    tensor = tensor.to(tensor.is_complex() ? at::kComplexFloat : at::kFloat);
  }
  return Contiguous(tensor);
}

// Returns a tensor that owns its memory alone, by a copy if need be. A result may be the model's own attribute or
// constant, a small view that would keep a large storage alive, or pinned memory.
at::Tensor Exclusive(at::Tensor tensor) {
  const bool alone = tensor.use_count() == 1 && tensor.storage().use_count() == 1 &&
                     tensor.storage().nbytes() == tensor.nbytes() && tensor.storage().resizable() &&
                     !(tensor.is_cpu() && Lane::Current() != nullptr && tensor.is_pinned());
  return alone ? std::move(tensor) : tensor.clone();
}

class Packer {
 public:
  Packer(Lane& lane, const PackOptions& options) : lane_(lane), options_(options) {
    packet_.words.reserve(64);
    Word(0);
  }

  void Value(const IValue& value, const PathFilter& filter, int depth) {
    if (depth > kMaxResultDepth)
      throw Failure(code::kExecution, "The result nests too deeply. Does it contain itself?");
    if (value.isNone() || (filter.wanted && filter.wanted->empty())) return Open(Tag::kNone);
    if (value.isList()) return List(value.toListRef(), filter, depth + 1);
    if (value.isTuple()) return Tuple(value.toTupleRef(), filter, depth + 1);
    if (value.isGenericDict()) return Dict(value.toGenericDict(), filter, depth + 1);
    if (value.isFuture()) {
      value.toFuture()->waitAndThrow();
      return Value(value.toFuture()->value(), filter, depth + 1);
    }
    if (filter.wanted) return Open(Tag::kNone);
    if (value.isTensor()) return Tensor(value.toTensor(), filter, depth);
    if (value.isObject()) return Object(value, depth + 1);
    if (const auto* handle = value.isCapsule() ? dynamic_cast<HandleCapsule*>(value.toCapsule().get()) : nullptr) {
      return Open(Tag::kHandle, Attach(handle->resource));
    }
    Scalar(value);
  }

  // Call this after the packed value is destroyed, so that reference counts show which tensors the model still holds.
  Packet Finish() {
    Keep(/*on_host=*/false);
    for (Deferred& each : deferred_) {
      if (each.attached && !each.tensor.is_cpu()) each.tensor = Exclusive(std::move(each.tensor));
    }
    lane_.Wait();
    Keep(/*on_host=*/true);
    for (Deferred& each : deferred_) {
      if (each.attached) {
        packet_.attachments[each.index] = std::make_shared<HeldTensor>(Exclusive(std::move(each.tensor)));
      } else {
        std::memcpy(&packet_.words[each.index], each.tensor.const_data_ptr(), each.tensor.nbytes());
      }
    }
    return std::move(packet_);
  }

 private:
  // A tensor that Finish puts into the packet. `index` is that of an attachment if `attached`, and else of a word.
  struct Deferred {
    at::Tensor tensor;
    bool attached;
    size_t index;
  };

  void Keep(bool on_host) {
    for (Deferred& each : resident_) {
      if (!each.tensor.defined() || each.tensor.is_cpu() != on_host) continue;
      packet_.attachments[each.index] = KeptFor(std::move(each.tensor));
    }
  }

  std::shared_ptr<ResidentTensor> KeptFor(at::Tensor tensor) {
    if (resident_arguments_.empty() && options_.arguments != nullptr) {
      for (const auto& each : options_.arguments->attachments) {
        if (auto resident = std::dynamic_pointer_cast<ResidentTensor>(each))
          resident_arguments_[resident->tensor.unsafeGetTensorImpl()] = resident;
      }
    }
    const auto unchanged = resident_arguments_.find(tensor.unsafeGetTensorImpl());
    return unchanged != resident_arguments_.end() ? unchanged->second
                                                  : std::make_shared<ResidentTensor>(Exclusive(std::move(tensor)));
  }

  void Word(double word) { packet_.words.push_back(word); }
  void Open(Tag tag) { Word(static_cast<double>(tag)); }
  void Open(Tag tag, double word) {
    Open(tag);
    Word(word);
  }

  size_t Reserve(size_t bytes) {
    const size_t start = packet_.words.size();
    packet_.words.resize(start + WordsFor(bytes));
    return start;
  }

  void Bytes(const void* data, size_t length) {
    if (length == 0) return;
    const size_t start = Reserve(length);
    std::memcpy(&packet_.words[start], data, length);
  }

  void Text(std::string_view text) {
    Word(text.size());
    Bytes(text.data(), text.size());
  }

  void String(std::string_view text) {
    Open(IsUtf8(text) ? Tag::kString : Tag::kBytes);
    Text(text);
  }

  size_t Attach(std::shared_ptr<Resource> resource) {
    packet_.attachments.push_back(std::move(resource));
    return packet_.attachments.size() - 1;
  }

  void Scalar(const IValue& value) {
    if (value.isBool()) return Open(Tag::kBool, value.toBool());
    if (value.isDouble()) return Open(Tag::kNumber, value.toDouble());
    if (value.isString()) return String(value.toStringView());
    if (value.isDevice()) return String(value.toDevice().str());
    if (value.isEnum()) return String(value.toEnumHolder()->name());
    if (value.isInt()) {
      const int64_t whole = value.toInt();
      if (std::abs(static_cast<double>(whole)) <= kMaxSafeInteger) return Open(Tag::kNumber, whole);
      Open(Tag::kInt);
      return Bytes(&whole, sizeof whole);
    }
    if (!value.isComplexDouble()) {
      throw Failure(code::kExecution, "The result holds a " + value.tagKind() + ", which has no form in JavaScript.");
    }
    Open(Tag::kComplex, value.toComplexDouble().real());
    Word(value.toComplexDouble().imag());
  }

  void Layout(Tag tag, const at::Tensor& tensor) {
    Open(tag, DTypeCode(tensor.scalar_type()));
    Word(tensor.dim());
    for (const int64_t size : tensor.sizes()) Word(size);
  }

  void Tensor(const at::Tensor& given, const PathFilter& filter, int depth) {
    if (!given.defined()) return Open(Tag::kNone);
    if (given.is_nested()) return Value(given.unbind(), filter, depth + 1);
    const bool as_float32 = lane_.dtype() && !filter.IsResident();
    // The model may have started an asynchronous copy of this tensor to the host, so wait before reading it.
    const bool may_be_unfinished = !lane_.device().is_cpu();
    if (may_be_unfinished && given.is_cpu() && !IsDenseAlready(given, as_float32)) lane_.Wait();
    at::Tensor tensor = Densify(given, as_float32);
    if (filter.IsResident() && tensor.dim() > 0) {
      Layout(Tag::kResidentTensor, tensor);
      return Word(resident_.emplace_back(Deferred{std::move(tensor), true, Attach(nullptr)}).index);
    }
    const bool on_device = !tensor.is_cpu();
    // Only the lane's own device is waited for, so a tensor on another one might not be finished.
    const bool stays =
        on_device && options_.keep_on_device && !filter.IsResident() && tensor.device() == lane_.device();
    const bool attached = stays || tensor.nbytes() > kMaxInlineBytes;
    Layout(stays ? Tag::kDeviceTensor : attached ? Tag::kBufferTensor : Tag::kInlineTensor, tensor);
    if (stays) Text(tensor.device().str());
    if (!attached && (!(on_device || may_be_unfinished) || tensor.numel() == 0))
      return Bytes(tensor.const_data_ptr(), tensor.nbytes());

    if (on_device && !stays) tensor = lane_.StartCopyToHost(tensor);
    const size_t index = attached ? Attach(nullptr) : Reserve(tensor.nbytes());
    if (attached) Word(index);
    deferred_.push_back({std::move(tensor), attached, index});
  }

  void List(c10::ArrayRef<IValue> items, const PathFilter& filter, int depth) {
    Open(Tag::kList, items.size());
    int64_t index = 0;
    for (const IValue& item : items) Value(item, Select(filter, index++), depth);
  }

  void Tuple(const c10::ivalue::Tuple& tuple, const PathFilter& filter, int depth) {
    const auto& items = tuple.elements();
    const auto schema = tuple.type()->schema();
    if (!schema) return List(items.asArrayRef(), filter, depth);
    Open(Tag::kRecord, items.size());
    for (size_t index = 0; index < items.size(); ++index) {
      const std::string& name = schema->arguments()[index].name();
      Text(name);
      Value(items[index], filter.FollowsPaths() ? Select(filter, name) : filter, depth);
    }
  }

  void Dict(const c10::impl::GenericDict& dict, const PathFilter& filter, int depth) {
    const auto is_text = [](const auto& entry) { return entry.key().isString() && IsUtf8(entry.key().toStringView()); };
    const bool record = dict.empty() ? dict.keyType()->kind() == c10::TypeKind::StringType
                                     : std::all_of(dict.begin(), dict.end(), is_text);
    Open(record ? Tag::kRecord : Tag::kDict, dict.size());
    for (const auto& entry : dict) {
      if (record) {
        Text(entry.key().toStringView());
      } else {
        Value(entry.key(), {}, depth);
      }
      Value(entry.value(), Select(filter, entry.key()), depth);
    }
  }

  void Object(const IValue& value, int depth) {
    // HeldObject copies the object's host tensors, which an asynchronous copy may still be filling.
    lane_.Wait();
    auto held = std::make_shared<HeldObject>(value, lane_.device());
    Open(Tag::kObject, Attach(held));
    Text(held->ClassName());
    Value(held->MethodNames(), {}, depth);
    Value(held->Fields(), {}, depth);
  }

  Lane& lane_;
  const PackOptions& options_;
  Packet packet_;
  std::vector<Deferred> deferred_;
  std::vector<Deferred> resident_;
  std::unordered_map<const void*, std::shared_ptr<ResidentTensor>> resident_arguments_;
};

}  // namespace

Packet Pack(IValue value, Lane& lane, const PackOptions& options) {
  Packer packer(lane, options);
  packer.Value(value, {options.outputs ? SelectionOf(*options.outputs) : std::nullopt, SelectionOf(options.resident)},
               0);
  value = IValue();
  return packer.Finish();
}

Packet PackOnHost(IValue value) {
  Lane host(ThreadStream(c10::kCPU));
  return Pack(std::move(value), host);
}

Packet OpenList(size_t count) { return {{0, static_cast<double>(Tag::kList), static_cast<double>(count)}, {}}; }

void AppendPart(Packet& list, const Packet& part) {
  list.words.insert(list.words.end(), {static_cast<double>(Tag::kPart), static_cast<double>(list.attachments.size())});
  list.words.insert(list.words.end(), part.words.begin() + 1, part.words.end());
  list.attachments.insert(list.attachments.end(), part.attachments.begin(), part.attachments.end());
}

IValue HandleTo(std::shared_ptr<Resource> resource) {
  return IValue::make_capsule(c10::make_intrusive<HandleCapsule>(std::move(resource)));
}

Packet PackHandle(std::shared_ptr<Resource> resource, IValue description) {
  return PackOnHost(c10::ivalue::Tuple::create(HandleTo(std::move(resource)), std::move(description)));
}

}  // namespace ltn
