#include <napi.h>
#include <torch/version.h>

#include "bridge/exports.h"
#include "engine/base/host_allocator.h"
#include "engine/threads/pool.h"

namespace {

Napi::Object Initialize(Napi::Env, Napi::Object exports) {
  ltn::GuardExit();
  ltn::InstallHostAllocator();
  exports["libtorchVersion"] = TORCH_VERSION;
  ltn::ExportModelFunctions(exports);
  ltn::ExportSamplerFunctions(exports);
  ltn::ExportTensorFunctions(exports);
  ltn::ExportProcessFunctions(exports);
  ltn::ExportVocabulary(exports);
  return exports;
}

}  // namespace

NODE_API_MODULE(libtorch_node, Initialize)
