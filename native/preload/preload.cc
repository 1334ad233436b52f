// A tiny addon that is loaded first and does not link LibTorch. It opens LibTorch by absolute path, so that the real
// addon needs neither an rpath nor LD_LIBRARY_PATH, and it reports which LibTorch version that addon was built for.

#include <napi.h>

#include <optional>
#include <string>

#if defined(_WIN32)
#include <windows.h>

#include <system_error>
#elif defined(__APPLE__)
#include <dlfcn.h>
#include <mach-o/dyld.h>
#else
#include <dlfcn.h>
#include <link.h>
#endif

namespace {

Napi::String PathArgument(const Napi::CallbackInfo& info) {
  if (!info[0].IsString()) throw Napi::TypeError::New(info.Env(), "Expected the path of a library");
  auto path = info[0].As<Napi::String>();
  if (path.Utf8Value().find('\0') != std::string::npos) {
    throw Napi::TypeError::New(info.Env(), "The path of a library cannot hold a NUL character");
  }
  return path;
}

#if defined(_WIN32)

std::optional<std::string> Open(const Napi::String& path) {
  const std::u16string wide = path.Utf16Value();
  if (LoadLibraryExW(reinterpret_cast<const wchar_t*>(wide.c_str()), nullptr, LOAD_WITH_ALTERED_SEARCH_PATH)) return {};
  return path.Utf8Value() + ": " + std::system_category().message(GetLastError());
}

Napi::Value PathOfOpen(const Napi::String& name) {
  const HMODULE library = GetModuleHandleW(reinterpret_cast<const wchar_t*>(name.Utf16Value().c_str()));
  if (library == nullptr) return name.Env().Undefined();
  std::u16string path(UNICODE_STRING_MAX_CHARS, u'\0');
  path.resize(GetModuleFileNameW(library, reinterpret_cast<wchar_t*>(path.data()), UNICODE_STRING_MAX_CHARS));
  return Napi::String::New(name.Env(), path);
}

#else

// The handle is dropped on purpose: these libraries register operators, so they must never be closed.
std::optional<std::string> Open(const Napi::String& path) {
  if (dlopen(path.Utf8Value().c_str(), RTLD_NOW | RTLD_GLOBAL) != nullptr) return {};
  return dlerror();
}

Napi::Value PathOfOpen(const Napi::String& name) {
#if defined(__APPLE__)
  for (uint32_t i = 0; i < _dyld_image_count(); ++i) {
    const std::string path = _dyld_get_image_name(i);
    if (path.ends_with("/" + name.Utf8Value())) return Napi::String::New(name.Env(), path);
  }
#else
  link_map* map = nullptr;
  void* library = dlopen(name.Utf8Value().c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library != nullptr && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0) {
    return Napi::String::New(name.Env(), map->l_name);
  }
#endif
  return name.Env().Undefined();
}

#endif

void OpenLibrary(const Napi::CallbackInfo& info) {
  if (const auto failure = Open(PathArgument(info))) throw Napi::Error::New(info.Env(), *failure);
}

Napi::Value FindOpenLibrary(const Napi::CallbackInfo& info) { return PathOfOpen(PathArgument(info)); }

Napi::Object Init(Napi::Env env, Napi::Object exports) {
  exports["libtorchVersion"] = LIBTORCH_VERSION;
  exports["openLibrary"] = Napi::Function::New(env, OpenLibrary);
  exports["findOpenLibrary"] = Napi::Function::New(env, FindOpenLibrary);
  return exports;
}

}  // namespace

NODE_API_MODULE(preload, Init)
