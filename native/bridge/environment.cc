#include "bridge/environment.h"

#include <memory>
#include <utility>

#include "bridge/buffers.h"
#include "bridge/handles.h"
#include "engine/threads/thread_count.h"

namespace ltn {
namespace {

class Operation : public Task {
 public:
  Operation(int64_t ticket, std::shared_ptr<Mailbox> mailbox, std::shared_ptr<WarningLog> warnings,
            std::function<Packet()> work)
      : mailbox_(std::move(mailbox)), warnings_(std::move(warnings)), work_(std::move(work)), completion_{ticket, {}} {}

  void Run() noexcept override {
    const c10::WarningUtils::WarningHandlerGuard collecting(warnings_.get());
    try {
      const StopScope stoppable(mailbox_->Begin(completion_.ticket));
      if (StopScope::Current()) completion_.outcome = work_();
    } catch (...) {
      completion_.outcome = CurrentFailure(code::kExecution);
    }
    // Free the arguments now, so that memory() does not count them when the caller gets the result.
    work_ = nullptr;
  }

  void Finish() noexcept override { mailbox_->Send(std::move(completion_)); }

 private:
  std::shared_ptr<Mailbox> mailbox_;
  std::shared_ptr<WarningLog> warnings_;
  std::function<Packet()> work_;
  Completion completion_;
};

std::span<double> WordsOf(Napi::ArrayBuffer buffer) {
  return {static_cast<double*>(buffer.Data()), buffer.ByteLength() / sizeof(double)};
}

}  // namespace

Environment& Environment::Of(Napi::Env env) {
  auto* environment = env.GetInstanceData<Environment>();
  if (environment == nullptr) throw Failure(code::kArgument, "The addon was called before attach().");
  return *environment;
}

Environment::Environment(Napi::Env env, Napi::ArrayBuffer tape, Napi::Function complete, Napi::Function warn,
                         bool is_main_thread)
    : tape_reference_(Napi::Persistent(tape)),
      tape_(WordsOf(tape)),
      is_main_thread_(is_main_thread),
      complete_(Napi::Persistent(complete)),
      warn_(Napi::Persistent(warn)),
      mailbox_(Mailbox::Open(env, [this](Napi::Env env, Completion done) { Deliver(env, std::move(done)); })) {}

Packet Environment::ReadPacket(Napi::Value own_tape, Napi::Value attachments, c10::Device destination,
                               bool borrows) const {
  const std::span<double> words = own_tape.IsUndefined() ? tape_ : WordsOf(own_tape.As<Napi::ArrayBuffer>());
  // The first word is the number of words in use.
  TapeReader::Require(!words.empty() && words[0] >= 1 && words[0] <= static_cast<double>(words.size()));
  Packet packet{{words.begin(), words.begin() + static_cast<int64_t>(words[0])}, {}};
  if (attachments.IsUndefined()) return packet;
  const auto list = attachments.As<Napi::Array>();
  for (uint32_t index = 0, count = list.Length(); index < count; ++index) {
    const Napi::Value item = list[index];
    packet.attachments.push_back(!item.IsTypedArray() ? Unwrap<Resource>(item)
                                 : borrows            ? BorrowFromJs(item)
                                                      : CopyFromJs(item, destination));
  }
  return packet;
}

Napi::Value Environment::WritePacket(Napi::Env env, Packet packet, bool zero_copy) const {
  const bool overflows = packet.words.size() > tape_.size();
  Napi::Value result = env.Undefined();
  if (overflows || !packet.attachments.empty()) {
    auto list = Napi::Array::New(env);
    uint32_t next = 0;
    for (auto& resource : packet.attachments) {
      auto tensor = std::dynamic_pointer_cast<HeldTensor>(resource);
      const bool is_buffer =
          tensor && tensor->tensor.is_cpu() && dynamic_cast<ResidentTensor*>(tensor.get()) == nullptr;
      list[next++] = is_buffer ? ExportBuffer(env, std::move(tensor), zero_copy) : Wrap(env, std::move(resource));
    }
    if (overflows) list[next] = CopyToJs(env, packet.words.data(), packet.words.size() * sizeof(double));
    result = list;
  }
  if (!overflows) std::memcpy(tape_.data(), packet.words.data(), packet.words.size() * sizeof(double));
  tape_[0] = overflows;
  return result;
}

Napi::Value Environment::Perform(Napi::Value ticket_value, Strand* strand, std::function<Packet()> work,
                                 c10::Device device) {
  const Napi::Env env = ticket_value.Env();
  ReportHeldMemory(env);
  const int64_t ticket = ticket_value.As<Napi::Number>().Int64Value();
  if (ticket == 0) {
    std::variant<Packet, Failure> outcome;
    try {
      const c10::WarningUtils::WarningHandlerGuard collecting(warnings_.get());
      std::optional<Strand::Turn> turn;
      if (strand != nullptr) turn.emplace(*strand);
      outcome = work();
    } catch (...) {
      outcome = CurrentFailure(code::kArgument);
    }
    EmitWarnings(env);
    if (const auto* failure = std::get_if<Failure>(&outcome)) return ToJs(env, *failure);
    // An external buffer is freed only when the event loop turns, which a synchronous loop never lets it do.
    return WritePacket(env, std::get<Packet>(std::move(outcome)), /*zero_copy=*/false);
  }
  ReleaseOpenMpThreads();
  auto operation = std::make_unique<Operation>(ticket, mailbox_, warnings_, std::move(work));
  if (strand != nullptr) {
    strand->Post(std::move(operation));
  } else {
    Submit(device, std::move(operation));
  }
  mailbox_->Expect(env);
  return env.Undefined();
}

// Call this before writing the result, because the JavaScript that runs here could overwrite the shared tape.
void Environment::EmitWarnings(Napi::Env env) {
  if (!warnings_->HasNew()) return;
  for (const auto& [code, message] : warnings_->TakeNew()) {
    warn_.Call({Napi::String::New(env, code), Napi::String::New(env, message)});
  }
}

void Environment::Deliver(Napi::Env env, Completion completion) {
  EmitWarnings(env);
  Napi::Value outcome;
  try {
    if (const auto* failure = std::get_if<Failure>(&completion.outcome)) throw *failure;
    // A worker usually transfers its results to another thread, and Node cannot transfer an external buffer.
    outcome = WritePacket(env, std::get<Packet>(std::move(completion.outcome)), /*zero_copy=*/is_main_thread_);
  } catch (...) {
    outcome = ToJs(env, CurrentFailure(code::kOutOfMemory));
  }
  complete_.Call({Napi::Number::New(env, static_cast<double>(completion.ticket)), outcome});
}

Napi::Value ToJs(Napi::Env env, const Failure& failure) {
  auto object = Napi::Object::New(env);
  object["code"] = failure.code;
  object["message"] = failure.what();
  if (!failure.script_trace.empty()) object["scriptTrace"] = failure.script_trace;
  return object;
}

}  // namespace ltn
