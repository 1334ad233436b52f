#include <memory>
#include <vector>

#include "bridge/exports.h"
#include "bridge/handles.h"
#include "engine/sampling/sampler.h"

namespace ltn {
namespace {

std::vector<int32_t> ReadTokens(Napi::Value value) {
  return ReadEach(value, [](Napi::Value token) { return token.As<Napi::Number>().Int32Value(); });
}

StepSettings ReadSamplerStep(Napi::Value value) {
  const auto given = value.As<Napi::Object>();
  const auto read_number = [](Napi::Value number) { return number.As<Napi::Number>().DoubleValue(); };
  return {Text(given["name"]), ReadEach(given["numbers"], read_number), ReadEach(given["lists"], ReadTokens)};
}

Napi::Value NewSampler(Arguments arguments) {
  return Wrap(arguments.Env(), std::make_shared<Sampler>(ReadEach(arguments[0], ReadSamplerStep)));
}

Napi::Value AcceptTokens(Arguments arguments) {
  const auto sampler = Unwrap<Sampler>(arguments[0]);
  for (const int32_t token : ReadTokens(arguments[1])) sampler->Accept(token);
  return arguments.Env().Undefined();
}

}  // namespace

void ExportSamplerFunctions(Napi::Object exports) {
  Export<NewSampler>(exports, "newSampler");
  Export<AcceptTokens>(exports, "acceptTokens");
}

}  // namespace ltn
