// The runtime's functions about streams and events.
#include <chrono>
#include <string>
#include <thread>

#include "test/fake-cuda/native/machine.h"

using fake::InContext;
using fake::StreamOf;

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return InContext([] { return cudaSuccess; });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* handle, unsigned, int) {
  return InContext([&] {
    auto& streams = fake::TheMachine().streams;
    *handle = streams.emplace_back(new CUstream_st);
    (*handle)->number = static_cast<int>(streams.size()) - fake::kMaxDevices;
    (*handle)->device = fake::this_thread.device;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* handle, unsigned flags) {
  return cudaStreamCreateWithPriority(handle, flags, 0);
}

// Events may still point at it.
cudaError_t cudaStreamDestroy(cudaStream_t) { return cudaSuccess; }

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  std::this_thread::sleep_for(std::chrono::milliseconds(fake::Setting("WAIT_MS", 0)));
  return InContext([&] {
    CUstream_st& stream = StreamOf(handle);
    fake::Note("wait", std::to_string(stream.number));
    stream.capture.is_spoilt = stream.capture.graph != nullptr;
    if (stream.capture.is_spoilt) return cudaErrorStreamCaptureUnsupported;
    stream.RunUntil(stream.queued());
    return cudaSuccess;
  });
}

// Each question moves the stream on, so that a loop of them ends.
cudaError_t cudaStreamQuery(cudaStream_t handle) {
  return InContext([&] {
    CUstream_st& stream = StreamOf(handle);
    stream.RunUntil(stream.finished + 1);
    return stream.waiting.empty() ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return InContext([] {
    fake::Note("wait", "device");
    if (fake::SpoilsCapture(/*in_every_mode=*/true)) return cudaErrorStreamCaptureUnsupported;
    fake::FinishDevice();
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) {
  return InContext([&] {
    *event = new CUevent_st;
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return InContext([&] {
    delete event;
    return cudaSuccess;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  return InContext([&] {
    *event = {&StreamOf(handle), StreamOf(handle).queued()};
    return cudaSuccess;
  });
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t handle, unsigned) {
  return cudaEventRecord(event, handle);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return InContext([&] {
    if (fake::SpoilsCapture()) return cudaErrorStreamCaptureUnsupported;
    return event->stream == nullptr || event->stream->finished >= event->position ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return InContext([&] {
    fake::Note("wait", "event");
    if (event->stream != nullptr) event->stream->RunUntil(event->position);
    return cudaSuccess;
  });
}

// The compiler of packages times its kernels, and divides by the result.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) {
  *milliseconds = 10;
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event, unsigned) {
  return InContext([&] {
    const auto catch_up = [seen = *event] {
      if (seen.stream != nullptr) seen.stream->RunUntil(seen.position);
    };
    return fake::Enqueue(handle, {catch_up, false});
  });
}
