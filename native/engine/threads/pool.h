// The inference threads. libuv's pool would stall file and DNS work, and each thread that ever ran a model keeps
// memory, so these are few, shared by all the models of a device, and started only when all others are busy.
#pragma once

#include <c10/core/Device.h>

#include <memory>

namespace ltn {

class Task {
 public:
  virtual ~Task() = default;
  virtual void Run() noexcept = 0;
  // Called once the thread counts as free again, so that work which this announces lands on the same, warm thread.
  virtual void Finish() noexcept = 0;
};

// Each device has threads of its own, so a busy one starves no other, and a thread keeps memory on one device only.
void Submit(c10::Device device, std::unique_ptr<Task> task);

// Lets the pool grow beyond its usual size, for a model that is to run this many calls at once.
void AllowThreads(c10::Device device, int count);

bool IsAnyTaskRunning();

// While a process has more OpenMP threads than cores, all of them sleep after every operator, which triples the time of
// a small call. So a thread that is going to compute for a while sends away the teams of the idle ones.
void DismissIdleTeams();

// Called by every JavaScript thread. Keeps exit() from destroying LibTorch under a running task.
void GuardExit();

}  // namespace ltn
