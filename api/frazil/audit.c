// The route that reads the audit log.
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "base/text.h"

#include <inttypes.h>

static json_t *entry_to_json(const AuditEntry *entry)
{
    json_t *json = json_object();
    json_put(json, "id", json_sprintf("%" PRId64, entry->id));
    json_put_int(json, "time-ms", entry->time_ms);
    json_put_text(json, "principal", entry->principal);
    json_put_text(json, "address", entry->address);
    json_put_text(json, "action", entry->action);
    json_put_text(json, "outcome", entry->outcome);
    json_put_text(json, "detail", entry->detail);
    return json;
}

Status get_audit(Request *request, Error *err)
{
    AuditFilter filter = {.principal = request_query(request, "principal"),
                          .outcome = request_query(request, "outcome")};
    int64_t size;
    TRY(check_query(request, KNOWN("principal", "outcome", "pageSize", "pageToken"), false, err));
    TRY(read_id_page(request, &filter.below_id, &size, err));
    if (filter.outcome && !text_equal(filter.outcome, AUDIT_CHANGED) &&
        !text_equal(filter.outcome, AUDIT_DENIED) && !text_equal(filter.outcome, AUDIT_UNKNOWN))
        return FAIL(err, ERR_INVALID, "outcome must be changed, denied or unknown, not \"%.100s\"",
                    filter.outcome);
    filter.limit = size + 1;
    AuditEntries entries;
    TRY(audit_list(api_server(request)->auth->audit, filter, &request->arena, &entries, err));

    json_t *page = json_array();
    for (size_t i = 0; i < MIN(entries.count, (size_t)size); i++)
        json_array_append_new(page, entry_to_json(&entries.items[i]));
    reply_id_page(request, "entries", page,
                  entries.count > (size_t)size ? entries.items[size - 1].id : 0);
    return OK;
}
