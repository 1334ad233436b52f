#include "engine/formats/archive/checked_archive.h"

#include <c10/util/ScopeExit.h>
#include <caffe2/serialize/file_adapter.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <tuple>
#include <utility>

#include "engine/base/failure.h"
#include "engine/formats/archive/crc32.h"

namespace ltn {

class CheckedArchive::Input : public caffe2::serialize::ReadAdapterInterface {
 public:
  Input(const std::string& path, std::string bytes) : bytes_(std::move(bytes)) {
    if (!path.empty()) file_.emplace(path);
  }

  size_t size() const override { return file_ ? file_->size() : bytes_.size(); }

  // LibTorch reads an uncompressed record in one call, so a read at a record's position and length is checked against
  // its CRC. A damaged archive may ask for any position.
  size_t read(uint64_t position, void* buffer, size_t length, const char*) const override {
    if (skips && skips(position, buffer, length)) return length;
    length = ReadUnchecked(position, buffer, length);
    const auto record = stored.find({position, length});
    if (record == stored.end() || Crc32(buffer, length) == record->second.crc) return length;
    damaged = record->second.name;
    return 0;
  }

  size_t ReadUnchecked(uint64_t position, void* buffer, size_t length) const {
    if (position >= size()) return 0;
    length = std::min<size_t>(length, size() - position);
    if (file_) return file_->read(position, buffer, length);
    std::memcpy(buffer, bytes_.data() + position, length);
    return length;
  }

  // The checksums of the uncompressed records, by position and length.
  std::map<std::pair<uint64_t, size_t>, Checksum> stored;
  mutable std::string damaged;
  std::function<bool(uint64_t, const void*, size_t)> skips;

 private:
  std::optional<caffe2::serialize::FileAdapter> file_;
  const std::string bytes_;
};

class CheckedArchive::DeferredRecord : public WeightSource {
 public:
  DeferredRecord(std::shared_ptr<Input> input, uint64_t position, size_t size, Checksum checksum)
      : input_(std::move(input)), position_(position), size_(size), checksum_(std::move(checksum)) {}

  // A damaged TorchScript file may give a storage another size than its record has.
  void Fill(const at::Tensor& bytes) const override {
    if (bytes.nbytes() != size_) throw Failure(code::kBadChecksum, checksum_.name);
    ReadInto(bytes, 0);
  }

  std::optional<WeightRows> Read(const at::Tensor& weight, int64_t first, int64_t end) const override {
    const size_t offset = first * (weight.nbytes() / weight.size(0));
    // The checksum needs the bytes in order.
    if (weight.nbytes() != size_ || (offset != 0 && offset != done_)) return std::nullopt;
    const at::Tensor rows = at::empty({end - first, weight.numel() / weight.size(0)}, weight.scalar_type());
    ReadInto(rows, offset);
    return WeightRows{rows};
  }

 private:
  // The checksum covers the very bytes that are used, so a file that changes during the load is refused too.
  void ReadInto(const at::Tensor& to, size_t offset) const {
    const size_t length = input_->ReadUnchecked(position_ + offset, to.mutable_data_ptr(), to.nbytes());
    crc_ = Crc32(to.const_data_ptr(), length, offset == 0 ? 0 : crc_);
    done_ = offset + length;
    if (length < to.nbytes() || (done_ == size_ && crc_ != checksum_.crc))
      throw Failure(code::kBadChecksum, checksum_.name);
  }

  const std::shared_ptr<Input> input_;
  const uint64_t position_;
  const size_t size_;
  const Checksum checksum_;
  // How many bytes have been read, and their checksum.
  mutable size_t done_ = 0;
  mutable uint32_t crc_ = 0;
};

CheckedArchive::CheckedArchive(Source source)
    : input_(std::make_shared<Input>(source.path, std::move(source.bytes))), reader_(input()) {
  for (const Checksum& checksum : source.checksums) {
    if (!reader_.hasRecord(checksum.name)) continue;
    if (checksum.compressed) {
      compressed_[checksum.name] = checksum.crc;
    } else {
      input_->stored[{reader_.getRecordOffset(checksum.name), reader_.getRecordSize(checksum.name)}] = checksum;
    }
  }
}

std::shared_ptr<caffe2::serialize::ReadAdapterInterface> CheckedArchive::input() const { return input_; }

void CheckedArchive::CheckCompressedRecords() {
  for (const auto& [name, crc] : compressed_) Read(name);
}

torch::jit::ExtraFilesMap CheckedArchive::ListExtraFiles() {
  constexpr std::string_view kExtra = "extra/";
  torch::jit::ExtraFilesMap files;
  for (const std::string& record : reader_.getAllRecords()) {
    if (record.starts_with(kExtra)) files[record.substr(kExtra.size())];
  }
  return files;
}

std::tuple<at::DataPtr, size_t> CheckedArchive::Read(const std::string& name) {
  return Checking([&] {
    auto record = reader_.getRecord(name);
    const auto expected = compressed_.find(name);
    if (expected != compressed_.end() && Crc32(std::get<0>(record).get(), std::get<1>(record)) != expected->second) {
      input_->damaged = name;
    }
    return record;
  });
}

std::shared_ptr<const WeightSource> CheckedArchive::Defer(const std::string& name) {
  return SourceAt(reader_.getRecordOffset(name), reader_.getRecordSize(name));
}

std::shared_ptr<const WeightSource> CheckedArchive::SourceAt(uint64_t position, size_t size) const {
  constexpr size_t kMinDeferredBytes = 16 << 10;
  const auto found = input_->stored.find({position, size});
  if (found == input_->stored.end() || size < kMinDeferredBytes || size > input_->size()) return nullptr;
  return std::make_shared<DeferredRecord>(input_, position, size, found->second);
}

std::multimap<const void*, std::shared_ptr<const WeightSource>> CheckedArchive::Skipping(
    const std::string& folder, c10::function_ref<void()> work) {
  std::multimap<const void*, std::shared_ptr<const WeightSource>> skipped;
  const auto stop = c10::make_scope_exit([&] { input_->skips = nullptr; });
  input_->skips = [&](uint64_t position, const void* buffer, size_t length) {
    auto source = SourceAt(position, length);
    if (!source || !input_->stored.at({position, length}).name.starts_with(folder)) return false;
    skipped.emplace(buffer, std::move(source));
    return true;
  };
  work();
  return skipped;
}

void CheckedArchive::ThrowIfDamaged() const {
  if (!input_->damaged.empty()) throw Failure(code::kBadChecksum, input_->damaged);
}

}  // namespace ltn
