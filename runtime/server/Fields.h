// The members of a request. Null counts as absent, and a wrong type or range is refused by name.
#pragma once

#include "runtime/server/Errors.h"

#include <optional>

namespace ds4 {

/// An object.
Json readRequest(Exchange &exchange);

std::optional<bool> flagField(const Json &object, std::string_view name);
std::optional<double> numberField(const Json &object, std::string_view name, double low,
                                  double high);
/// One that is over `INT_MAX` becomes that.
std::optional<int> integerField(const Json &object, std::string_view name, int low);

// These three are empty if the member is absent.
std::string stringField(const Json &object, std::string_view name);
const Json &arrayField(const Json &object, std::string_view name);
const Json &objectField(const Json &object, std::string_view name);

/// `name` is for the refusal.
std::vector<int> readTokenIds(const Json &list, std::string_view name, size_t tokenCount);

} // namespace ds4
