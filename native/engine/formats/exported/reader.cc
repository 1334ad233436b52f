#include "engine/formats/exported/reader.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "engine/formats/exported/method.h"
#include "engine/formats/exported/refusals.h"
#include "engine/formats/graph/graph_program.h"
#include "engine/wire/describe.h"

namespace ltn {
namespace {

constexpr int64_t kSchemaMajor = 8;
constexpr int64_t kNewestSchemaMinor = 20;

void RequireKnownFields(Json object, std::initializer_list<std::string_view> known) {
  for (const auto& [name, value] : object.Members()) {
    if (std::ranges::find(known, name) == known.end()) throw Unsupported("it has the unknown field " + name + ".");
  }
}

// A minor version of the schema only adds fields, so a newer file that uses no unknown field can still be read.
void RequireNothingNew(Json program) {
  RequireKnownFields(program, {"graph_module", "opset_version", "range_constraints", "schema_version", "verifiers",
                               "torch_version", "guards_code"});
  const Json module = program["graph_module"];
  RequireKnownFields(module, {"graph", "signature", "module_call_graph", "metadata", "treespec_namedtuple_fields"});
  RequireKnownFields(module["graph"],
                     {"inputs", "outputs", "nodes", "tensor_values", "sym_int_values", "sym_bool_values",
                      "sym_float_values", "custom_obj_values", "is_single_tensor_return"});
  for (const Json node : module["graph"]["nodes"].Items()) {
    RequireKnownFields(node, {"target", "inputs", "outputs", "metadata", "is_hop_single_tensor_return", "name"});
  }
}

// Runs `read` if the program's schema version allows it. If a newer file fails, its version is given as the cause.
template <class Read>
c10::IValue WithinSchema(Json program, const Read& read) {
  const int64_t major = program["schema_version"]["major"].Int(), minor = program["schema_version"]["minor"].Int();
  if (major == kSchemaMajor && minor <= kNewestSchemaMinor) return read();
  std::string problem = c10::str("its schema ", major, ".", minor, " is ", major < kSchemaMajor ? "older" : "newer",
                                 " than the ", kSchemaMajor, ".", kNewestSchemaMinor, " that this package reads");
  try {
    if (major == kSchemaMajor) return RequireNothingNew(program), read();
  } catch (const Failure& failure) {
    const std::string_view reason = failure.code;
    if (reason != code::kDamagedArchive && reason != code::kUnsupportedArchive) throw;
    problem += c10::str(" (", failure.what(), ")");
  }
  throw Unsupported(problem + ". Export it with PyTorch 2.13" +
                    (major < kSchemaMajor ? "." : ", or update libtorch-node."));
}

ModuleFile ReadModuleFile(const ExportedPlan& plan, CheckedArchive& archive, const LoadOptions& options) {
  if (archive.reader().hasRecord("byteorder") && ReadText(archive, "byteorder") != "little") {
    throw Unsupported("it was saved on a big-endian machine. Export it on a little-endian one.");
  }
  const auto unit = std::make_shared<torch::jit::CompilationUnit>();
  ModuleFile file{NewModule(unit), {}, std::nullopt, Record(), /*is_script=*/false};
  for (size_t index = 0; index < plan.programs.size(); ++index) {
    const std::string& method = plan.methods[index];
    const std::string record = "models/" + plan.programs[index] + ".json";
    const JsonDocument document(record, ReadText(archive, record));
    // As in Python, programs share no weights. `forward` comes first and keeps its weights in the root module. Every
    // other program keeps them in a submodule that is named after its method.
    std::string submodule = method == "forward" ? "" : method;
    while (!submodule.empty() && file.module.hasattr(submodule)) submodule += "_";
    const torch::jit::Module owner = submodule.empty() ? file.module : NewModule(unit);
    const auto read = [&] {
      StoredWeights weights(archive, plan.programs[index], owner, options);
      if (!submodule.empty()) file.module.register_module(submodule, owner);
      return AddExportedMethod(file.module, method, submodule, document.root(), weights, options.device);
    };
    file.calls.toGenericDict().insert(method, WithinSchema(document.root(), read));
  }
  file.extra_files = archive.ListExtraFiles();
  for (auto& [name, contents] : file.extra_files) contents = ReadText(archive, "extra/" + name);
  return file;
}

}  // namespace

std::unique_ptr<Program> LoadProgram(const ExportedPlan& plan, Source source, const LoadOptions& options) {
  std::optional<CheckedArchive> archive(std::in_place, std::move(source));
  ModuleFile file = ReadModuleFile(plan, *archive, options);
  archive.reset();
  return MakeGraphProgram(std::move(file), options);
}

}  // namespace ltn
