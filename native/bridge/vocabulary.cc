// The names and numbers that JavaScript and the engine must agree on. A test compares the two sides.
#include <string_view>
#include <utility>

#include "bridge/exports.h"

namespace ltn {
namespace {

#define LTN_NAMED(name) {Tag::k##name, #name}
constexpr std::pair<Tag, const char*> kTagNames[] = {
    LTN_NAMED(None),         LTN_NAMED(Bool),     LTN_NAMED(Number),       LTN_NAMED(Int),
    LTN_NAMED(String),       LTN_NAMED(Bytes),    LTN_NAMED(InlineTensor), LTN_NAMED(BufferTensor),
    LTN_NAMED(DeviceTensor), LTN_NAMED(Assembly), LTN_NAMED(List),         LTN_NAMED(Tuple),
    LTN_NAMED(Record),       LTN_NAMED(Dict),     LTN_NAMED(Enum),         LTN_NAMED(Device),
    LTN_NAMED(Complex),      LTN_NAMED(Object),   LTN_NAMED(Default),      LTN_NAMED(ResidentTensor),
    LTN_NAMED(CutTensor),    LTN_NAMED(Handle),   LTN_NAMED(Part)};
#undef LTN_NAMED

Napi::Value Vocabulary(Arguments arguments) {
  const Napi::Env env = arguments.Env();
  auto tags = Napi::Array::New(env);
  for (const auto& [tag, name] : kTagNames) tags[static_cast<uint32_t>(tag)] = name;
  auto dtypes = Napi::Array::New(env);
  for (const DType& dtype : kDTypes) dtypes[dtypes.Length()] = std::string(dtype.name);
  auto codes = Napi::Array::New(env);
  for (const char* each : code::kAll) codes[codes.Length()] = each;
  auto result = Napi::Object::New(env);
  result["tags"] = tags;
  result["dtypes"] = dtypes;
  result["codes"] = codes;
  result["maxInlineBytes"] = static_cast<double>(kMaxInlineBytes);
  return result;
}

}  // namespace

void ExportVocabulary(Napi::Object exports) { Export<Vocabulary>(exports, "vocabulary"); }

}  // namespace ltn
