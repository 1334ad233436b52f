#include "engine/model/group_transfers.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "engine/formats/replay/call_form.h"
#include "engine/lockstep/operator_run.h"

namespace ltn {
namespace {

// On a CPU, a large argument is not moved unless it must be copied anyway. A layer concatenates it when it needs to.
bool StaysInPlace(const HostTensor& given, const Lane& lane) {
  const bool is_cast = given.use.cast && lane.dtype() && given.tensor.is_floating_point();
  return lane.device().is_cpu() && !given.use.written && !is_cast && given.tensor.numel() > kSmallTensor;
}

// Concatenates the elements of tensors of one dtype in row-major order, with as few kernels as their layouts allow.
at::Tensor Concatenate(Tensors tensors) {
  const auto is_alike = [&](const at::Tensor& each) { return HaveSameLayout(each, tensors[0]); };
  const auto stack = std::ranges::all_of(tensors, is_alike) ? ViewAsStack(tensors) : std::nullopt;
  if (stack) return stack->Whole(std::ssize(tensors)).contiguous();
  const at::Tensor pack = ViewAsPack(tensors, /*as_rows=*/false);
  return pack.defined() ? pack : CopyToPack(tensors, /*as_rows=*/false);
}

}  // namespace

void UploadTogether(std::span<const std::vector<HostTensor>> requests, Lane& lane, bool separate_storages) {
  // The key is the tensor's position, its dtype, whether it is cast, and (with `separate_storages`) its request.
  std::map<std::tuple<size_t, at::ScalarType, bool, size_t>, std::vector<at::Tensor>> columns;
  const auto move = [](const at::Tensor& tensor, const at::Tensor& to) {
    tensor.unsafeGetTensorImpl()->shallow_copy_from(to.getIntrusivePtr());
  };
  for (size_t request = 0; request < requests.size(); ++request) {
    for (size_t position = 0; position < requests[request].size(); ++position) {
      const auto& [tensor, use] = requests[request][position];
      if (tensor.numel() == 0) {
        move(tensor, lane.ToDevice(tensor, /*copies=*/true, use.cast));
      } else if (!StaysInPlace(requests[request][position], lane)) {
        columns[{position, tensor.scalar_type(), use.cast, separate_storages ? request : 0}].push_back(tensor);
      }
    }
  }
  for (const auto& [key, tensors] : columns) {
    const at::Tensor pack =
        lane.ToDevice(CopyToPack(tensors, /*as_rows=*/false), /*copies=*/false, std::get<bool>(key));
    int64_t start = 0;
    for (const at::Tensor& tensor : tensors) {
      move(tensor, PartOfPack(pack, start, tensor.sizes()));
      start += tensor.numel();
    }
  }
}

std::vector<bool> DownloadTogether(std::span<c10::IValue* const> results, Lane& lane) {
  const auto is_movable = [&](const at::Tensor& each) { return IsOrdinary(each) && each.device() == lane.device(); };
  std::vector<std::optional<CallForm>> forms;
  for (const c10::IValue* result : results) {
    auto& form = forms.emplace_back(FormOf(*result));
    if (form && !std::ranges::all_of(form->tensors, is_movable)) form.reset();
  }
  std::map<std::pair<size_t, at::ScalarType>, std::vector<at::Tensor*>> columns;
  for (auto& form : forms) {
    for (size_t position = 0; form && position < form->tensors.size(); ++position)
      columns[{position, form->tensors[position].scalar_type()}].push_back(&form->tensors[position]);
  }
  for (const auto& [key, tensors] : columns) {
    const at::Tensor on_host =
        lane.StartCopyToHost(Concatenate(c10::fmap(tensors, [](at::Tensor* each) { return *each; })));
    int64_t start = 0;
    for (at::Tensor* tensor : tensors) {
      *tensor = PartOfPack(on_host, start, tensor->sizes());
      start += tensor->numel();
    }
  }
  std::vector<bool> moved;
  for (size_t index = 0; index < results.size(); ++index) {
    size_t next = 0;
    if (forms[index])
      *results[index] = MapTensors(*results[index], [&](const at::Tensor&) { return forms[index]->tensors[next++]; });
    moved.push_back(forms[index].has_value());
  }
  return moved;
}

}  // namespace ltn
