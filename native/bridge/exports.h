// The functions of the Addon interface in lib/bridge/addon.ts.
#pragma once

#include <napi.h>

#include <string>
#include <utility>
#include <vector>

#include "bridge/environment.h"

namespace ltn {

void ExportModelFunctions(Napi::Object exports);
void ExportSamplerFunctions(Napi::Object exports);
void ExportTensorFunctions(Napi::Object exports);
void ExportProcessFunctions(Napi::Object exports);
void ExportVocabulary(Napi::Object exports);

using Arguments = const Napi::CallbackInfo&;

inline std::string Text(Napi::Value value) { return value.As<Napi::String>(); }

// Undefined counts as an empty array.
template <class Read>
auto ReadEach(Napi::Value value, const Read& read) {
  std::vector<decltype(read(value))> items;
  const uint32_t count = value.IsUndefined() ? 0 : value.As<Napi::Array>().Length();
  for (uint32_t index = 0; index < count; ++index) items.push_back(read(value.As<Napi::Array>().Get(index)));
  return items;
}

inline Napi::Value ToJs(Napi::Env env, const std::vector<std::string>& texts) {
  auto array = Napi::Array::New(env);
  for (const std::string& text : texts) array[array.Length()] = text;
  return array;
}

// Runs `work` on the JavaScript thread, during a turn of `strand` if one is given, and returns the outcome.
template <class Work>
Napi::Value PerformNow(Napi::Env env, Strand* strand, Work&& work) {
  return Environment::Of(env).Perform(Napi::Number::New(env, 0), strand, std::forward<Work>(work));
}

// No C++ exception may reach Node, so whatever `Function` throws is returned as a failure.
template <Napi::Value (*Function)(Arguments)>
void Export(Napi::Object exports, const char* name) {
  exports[name] = Napi::Function::New(
      exports.Env(),
      [](Arguments arguments) {
        try {
          return Function(arguments);
        } catch (...) {
          return ToJs(arguments.Env(), CurrentFailure(code::kArgument));
        }
      },
      name);
}

}  // namespace ltn
