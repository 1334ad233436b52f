// The dtypes that JavaScript has, in the order of their codes.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "engine/base/failure.h"
#include "engine/base/torch.h"

namespace ltn {

struct DType {
  std::string_view name;
  at::ScalarType type;
};

inline constexpr std::array<DType, 15> kDTypes{{
    {"float32", at::kFloat},
    {"float64", at::kDouble},
    {"float16", at::kHalf},
    {"bfloat16", at::kBFloat16},
    {"int8", at::kChar},
    {"int16", at::kShort},
    {"int32", at::kInt},
    {"int64", at::kLong},
    {"uint8", at::kByte},
    {"uint16", at::kUInt16},
    {"uint32", at::kUInt32},
    {"uint64", at::kUInt64},
    {"bool", at::kBool},
    {"complex64", at::kComplexFloat},
    {"complex128", at::kComplexDouble},
}};

// Returns kDTypes.size() for a dtype that JavaScript does not have.
inline size_t DTypeCode(at::ScalarType type) {
  return std::find_if(kDTypes.begin(), kDTypes.end(), [&](auto& each) { return each.type == type; }) - kDTypes.begin();
}

inline at::ScalarType DTypeNamed(std::string_view name) {
  for (const DType& dtype : kDTypes) {
    if (dtype.name == name) return dtype.type;
  }
  throw Failure(code::kArgument, "There is no such dtype.");
}

}  // namespace ltn
