#include "engine/wire/pack.h"

#include <ATen/core/enum_type.h>

#include <algorithm>
#include <memory>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/utf8.h"
#include "engine/devices/devices.h"
#include "engine/wire/held_object.h"

namespace ltn {
namespace {

using c10::IValue;

constexpr int kMaxResultDepth = 256;

// The output paths that are still followed at some place, each from its next step. No value: all below is wanted.
using Selection = std::optional<std::vector<std::span<const OutputPath::value_type>>>;

Selection Narrow(Selection paths) {
  const bool one_ends_here = std::any_of(paths->begin(), paths->end(), [](auto path) { return path.empty(); });
  return one_ends_here ? std::nullopt : paths;
}

std::string StepName(const IValue& key) {
  if (key.isString()) return key.toStringRef();
  if (key.isBool()) return key.toBool() ? "true" : "false";
  std::ostringstream text;
  if (key.isInt()) text << key.toInt();
  if (key.isDouble()) text << key.toDouble();
  return text.str();
}

Selection Select(const Selection& selection, const IValue& key) {
  if (!selection) return std::nullopt;
  const std::string name = StepName(key);
  Selection below(std::in_place);
  for (const auto path : *selection) {
    if (!path[0] || *path[0] == name) below->push_back(path.subspan(1));
  }
  return Narrow(std::move(below));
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
  return tensor.contiguous();
}

// A result may be the model's own attribute or constant, or a small view that would keep a large storage alive.
at::Tensor Exclusive(at::Tensor tensor) {
  const bool alone = tensor.use_count() == 1 && tensor.storage().use_count() == 1 &&
                     tensor.storage().nbytes() == tensor.nbytes() && tensor.storage().resizable();
  return alone ? std::move(tensor) : tensor.clone();
}

class Packer {
 public:
  Packer(Lane& lane, bool keep_on_device) : lane_(lane), keep_on_device_(keep_on_device) {
    packet_.words.reserve(64);
    Word(0);
  }

  void Handle(std::shared_ptr<Resource> resource) {
    Open(Tag::kList, 2);
    Open(Tag::kHandle, Attach(std::move(resource)));
  }

  void Value(const IValue& value, const Selection& selection, int depth) {
    if (depth > kMaxResultDepth)
      throw Failure(code::kExecution, "The result nests too deeply. Does it contain itself?");
    if (value.isNone() || (selection && selection->empty())) return Open(Tag::kNone);
    if (value.isList()) return List(value.toListRef(), selection, depth + 1);
    if (value.isTuple()) return Tuple(value.toTupleRef(), selection, depth + 1);
    if (value.isGenericDict()) return Dict(value.toGenericDict(), selection, depth + 1);
    if (value.isFuture()) {
      value.toFuture()->waitAndThrow();
      return Value(value.toFuture()->value(), selection, depth + 1);
    }
    if (selection) return Open(Tag::kNone);
    if (value.isTensor()) return Tensor(value.toTensor(), depth);
    if (value.isObject()) return Object(value, depth + 1);
    Scalar(value);
  }

  // Call it once the packed value is gone, so that reference counts tell what the model still holds.
  Packet Finish() {
    for (Deferred& each : deferred_) {
      if (each.attached && !each.tensor.is_cpu()) each.tensor = Exclusive(std::move(each.tensor));
    }
    lane_.Wait();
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
  // A tensor whose place, an attachment or a word of the tape, is filled at the end.
  struct Deferred {
    at::Tensor tensor;
    bool attached;
    size_t index;
  };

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

  void Tensor(const at::Tensor& given, int depth) {
    if (!given.defined()) return Open(Tag::kNone);
    if (given.is_nested()) return Value(given.unbind(), std::nullopt, depth + 1);
    at::Tensor tensor = Densify(given, lane_.dtype().has_value());
    const bool on_device = !tensor.is_cpu();
    // Only the lane's own device is waited for, so a tensor on another one might not be finished.
    const bool stays = on_device && keep_on_device_ && tensor.device() == lane_.device();
    const bool attached = stays || tensor.nbytes() > kMaxInlineBytes;
    Open(stays      ? Tag::kDeviceTensor
         : attached ? Tag::kBufferTensor
                    : Tag::kInlineTensor,
         DTypeCode(tensor.scalar_type()));
    Word(tensor.dim());
    for (const int64_t size : tensor.sizes()) Word(size);
    if (stays) Text(tensor.device().str());
    if (!attached && (!on_device || tensor.numel() == 0)) return Bytes(tensor.const_data_ptr(), tensor.nbytes());

    if (on_device && !stays) tensor = lane_.StartCopyToHost(tensor);
    const size_t index = attached ? Attach(nullptr) : Reserve(tensor.nbytes());
    if (attached) Word(index);
    deferred_.push_back({std::move(tensor), attached, index});
  }

  void List(c10::ArrayRef<IValue> items, const Selection& selection, int depth) {
    Open(Tag::kList, items.size());
    int64_t index = 0;
    for (const IValue& item : items) Value(item, Select(selection, index++), depth);
  }

  void Tuple(const c10::ivalue::Tuple& tuple, const Selection& selection, int depth) {
    const auto& items = tuple.elements();
    const auto schema = tuple.type()->schema();
    if (!schema) return List(items.asArrayRef(), selection, depth);
    Open(Tag::kRecord, items.size());
    for (size_t index = 0; index < items.size(); ++index) {
      const std::string& name = schema->arguments()[index].name();
      Text(name);
      Value(items[index], selection ? Select(selection, name) : std::nullopt, depth);
    }
  }

  void Dict(const c10::impl::GenericDict& dict, const Selection& selection, int depth) {
    const auto is_text = [](const auto& entry) { return entry.key().isString() && IsUtf8(entry.key().toStringView()); };
    const bool record = dict.empty() ? dict.keyType()->kind() == c10::TypeKind::StringType
                                     : std::all_of(dict.begin(), dict.end(), is_text);
    Open(record ? Tag::kRecord : Tag::kDict, dict.size());
    for (const auto& entry : dict) {
      if (record) {
        Text(entry.key().toStringView());
      } else {
        Value(entry.key(), std::nullopt, depth);
      }
      Value(entry.value(), Select(selection, entry.key()), depth);
    }
  }

  void Object(const IValue& value, int depth) {
    auto held = std::make_shared<HeldObject>(value, lane_.stream());
    Open(Tag::kObject, Attach(held));
    Text(held->ClassName());
    Value(held->MethodNames(), std::nullopt, depth);
    Value(held->Fields(), std::nullopt, depth);
  }

  Lane& lane_;
  const bool keep_on_device_;
  Packet packet_;
  std::vector<Deferred> deferred_;
};

}  // namespace

Packet Pack(IValue value, Lane& lane, const PackOptions& options) {
  Selection selection;
  if (options.outputs) selection = Narrow(Selection(std::in_place, options.outputs->begin(), options.outputs->end()));
  Packer packer(lane, options.keep_on_device);
  packer.Value(value, selection, 0);
  value = IValue();
  return packer.Finish();
}

Packet PackHandle(std::shared_ptr<Resource> resource, IValue description) {
  Lane host(NewStream(c10::kCPU));
  Packer packer(host, false);
  packer.Handle(std::move(resource));
  packer.Value(description, std::nullopt, 0);
  return packer.Finish();
}

}  // namespace ltn
