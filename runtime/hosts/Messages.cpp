#include "runtime/hosts/Messages.h"

namespace ds4 {

template <class Object>
static Message pack(const Object &object) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(Object::TableType::Pack(builder, &object));
  return {builder.GetBufferPointer(), builder.GetBufferPointer() + builder.GetSize()};
}

template <class Object>
static Result<Object> unpack(const Message &message) {
  using Table = Object::TableType;
  if (!flatbuffers::Verifier(message.data(), message.size()).VerifyBuffer<Table>())
    return fail("a message between the hosts is malformed; install the same build on all of them");
  Object object;
  flatbuffers::GetRoot<Table>(message.data())->UnPackTo(&object);
  return object;
}

Message encode(const wire::CommandT &command) { return pack(command); }
Message encode(const wire::ReportT &report) { return pack(report); }

Result<wire::CommandT> decodeCommand(const Message &message) {
  return unpack<wire::CommandT>(message);
}

Result<wire::ReportT> decodeReport(const Message &message) {
  return unpack<wire::ReportT>(message);
}

} // namespace ds4
