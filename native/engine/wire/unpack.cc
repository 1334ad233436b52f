#include "engine/wire/unpack.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/enum_type.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "engine/wire/held_object.h"

namespace ltn {
namespace {

using c10::IValue;
using c10::TypeKind;
using c10::TypePtr;

constexpr int kMaxArgumentDepth = 256;
constexpr auto Require = TapeReader::Require;

struct Layout {
  at::ScalarType dtype;
  c10::SmallVector<int64_t, 6> sizes;
};

// Under Any, a container has the type that its items share, as it would coming from Python.
TypePtr CommonType(const std::vector<IValue>& items, TypePtr if_empty) {
  if (items.empty()) return if_empty;
  const auto type_of = [](const IValue& item) { return c10::unshapedType(item.type()); };
  TypePtr first = type_of(items[0]);
  const bool same = std::all_of(items.begin() + 1, items.end(), [&](auto& item) { return *type_of(item) == *first; });
  return same ? first : TypePtr(c10::AnyType::get());
}

class Unpacker {
 public:
  Unpacker(const Packet& packet, Lane& lane, std::vector<HostTensor>* left_on_host)
      : tape_(packet), lane_(lane), left_on_host_(left_on_host) {}

  std::vector<IValue> Arguments(c10::ArrayRef<c10::Argument> parameters, c10::ArrayRef<TensorUse> uses) {
    Require(tape_.Count() == static_cast<int64_t>(parameters.size()));
    std::vector<IValue> values;
    // This vector becomes the interpreter's stack, so leave it room to grow.
    values.reserve(parameters.size() + 16);
    for (const c10::Argument& parameter : parameters) {
      use_ = values.size() < uses.size() ? uses[values.size()] : TensorUse();
      const Tag tag = tape_.NextTag();
      Require(tag != Tag::kDefault || parameter.default_value().has_value());
      values.push_back(tag == Tag::kDefault ? Default(*parameter.default_value()) : Value(tag, parameter.type(), 0));
    }
    return values;
  }

 private:
  IValue Default(const IValue& value) {
    return value.isTensor() ? lane_.ToDevice(value.toTensor(), /*copies=*/true) : value.deepcopy();
  }

  IValue Value(const TypePtr& type, int depth) { return Value(tape_.NextTag(), type, depth); }

  IValue Value(Tag tag, const TypePtr& type, int depth) {
    Require(depth < kMaxArgumentDepth);
    switch (tag) {
      case Tag::kList:
        return List(Member(type), depth + 1);
      case Tag::kTuple:
        return Tuple(Member(type), depth + 1);
      case Tag::kDict:
        return Dict(Member(type), depth + 1);
      case Tag::kEnum:
        return Enum(Member(type));
      default: {
        IValue leaf = Leaf(tag);
        Require(Fits(leaf, type));
        return leaf;
      }
    }
  }

  static bool Fits(const IValue& leaf, const TypePtr& type) {
    if (leaf.isTensor()) return type->kind() == TypeKind::TensorType || c10::TensorType::get()->isSubtypeOf(*type);
    if (leaf.isBool() && c10::NumberType::get()->isSubtypeOf(*type)) return true;
    return leaf.type()->isSubtypeOf(*type);
  }

  // The declared type of a container, with Optional and Union resolved.
  TypePtr Member(const TypePtr& type) {
    const size_t member = tape_.Size();
    if (type->kind() == TypeKind::OptionalType)
      return Member(type->expectRef<c10::OptionalType>().getElementType(), member);
    return Member(type, member);
  }

  static TypePtr Member(const TypePtr& type, size_t member) {
    if (type->kind() != TypeKind::UnionType) return type;
    Require(member < type->containedTypes().size());
    return type->containedTypes()[member];
  }

  IValue Leaf(Tag tag) {
    switch (tag) {
      case Tag::kNone:
        return {};
      case Tag::kBool:
        return tape_.Number() != 0;
      case Tag::kNumber:
        return tape_.Number();
      case Tag::kInt:
        return tape_.Int();
      case Tag::kString:
        return std::string(tape_.Text());
      case Tag::kComplex: {
        const double real = tape_.Number();
        return c10::complex<double>(real, tape_.Number());
      }
      case Tag::kDevice:
        tape_.Size();
        return Device(std::string(tape_.Text()));
      case Tag::kObject: {
        // The object may come from a copy of the model on another device.
        const auto& held = tape_.Attachment<HeldObject>();
        return held.object.deepcopy(held.device == lane_.device() ? std::nullopt : std::optional(lane_.device()));
      }
      case Tag::kAssembly:
        return lane_.ToDevice(Assembly(), /*copies=*/false, use_.cast);
      default: {
        const bool is_shared = tag == Tag::kDeviceTensor || tag == Tag::kCutTensor;
        if (!is_shared && left_on_host_ != nullptr)
          return left_on_host_->emplace_back(HostTensor{Tensor(tag), use_}).tensor;
        return lane_.ToDevice(Tensor(tag), /*copies=*/is_shared && use_.written, use_.cast);
      }
    }
  }

  static c10::Device Device(const std::string& name) {
    try {
      return c10::Device(name);
    } catch (const c10::Error&) {
      throw Failure(code::kArgument, "\"" + name + "\" is not a device. Write it as in 'cpu' or 'cuda:0'.");
    }
  }

  Layout ReadLayout() {
    Layout layout{kDTypes[tape_.Size(kDTypes.size() - 1)].type, {}};
    for (int64_t left = tape_.Count(); left > 0; --left) layout.sizes.push_back(tape_.Size());
    return layout;
  }

  at::Tensor Tensor(Tag tag) {
    if (tag == Tag::kDeviceTensor) return tape_.Attachment<HeldTensor>().tensor;
    if (tag == Tag::kCutTensor) return Cut();
    Require(tag == Tag::kInlineTensor || tag == Tag::kBufferTensor);
    const Layout layout = ReadLayout();
    const size_t bytes = at::detail::computeStorageNbytesContiguous(layout.sizes, c10::elementSize(layout.dtype));
    at::Tensor tensor;
    if (tag == Tag::kInlineTensor) {
      const void* data = tape_.Bytes(bytes);
      tensor = at::detail::empty_cpu(layout.sizes, layout.dtype);
      if (bytes > 0) std::memcpy(tensor.mutable_data_ptr(), data, bytes);
    } else {
      const at::Tensor& copied = tape_.Attachment<HeldTensor>().tensor;
      Require(copied.is_cpu() && copied.nbytes() == bytes);
      tensor = at::detail::empty_cpu({0}, layout.dtype);
      tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(copied.storage());
      tensor.unsafeGetTensorImpl()->set_sizes_contiguous(layout.sizes);
    }
    if (layout.dtype != at::kBool) return tensor;
    // In a bool tensor, any byte but 0 and 1 is undefined behaviour for the kernels.
    const std::span flags(static_cast<const uint8_t*>(tensor.const_data_ptr()), bytes);
    return std::ranges::all_of(flags, [](uint8_t flag) { return flag <= 1; }) ? tensor : tensor.view(at::kByte).ne(0);
  }

  at::Tensor Cut() {
    std::vector<int64_t> bounds(2 * tape_.Count());
    for (int64_t& bound : bounds) bound = tape_.Size();
    at::Tensor block = Tensor(tape_.NextTag());
    for (size_t axis = 0; 2 * axis < bounds.size(); ++axis) {
      if (bounds[2 * axis + 1] != block.size(axis)) block = block.narrow(axis, bounds[2 * axis], bounds[2 * axis + 1]);
    }
    return block;
  }

  at::Tensor Assembly() {
    const Layout layout = ReadLayout();
    const at::Tensor whole = at::full(layout.sizes, tape_.Number(), at::device(lane_.device()).dtype(layout.dtype));
    for (int64_t left = tape_.Count(); left > 0; --left) {
      std::vector<int64_t> offsets(layout.sizes.size());
      for (int64_t& offset : offsets) offset = tape_.Size();
      at::Tensor part = Tensor(tape_.NextTag());
      if (part.device() != lane_.device()) part = lane_.ToDevice(part, /*copies=*/false, /*casts=*/false);
      while (part.dim() < whole.dim()) part = part.unsqueeze(0);
      at::Tensor region = whole;
      for (int64_t axis = 0; axis < whole.dim(); ++axis) {
        if (part.size(axis) != whole.size(axis)) region = region.narrow(axis, offsets[axis], part.size(axis));
      }
      region.copy_(part);
    }
    return whole;
  }

  IValue List(const TypePtr& type, int depth) {
    const bool declared = type->kind() == TypeKind::ListType;
    Require(declared || type->kind() == TypeKind::AnyType);
    const TypePtr element = declared ? type->containedType(0) : type;
    std::vector<IValue> items(tape_.Count());
    for (IValue& item : items) item = Value(element, depth);
    c10::impl::GenericList list(declared ? element : CommonType(items, c10::TensorType::get()));
    list.reserve(items.size());
    for (IValue& item : items) list.push_back(std::move(item));
    return list;
  }

  IValue Tuple(const TypePtr& type, int depth) {
    const auto tuple = type->cast<c10::TupleType>();
    Require(tuple && tape_.Count() == static_cast<int64_t>(tuple->elements().size()));
    std::vector<IValue> items;
    for (const TypePtr& element : tuple->elements()) items.push_back(Value(element, depth));
    return c10::ivalue::Tuple::createNamed(std::move(items), tuple);
  }

  IValue Dict(const TypePtr& type, int depth) {
    const bool declared = type->kind() == TypeKind::DictType;
    Require(declared || type->kind() == TypeKind::AnyType);
    const TypePtr key = declared ? type->containedType(0) : type;
    const TypePtr item = declared ? type->containedType(1) : type;
    std::vector<IValue> keys(tape_.Count());
    std::vector<IValue> items(keys.size());
    for (size_t index = 0; index < keys.size(); ++index) {
      keys[index] = Value(key, depth);
      items[index] = Value(item, depth);
    }
    c10::impl::GenericDict dict(declared ? key : CommonType(keys, c10::StringType::get()),
                                declared ? item : CommonType(items, c10::TensorType::get()));
    dict.reserve(keys.size());
    for (size_t index = 0; index < keys.size(); ++index) dict.insert(std::move(keys[index]), std::move(items[index]));
    return dict;
  }

  IValue Enum(const TypePtr& type) {
    const auto declared = type->cast<c10::EnumType>();
    Require(declared != nullptr);
    const auto members = declared->enumNamesValues();
    const std::string_view name = tape_.Text();
    const auto found = std::find_if(members.begin(), members.end(), [&](auto& member) { return member.first == name; });
    Require(found != members.end());
    return IValue(c10::make_intrusive<c10::ivalue::EnumHolder>(declared, found->first, found->second));
  }

  TapeReader tape_;
  Lane& lane_;
  std::vector<HostTensor>* const left_on_host_;
  TensorUse use_;
};

}  // namespace

std::vector<IValue> UnpackArguments(const Packet& packet, c10::ArrayRef<c10::Argument> parameters, Lane& lane,
                                    c10::ArrayRef<TensorUse> uses, std::vector<HostTensor>* left_on_host) {
  return Unpacker(packet, lane, left_on_host).Arguments(parameters, uses);
}

}  // namespace ltn
