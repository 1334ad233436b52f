#include "engine/formats/exported/tensor_meta.h"

#include <string>
#include <utility>
#include <vector>

#include "engine/formats/exported/refusals.h"

namespace ltn {
namespace {

template <class Meaning>
Meaning Decode(Json code, const char* what, std::initializer_list<std::pair<int64_t, Meaning>> meanings) {
  for (const auto& [number, meaning] : meanings) {
    if (number == code.Int()) return meaning;
  }
  code.Fail(c10::str("there is no ", what, " ", code.Int()));
}

}  // namespace

at::ScalarType ReadDType(Json code) {
  // clang-format off
  return Decode<at::ScalarType>(code, "dtype", {
      {1, at::kByte}, {2, at::kChar}, {3, at::kShort}, {4, at::kInt}, {5, at::kLong}, {6, at::kHalf}, {7, at::kFloat},
      {8, at::kDouble}, {9, at::kComplexHalf}, {10, at::kComplexFloat}, {11, at::kComplexDouble}, {12, at::kBool},
      {13, at::kBFloat16}, {28, at::kUInt16}, {29, at::kFloat8_e4m3fn}, {30, at::kFloat8_e5m2},
      {31, at::kFloat8_e4m3fnuz}, {32, at::kFloat8_e5m2fnuz}, {33, at::kFloat8_e8m0fnu}, {34, at::kUInt32},
      {35, at::kUInt64}});
  // clang-format on
}

at::Layout ReadLayout(Json code) {
  // clang-format off
  return Decode<at::Layout>(code, "layout", {
      {1, at::kSparse}, {2, at::kSparseCsr}, {3, at::kSparseCsc}, {4, at::kSparseBsr}, {5, at::kSparseBsc},
      {6, at::kMkldnn}, {7, at::kStrided}});
  // clang-format on
}

at::MemoryFormat ReadMemoryFormat(Json code) {
  using enum at::MemoryFormat;
  return Decode<at::MemoryFormat>(code, "memory format",
                                  {{1, Contiguous}, {2, ChannelsLast}, {3, ChannelsLast3d}, {4, Preserve}});
}

SymbolicSize ReadSymbolicSize(Json size) {
  const auto [kind, content] = size.Choice();
  if (kind == "as_int") return {"", content.Int()};
  const auto hint = content.Find("hint");
  return {content["expr_str"].Text(), hint ? (*hint)["as_int"].Int() : -1};
}

std::vector<int64_t> ReadExampleSizes(Json sizes) {
  const std::vector<Json> items = sizes.Items();
  RequireWithin(items.size(), 64, "axes of a tensor");
  return c10::fmap(items, [](Json size) { return ReadSymbolicSize(size).example; });
}

}  // namespace ltn
