// As much of cuDNN as an LSTM of one layer needs. LibTorch asks it where each weight belongs, and repacks those that
// lie elsewhere. Tensor descriptors are the real library's, which need no GPU.
#include <cudnn.h>

#include "test/fake-cuda/native/machine.h"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

// The gates' weights for the input, those for the hidden state, and then a bias for each.
struct cudnnRNNStruct {
  static constexpr int kGates = 4;
  int inputs = 0;
  int units = 0;

  int Columns(int matrix) const { return matrix < kGates ? inputs : units; }
  size_t MatrixOffset(int matrix) const {
    return matrix == 0 ? 0 : MatrixOffset(matrix - 1) + units * Columns(matrix - 1);
  }
  size_t BiasOffset(int matrix) const { return MatrixOffset(2 * kGates) + matrix * units; }
};

namespace {

void Locate(const void* weights, size_t offset, int rows, int columns, cudnnTensorDescriptor_t layout, void** address) {
  const int sizes[] = {1, rows, columns};
  const int strides[] = {rows * columns, columns, 1};
  if (layout != nullptr) cudnnSetTensorNdDescriptor(layout, CUDNN_DATA_FLOAT, 3, sizes, strides);
  if (address != nullptr) *address = static_cast<float*>(const_cast<void*>(weights)) + offset;
}

}  // namespace

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t) { return CUDNN_STATUS_SUCCESS; }

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetDropoutDescriptor(cudnnDropoutDescriptor_t, cudnnHandle_t, float, void*, size_t,
                                        unsigned long long) {  // NOLINT(runtime/int)
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnCreateRNNDescriptor(cudnnRNNDescriptor_t* layer) {
  *layer = new cudnnRNNStruct;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroyRNNDescriptor(cudnnRNNDescriptor_t layer) {
  delete layer;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetRNNDescriptor_v8(cudnnRNNDescriptor_t layer, cudnnRNNAlgo_t, cudnnRNNMode_t mode,
                                       cudnnRNNBiasMode_t, cudnnDirectionMode_t direction, cudnnRNNInputMode_t,
                                       cudnnDataType_t, cudnnDataType_t, cudnnMathType_t, int32_t inputs, int32_t units,
                                       int32_t, int32_t layers, cudnnDropoutDescriptor_t, uint32_t) {
  *layer = {inputs, units};
  const bool is_known = mode == CUDNN_LSTM && direction == CUDNN_UNIDIRECTIONAL && layers == 1;
  return is_known ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED;
}

cudnnStatus_t cudnnGetRNNWeightSpaceSize(cudnnHandle_t, cudnnRNNDescriptor_t layer, size_t* bytes) {
  *bytes = layer->BiasOffset(2 * cudnnRNNStruct::kGates) * sizeof(float);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNWeightParams(cudnnHandle_t, cudnnRNNDescriptor_t layer, int32_t, size_t, const void* weights,
                                      int32_t matrix, cudnnTensorDescriptor_t matrix_layout, void** matrix_address,
                                      cudnnTensorDescriptor_t bias_layout, void** bias_address) {
  Locate(weights, layer->MatrixOffset(matrix), layer->units, layer->Columns(matrix), matrix_layout, matrix_address);
  Locate(weights, layer->BiasOffset(matrix), layer->units, 1, bias_layout, bias_address);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetRNNTempSpaceSizes(cudnnHandle_t, cudnnRNNDescriptor_t, cudnnForwardMode_t,
                                        cudnnRNNDataDescriptor_t, size_t* workspace, size_t* reserve) {
  if (workspace != nullptr) *workspace = 0;
  if (reserve != nullptr) *reserve = 0;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnRNNForward(cudnnHandle_t handle, cudnnRNNDescriptor_t, cudnnForwardMode_t, const int32_t[],
                              cudnnRNNDataDescriptor_t, const void*, cudnnRNNDataDescriptor_t, void*,
                              cudnnTensorDescriptor_t, const void*, void*, cudnnTensorDescriptor_t, const void*, void*,
                              size_t, const void*, size_t, void*, size_t, void*) {
  const bool launched = fake::Launch("cudnnRNNForward", handle->stream) == cudaSuccess;
  return launched ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED;
}
