// The inference threads. Running models on libuv's pool would stall file and DNS work. Each thread that has run a model
// keeps memory, so the threads are few, shared by a device's models, and started only when all others are busy.
#pragma once

#include <c10/core/Device.h>

#include <memory>

namespace ltn {

class Task {
 public:
  virtual ~Task() = default;
  virtual void Run() noexcept = 0;
  // Called after the thread is marked idle, so that work submitted in response runs on the same, warm thread.
  virtual void Finish() noexcept = 0;
};

// Each device has its own pool, so a busy device starves no other, and a thread keeps memory on one device only.
void Submit(c10::Device device, std::unique_ptr<Task> task);

// Lets the pool grow beyond its usual size, for a model that is to run this many calls at once.
void AllowThreads(c10::Device device, int count);

bool IsAnyTaskRunning();

// Ends the OpenMP teams of idle threads. Call it before a long computation: while a process has more OpenMP threads
// than cores, all of them sleep after every operator, which triples the time of a small call.
void ReleaseIdleTeams();

// Called by every JavaScript thread. Keeps exit() from destroying LibTorch under a running task.
void GuardExit();

}  // namespace ltn
