// The handlers of the HTTP routes. Each responds to one kind of request, or throws an `HttpError`.
#pragma once

#include "runtime/server/http/Exchange.h"

namespace ds4 {

class Service;

void serveChatCompletions(Exchange &exchange, Service &service);
void serveApplyTemplate(Exchange &exchange, Service &service);
void serveChatTokenCount(Exchange &exchange, Service &service);
void serveCompletions(Exchange &exchange, Service &service);
void serveResponses(Exchange &exchange, Service &service);
void serveCompaction(Exchange &exchange, Service &service);
void serveResponseTokenCount(Exchange &exchange, Service &service);
void serveCodexCatalog(Exchange &exchange, Service &service);

void serveMessages(Exchange &exchange, Service &service);
void serveTokenCount(Exchange &exchange, Service &service);

void serveLlamaCompletion(Exchange &exchange, Service &service);
void serveInfill(Exchange &exchange, Service &service);
void serveProperties(Exchange &exchange, Service &service);
void serveSlots(Exchange &exchange, Service &service);
void serveTokenize(Exchange &exchange, Service &service);
void serveDetokenize(Exchange &exchange, Service &service);

void serveModels(Exchange &exchange, Service &service);
void serveModel(Exchange &exchange, Service &service);
void serveHealth(Exchange &exchange, Service &service);
void serveMetrics(Exchange &exchange, Service &service);

} // namespace ds4
