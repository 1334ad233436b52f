// The format in which values cross between JavaScript and the engine; lib/bridge is the other side.
// A tape is float64 words. Bytes are padded to whole words, and text is its length in bytes, then UTF-8.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "engine/base/dtypes.h"
#include "engine/base/failure.h"
#include "engine/base/resource.h"

namespace ltn {

// The comment on each tag says what follows the tag. A layout is a dtype, a rank and the sizes. In arguments only, a
// tag marked * is first followed by the index of the Union member that the value belongs to.
enum class Tag {
  kNone,
  kBool,          // 0 or 1
  kNumber,        // the number
  kInt,           // an int64 in place of the word
  kString,        // text
  kBytes,         // text that is not UTF-8
  kInlineTensor,  // layout, bytes
  kBufferTensor,  // layout, attachment
  kDeviceTensor,  // in arguments: attachment; in results: layout, the device as text, attachment
  kAssembly,      // layout, fill, count, then for each part its offsets and a tensor
  kList,          // * count, values
  kTuple,         // * count, values
  kRecord,        // count, then text and value in turn
  kDict,          // * count, then key and value in turn
  kEnum,          // * text
  kDevice,        // * text
  kComplex,       // real and imaginary part
  kObject,        // attachment; in results also the class as text, a list of methods and a record of fields
  kDefault,
  kResidentTensor,  // only in results: layout, attachment
  kCutTensor,  // only in arguments: count, that many offsets and sizes in pairs, and the resident tensor that they cut
  kHandle,     // only in results: attachment
  kPart,       // only in results: the number of attachments before its own, and a value
};

inline constexpr size_t kMaxInlineBytes = 4096;
inline constexpr double kMaxSafeInteger = 9007199254740991.0;

inline constexpr size_t WordsFor(size_t bytes) { return (bytes + sizeof(double) - 1) / sizeof(double); }

// A tape with its attachments. The first word is a header that only the bridge reads and writes.
struct Packet {
  std::vector<double> words;
  std::vector<std::shared_ptr<Resource>> attachments;
};

// Reads a packet, with a bounds check on every access.
class TapeReader {
 public:
  explicit TapeReader(const Packet& packet) : packet_(packet) {}

  static void Require(bool holds) {
    if (!holds) throw Failure(code::kArgument, "A value changed while the call was being made.");
  }

  double Number() { return *static_cast<const double*>(Bytes(sizeof(double))); }

  int64_t Size(double most = kMaxSafeInteger) {
    const double word = Number();
    Require(word >= 0 && word <= most && word == static_cast<double>(static_cast<int64_t>(word)));
    return static_cast<int64_t>(word);
  }

  // Reads a number of items. Each item takes at least one word, which bounds the number.
  int64_t Count() { return Size(static_cast<double>(packet_.words.size() - position_)); }

  Tag NextTag() { return static_cast<Tag>(Size(static_cast<double>(Tag::kPart))); }

  int64_t Int() {
    int64_t value = 0;
    std::memcpy(&value, Bytes(sizeof value), sizeof value);
    return value;
  }

  const void* Bytes(size_t length) {
    Require(position_ <= packet_.words.size() && length <= (packet_.words.size() - position_) * sizeof(double));
    const double* start = packet_.words.data() + position_;
    position_ += WordsFor(length);
    return start;
  }

  std::string_view Text() {
    const size_t length = Size();
    return {static_cast<const char*>(Bytes(length)), length};
  }

  template <class Kind>
  const Kind& Attachment() {
    const int64_t index = Size(static_cast<double>(packet_.attachments.size()) - 1);
    const auto* resource = dynamic_cast<const Kind*>(packet_.attachments[index].get());
    Require(resource != nullptr);
    return *resource;
  }

 private:
  const Packet& packet_;
  size_t position_ = 1;
};

}  // namespace ltn
