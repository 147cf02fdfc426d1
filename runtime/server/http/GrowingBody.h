// A body for Beast's parsers that takes memory only as its bytes arrive.
#pragma once

#include <boost/beast/http/string_body.hpp>

namespace ds4 {

/// Beast's own string body reserves the announced length, before any budget could be charged.
struct GrowingBody : boost::beast::http::string_body {
  struct reader : boost::beast::http::string_body::reader { // NOLINT(readability-identifier-naming)
    using boost::beast::http::string_body::reader::reader;
    void init(const boost::optional<uint64_t> &, boost::beast::error_code &error) { error = {}; }
  };
};

} // namespace ds4
