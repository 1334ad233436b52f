// The functions of the Addon interface in lib/bridge/addon.ts.
#pragma once

#include <napi.h>

#include <string>

#include "bridge/environment.h"

namespace ltn {

void ExportModelFunctions(Napi::Object exports);
void ExportTensorFunctions(Napi::Object exports);
void ExportProcessFunctions(Napi::Object exports);
void ExportVocabulary(Napi::Object exports);

using Arguments = const Napi::CallbackInfo&;

inline std::string Text(Napi::Value value) { return value.As<Napi::String>(); }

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
