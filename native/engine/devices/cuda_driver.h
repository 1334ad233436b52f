#pragma once

namespace ltn {

// As in 90 for sm_90, or 0 where the driver does not say.
int CudaCapability(int index);

}  // namespace ltn
