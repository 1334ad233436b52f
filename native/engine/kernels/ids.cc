#include "engine/kernels/ids.h"

#include "engine/devices/lane.h"

namespace ltn {

void IdCheck::Run() const {
  const at::Tensor on_host = Lane::Current() != nullptr ? Lane::Current()->HostCopyOf(ids) : at::Tensor();
  if (!on_host.defined()) return;
  if (log != nullptr) log->push_back(*this);
  const at::Tensor dense = on_host.contiguous();
  AT_DISPATCH_INDEX_TYPES(dense.scalar_type(), "check_ids", [&] {
    for (const index_t id : c10::ArrayRef(dense.const_data_ptr<index_t>(), dense.numel())) {
      TORCH_CHECK_INDEX(id >= 0 && id < rows, "index out of range in self: got the id ", id, ", and the table has ",
                        rows, " rows");
    }
  });
}

void RunIdCheck(torch::jit::Stack& stack) {
  const int64_t axis = torch::jit::pop(stack).toInt();
  const at::Tensor table = torch::jit::pop(stack).toTensor();
  const at::Tensor ids = torch::jit::pop(stack).toTensor();
  // An invalid axis is left for the lookup operator to report.
  if (axis >= -table.dim() && axis < table.dim()) IdCheck{ids, table.size(axis)}.Run();
}

}  // namespace ltn
