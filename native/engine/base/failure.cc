#include "engine/base/failure.h"

#include <c10/util/Exception.h>
#include <torch/csrc/jit/runtime/jit_exception.h>

#include <algorithm>
#include <new>
#include <string>

namespace ltn {
namespace {

std::string Trim(const std::string& text) {
  const size_t first = text.find_first_not_of(" \n");
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(" \n") + 1 - first);
}

// An error in a fused kernel's steps has two tracebacks, of which only the inner one points at the right operator. This
// drops the outer one, and takes the method's name from it.
std::string WithoutFusion(std::string text) {
  constexpr std::string_view kStart = "The following operation failed in the TorchScript interpreter", kIn = ", in ";
  const size_t name = text.find(c10::str(kIn, kFusedSteps, "\n"));
  const size_t inner = name == std::string::npos ? name : text.rfind(kStart, name);
  const size_t outer = inner == std::string::npos || inner == 0 ? std::string::npos : text.rfind(kStart, inner - 1);
  if (outer == std::string::npos) return text;
  const size_t method = text.find(kIn, outer);
  text.replace(name, kIn.size() + kFusedSteps.size(), text.substr(method, text.find('\n', method) - method));
  return WithoutFusion(text.erase(outer, inner - outer));
}

// The interpreter wraps an error's message in a TorchScript traceback. This separates the two.
Failure SplitTraceback(const char* code, const std::string& text, const std::string& class_name) {
  if (text.find("TorchScript interpreter") == std::string::npos) return Failure(code, Trim(text));
  const std::string marker = "\n" + class_name + ": ";
  const size_t last_frame = text.rfind("<--- HERE");
  const size_t start = text.find(marker, last_frame == std::string::npos ? 0 : last_frame);
  if (start == std::string::npos) return Failure(code, Trim(text), text);
  std::string message = text.substr(start + marker.size());
  const std::string short_name = class_name.substr(class_name.rfind('.') + 1);
  if (short_name != "RuntimeError") message = short_name + ": " + message;
  return Failure(code, Trim(message), Trim(text));
}

// The interpreter rethrows operators' errors as std::runtime_error, so LibTorch's message is all that identifies them.
bool SaysOutOfMemory(const std::string& message) {
  const auto phrases = {"out of memory", "can't allocate memory", "not enough memory", "bad_alloc", "_ALLOC_FAILED"};
  return std::any_of(phrases.begin(), phrases.end(),
                     [&](const char* phrase) { return message.find(phrase) != std::string::npos; });
}

Failure FromLibTorch(const char* otherwise, const std::string& text) {
  Failure failure = SplitTraceback(otherwise, WithoutFusion(text), "RuntimeError");
  if (SaysOutOfMemory(failure.what())) failure.code = code::kOutOfMemory;
  return failure;
}

}  // namespace

Failure CurrentFailure(const char* otherwise) {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure;
  } catch (const torch::jit::JITException& raised) {
    return SplitTraceback(otherwise, raised.what(), raised.getPythonClassName().value_or("RuntimeError"));
  } catch (const c10::OutOfMemoryError& error) {
    return SplitTraceback(code::kOutOfMemory, error.what_without_backtrace(), "RuntimeError");
  } catch (const c10::Error& error) {
    return FromLibTorch(otherwise, error.what_without_backtrace());
  } catch (const std::exception& error) {
    return FromLibTorch(otherwise, error.what());
  } catch (...) {
    return Failure(otherwise, "LibTorch threw something that is not an exception.");
  }
}

}  // namespace ltn
