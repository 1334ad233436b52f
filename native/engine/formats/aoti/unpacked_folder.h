#pragma once

#include <filesystem>  // NOLINT(build/c++17)
#include <string>

#include "engine/formats/aoti/plan.h"
#include "engine/program/program.h"

namespace ltn {

// A temporary folder for a package's files, since the system's loader reads only from disk. The destructor removes it.
class UnpackedFolder {
 public:
  explicit UnpackedFolder(const std::string& path);
  ~UnpackedFolder();
  UnpackedFolder(const UnpackedFolder&) = delete;
  UnpackedFolder& operator=(const UnpackedFolder&) = delete;

  void Fill(Source source, const PackagePlan& plan) const;
  std::string PathOf(const std::string& record) const;
  std::string path() const { return path_.string(); }

 private:
  const std::filesystem::path path_;
};

}  // namespace ltn
