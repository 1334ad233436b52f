#include "engine/wire/describe.h"

#include <ATen/core/enum_type.h>

#include <string>
#include <utility>

namespace ltn {
namespace {

using c10::IValue;
using c10::TypeKind;

// A class can refer to itself, so the fields of a class that is nested deeper than this are left out.
constexpr int kDeepestClass = 8;

IValue DescribeType(const c10::TypePtr& type, int depth);

c10::impl::GenericList AnyList() { return c10::impl::GenericList(c10::AnyType::get()); }

IValue DescribeTypes(c10::ArrayRef<c10::TypePtr> types, int depth) {
  auto described = AnyList();
  for (const c10::TypePtr& type : types) described.push_back(DescribeType(type, depth));
  return described;
}

IValue DescribeFields(c10::ArrayRef<c10::Argument> arguments, bool with_defaults, int depth) {
  auto fields = AnyList();
  for (const c10::Argument& argument : arguments) {
    auto field = Record({{"name", argument.name()}, {"type", DescribeType(argument.type(), depth)}});
    if (with_defaults && argument.default_value()) field.insert("default", *argument.default_value());
    fields.push_back(field);
  }
  return fields;
}

IValue DescribeClass(const c10::ClassType& type, int depth) {
  auto fields = AnyList();
  for (size_t slot = 0; depth < kDeepestClass && slot < type.numAttributes(); ++slot) {
    fields.push_back(
        Record({{"name", type.getAttributeName(slot)}, {"type", DescribeType(type.getAttribute(slot), depth)}}));
  }
  return Record({{"kind", "class"}, {"name", ShortName(type)}, {"fields", fields}});
}

const char* PlainKind(TypeKind kind) {
  switch (kind) {
    case TypeKind::TensorType:
      return "tensor";
    case TypeKind::IntType:
      return "int";
    case TypeKind::FloatType:
      return "float";
    case TypeKind::BoolType:
      return "bool";
    case TypeKind::NumberType:
      return "scalar";
    case TypeKind::ComplexType:
      return "complex";
    case TypeKind::StringType:
      return "str";
    case TypeKind::DeviceObjType:
      return "device";
    case TypeKind::NoneType:
      return "none";
    case TypeKind::AnyType:
      return "any";
    default:
      return nullptr;
  }
}

IValue DescribeType(const c10::TypePtr& type, int depth) {
  if (const char* kind = PlainKind(type->kind())) return Record({{"kind", kind}});
  const auto inner = [&](size_t index) { return DescribeType(type->containedType(index), depth + 1); };
  switch (type->kind()) {
    case TypeKind::ListType:
      return Record({{"kind", "list"}, {"element", inner(0)}});
    case TypeKind::FutureType:
      return Record({{"kind", "future"}, {"element", inner(0)}});
    case TypeKind::OptionalType: {
      const auto element = type->expectRef<c10::OptionalType>().getElementType();
      return Record({{"kind", "optional"}, {"element", DescribeType(element, depth + 1)}});
    }
    case TypeKind::DictType:
      return Record({{"kind", "dict"}, {"key", inner(0)}, {"value", inner(1)}});
    case TypeKind::UnionType:
      return Record({{"kind", "union"}, {"members", DescribeTypes(type->containedTypes(), depth + 1)}});
    case TypeKind::TupleType: {
      const auto& tuple = type->expectRef<c10::TupleType>();
      if (!tuple.schema()) return Record({{"kind", "tuple"}, {"elements", DescribeTypes(tuple.elements(), depth + 1)}});
      const IValue fields = DescribeFields(tuple.schema()->arguments(), false, depth + 1);
      return Record({{"kind", "namedtuple"}, {"name", ShortName(tuple)}, {"fields", fields}});
    }
    case TypeKind::EnumType: {
      const auto& declared = type->expectRef<c10::EnumType>();
      auto members = AnyList();
      for (const auto& member : declared.enumNamesValues()) members.push_back(member.first);
      return Record({{"kind", "enum"}, {"name", ShortName(declared)}, {"members", members}});
    }
    case TypeKind::ClassType:
      return DescribeClass(type->expectRef<c10::ClassType>(), depth + 1);
    default:
      return Record({{"kind", "unsupported"}, {"name", type->annotation_str()}});
  }
}

}  // namespace

c10::impl::GenericDict Record(std::initializer_list<std::pair<const char*, IValue>> fields) {
  c10::impl::GenericDict record(c10::StringType::get(), c10::AnyType::get());
  for (const auto& [name, value] : fields) record.insert(name, value);
  return record;
}

std::string ShortName(const c10::NamedType& type) { return type.name() ? type.name()->name() : "object"; }

IValue DescribeType(const c10::TypePtr& type) { return DescribeType(type, 0); }

IValue DescribeSignature(const c10::FunctionSchema& schema) {
  return Record({{"name", schema.name()},
                 {"parameters", DescribeFields(schema.arguments(), true, 0)},
                 {"returns", DescribeType(schema.returns().at(0).type(), 0)}});
}

c10::FunctionSchema WithoutSelf(const c10::FunctionSchema& schema) {
  return schema.cloneWithArguments({schema.arguments().begin() + 1, schema.arguments().end()});
}

}  // namespace ltn
