#include "runtime/server/Fields.h"

#include <climits>
#include <cmath>

namespace ds4 {

Json readRequest(Exchange &exchange) {
  Json body = orRefuse(parseJson(exchange.readBody()));
  if (!body.is_object())
    refuse("the request's body must be a JSON object, not {}", body.type_name());
  return body;
}

template <Json::value_t Type>
static const Json &typedField(const Json &object, std::string_view name) {
  static const Json kEmpty(Type);
  const Json &member = memberOf(object, name);
  if (member.is_null())
    return kEmpty;
  if (member.type() != Type)
    refuse("'{}' must be of the type {}, not {}", name, kEmpty.type_name(), member.type_name());
  return member;
}

std::optional<bool> flagField(const Json &object, std::string_view name) {
  if (memberOf(object, name).is_null())
    return std::nullopt;
  return typedField<Json::value_t::boolean>(object, name).get<bool>();
}

std::optional<double> numberField(const Json &object, std::string_view name, double low,
                                  double high) {
  const Json &member = memberOf(object, name);
  if (member.is_null())
    return std::nullopt;
  if (!member.is_number() || member.get<double>() < low || member.get<double>() > high)
    refuse("'{}' must be a number from {} to {}, not {:.40}", name, low, high, dumpJson(member));
  return member.get<double>();
}

std::optional<int> integerField(const Json &object, std::string_view name, int low) {
  const Json &member = memberOf(object, name);
  if (member.is_null())
    return std::nullopt;
  double value = member.is_number() ? member.get<double>() : NAN;
  if (value != std::floor(value) || value < low)
    refuse("'{}' must be an integer of at least {}, not {:.40}", name, low, dumpJson(member));
  return static_cast<int>(std::min<double>(value, INT_MAX));
}

std::string stringField(const Json &object, std::string_view name) {
  return typedField<Json::value_t::string>(object, name).get<std::string>();
}

const Json &arrayField(const Json &object, std::string_view name) {
  return typedField<Json::value_t::array>(object, name);
}

const Json &objectField(const Json &object, std::string_view name) {
  return typedField<Json::value_t::object>(object, name);
}

std::vector<int> readTokenIds(const Json &list, std::string_view name, size_t tokenCount) {
  if (!list.is_array())
    refuse("'{}' must be text or a list of token ids, not {}", name, list.type_name());
  std::vector<int> tokens;
  for (const Json &id : list) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() >= tokenCount)
      refuse("'{}' holds {:.40}, but token ids are from 0 to {}", name, dumpJson(id),
             tokenCount - 1);
    tokens.push_back(id.get<int>());
  }
  return tokens;
}

} // namespace ds4
