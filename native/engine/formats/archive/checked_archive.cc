#include "engine/formats/archive/checked_archive.h"

#include <caffe2/serialize/file_adapter.h>

#include <algorithm>
#include <cstring>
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
  size_t read(uint64_t position, void* buffer, size_t length, const char* what) const override {
    if (position >= size()) return 0;
    length = std::min<size_t>(length, size() - position);
    if (file_) {
      length = file_->read(position, buffer, length, what);
    } else {
      std::memcpy(buffer, bytes_.data() + position, length);
    }
    const auto record = stored.find({position, length});
    if (record == stored.end() || Crc32(buffer, length) == record->second.crc) return length;
    damaged = record->second.name;
    return 0;
  }

  // The checksums of the uncompressed records, by position and length.
  std::map<std::pair<uint64_t, size_t>, Checksum> stored;
  mutable std::string damaged;

 private:
  std::optional<caffe2::serialize::FileAdapter> file_;
  const std::string bytes_;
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

void CheckedArchive::ThrowIfDamaged() const {
  if (!input_->damaged.empty()) throw Failure(code::kBadChecksum, input_->damaged);
}

}  // namespace ltn
