#include "engine/formats/aoti/unpacked_folder.h"

#include <cerrno>
#include <fstream>
#include <string>
#include <utility>

#include "engine/base/failure.h"
#include "engine/formats/archive/checked_archive.h"

namespace ltn {
namespace {

[[noreturn]] void CannotUnpack(const std::string& path, const std::error_code& error) {
  throw Failure(code::kRuntime, "A compiled package must be unpacked, but " + path + " cannot be written: " +
                                    error.message() + ". Set TMPDIR to a folder with room for it.");
}

// `json` lists the operators that the compiled code calls through the dispatcher. This points the torchvision operators
// in that list at our own, which work whether or not torchvision is loaded.
std::string WithVisionStandIns(std::string json) {
  for (const std::string name : {"nms", "roi_align"}) {
    const std::string real = "\"torchvision::" + name + "\"";
    for (size_t at = json.find(real); at != std::string::npos; at = json.find(real, at)) {
      json.replace(at, real.size(), "\"libtorch_node::" + name + "\"");
    }
  }
  return json;
}

void WriteUnpacked(const std::string& path, std::string_view contents) {
  std::ofstream file(path, std::ios::binary);
  file.write(contents.data(), std::ssize(contents));
  file.close();
  if (!file) CannotUnpack(path, {errno, std::generic_category()});
}

}  // namespace

UnpackedFolder::UnpackedFolder(const std::string& path) : path_(path) {
  std::error_code error;
  if (!std::filesystem::create_directory(path_, error)) CannotUnpack(path, error);
  std::filesystem::permissions(path_, std::filesystem::perms::owner_all, error);
}

UnpackedFolder::~UnpackedFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

// Only the file name of a record is used, so that no record can be written outside the folder.
std::string UnpackedFolder::PathOf(const std::string& record) const {
  return (path_ / std::filesystem::path(record).filename()).string();
}

void UnpackedFolder::Fill(Source source, const PackagePlan& plan) const {
  CheckedArchive archive(std::move(source));
  for (const std::string& record : plan.records) {
    const auto [data, size] = archive.Read(record);
    const std::string_view contents(static_cast<const char*>(data.get()), size);
    if (record.ends_with(".json")) {
      WriteUnpacked(PathOf(record), WithVisionStandIns(std::string(contents)));
    } else {
      WriteUnpacked(PathOf(record), contents);
    }
  }
}

}  // namespace ltn
