#pragma once

namespace ltn {

// The GPU's compute capability, as in 90 for sm_90, or 0 if the driver does not report it.
int CudaCapability(int index);

}  // namespace ltn
