#include "engine/ir/source_places.h"

#include <deque>
#include <filesystem>
#include <utility>

namespace ltn {
namespace {

struct NamedModule {
  std::string path;
  ObjectPtr module;
};

// An inlined call keeps only the last name of its module, such as "2" for `towers.2`, and the module's class. This
// finds the nearest module below `from` that has both.
std::optional<NamedModule> FindCalled(const NamedModule& from, const torch::jit::ModuleInstanceInfo& called) {
  for (std::deque<NamedModule> waiting{from}; !waiting.empty(); waiting.pop_front()) {
    const auto& [path, module] = waiting.front();
    for (size_t slot = 0; slot < module->slots().size(); ++slot) {
      if (!module->getSlot(slot).isModule()) continue;
      const std::string name = module->type()->getAttributeName(slot);
      NamedModule child{path.empty() ? name : path + "." + name, module->getSlot(slot).toObject()};
      if (name == called.instance_name() && child.module->type() == called.class_type()) return child;
      waiting.push_back(std::move(child));
    }
  }
  return std::nullopt;
}

}  // namespace

std::string SourcePlaceOf(const Node* node) {
  const torch::jit::SourceRange range =
      node->sourceRange().findSourceRangeThatGenerated().value_or(node->sourceRange());
  const auto& source = range.source();
  if (!source || !source->filename() || range.start() >= source->size()) return {};
  return c10::str(std::filesystem::path(*source->filename()).filename().string(), ":",
                  source->lineno_to_source_lineno(source->lineno_for_offset(range.start())));
}

// An archive's nodes have their module as their scope, and TorchScript's have the calls that were inlined.
std::string ModulePathOf(const Node* node, const ObjectPtr& root) {
  if (!node->callstack()) return const_cast<Node*>(node)->scopeName();
  NamedModule found{"", root};
  for (const auto& [function, range, called] : (*node->callstack())->vec()) {
    if (auto inner = called ? FindCalled(found, *called) : std::nullopt) found = std::move(*inner);
  }
  return found.path;
}

}  // namespace ltn
