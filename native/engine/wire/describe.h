// Descriptions are IValues, so that they reach JavaScript the way results do.
#pragma once

#include <initializer_list>
#include <string>
#include <utility>

#include "engine/base/torch.h"

namespace ltn {

c10::impl::GenericDict Record(std::initializer_list<std::pair<const char*, c10::IValue>> fields = {});

std::string ShortName(const c10::NamedType& type);

// Returns a SignatureDescription of lib/values/schema/signature.ts.
c10::IValue DescribeSignature(const c10::FunctionSchema& schema);

// A method's schema as its caller sees it.
c10::FunctionSchema WithoutSelf(const c10::FunctionSchema& schema);

// Returns a Type of lib/values/schema/types.ts.
c10::IValue DescribeType(const c10::TypePtr& type);

}  // namespace ltn
