// The routes that check tables, and that list and restore dropped ones.
#include "api/frazil/handlers.h"
#include "api/frazil/reading.h"
#include "server/reclaim/dropped.h"
#include "server/recovery/doctor.h"

static json_t *diagnosis_to_json(const Diagnosis *diagnosis)
{
    json_t *json = identity_to_json(&diagnosis->name, diagnosis->uuid);
    const bool passed = !diagnosis->problems.count;
    json_put(json, "passed", json_boolean(passed));
    json_put(json, "dropped", json_boolean(diagnosis->is_dropped));
    json_put_text(json, "hold", !diagnosis->was_held ? "none" : passed ? "lifted" : "stays");
    json_put_int(json, "files", diagnosis->files);
    json_put_int(json, "indexed-rows", diagnosis->indexed_rows);
    json_put(json, "problems", json_texts(&diagnosis->problems));
    json_put(json, "notes", json_texts(&diagnosis->notes));
    return json;
}

static Status check(Request *request, Doctor *doctor, Diagnoses *out, Error *err)
{
    int64_t ref;
    TableName name;
    Entry entry; // The table may be too damaged to load.
    if (!request_has_parameter(request, ENTRY_TABLE)) {
        TRY(api_ref(request, &ref, err));
        return doctor_check_all(doctor, ref, &request->arena, out, err);
    }
    TRY(api_table_name(request, &name, err));
    TRY(entry_need(source_outside(api_catalog(request)), entry_key_of_table(&name), &request->arena,
                   &entry, err));
    return doctor_check_table(doctor, name.ref, entry.uuid, &request->arena, out, err);
}

Status run_doctor(Request *request, Error *err)
{
    Doctor doctor = {.workshop = &api_server(request)->workshop, .cancel = request->stopping};
    Diagnoses diagnoses = {0};
    TRY(check_query(request, KNOWN("abandon-newer"), false, err));
    TRY(api_query_bool(request, "abandon-newer", &doctor.abandons_newer, err));
    TRY(check(request, &doctor, &diagnoses, err));
    json_t *tables = json_array();
    bool passed = true;
    for (size_t i = 0; i < diagnoses.count; i++) {
        json_array_append_new(tables, diagnosis_to_json(&diagnoses.items[i]));
        passed &= !diagnoses.items[i].problems.count;
    }
    reply_json(request, 200, json_pack("{sbso}", "passed", passed, "tables", tables));
    return OK;
}

Status list_dropped_tables(Request *request, Error *err)
{
    int64_t ref;
    DroppedTables tables;
    TRY(check_query(request, KNOWN(NULL), false, err));
    TRY(api_ref(request, &ref, err));
    TRY(dropped_list(api_catalog(request)->db, ref, &request->arena, &tables, err));
    json_t *list = json_give(json_array(), &request->arena);
    for (size_t i = 0; i < tables.count; i++) {
        const Dropped *dropped = &tables.items[i];
        Privilege held;
        TRY(access_to_former(request->caller, api_catalog(request), dropped->name.namespace,
                             dropped->dropped_ms, &held, err));
        if (held < PRIVILEGE_MANAGE)
            continue;
        json_t *json = identity_to_json(&dropped->name, dropped->uuid);
        json_put_text(json, "metadata-location", dropped->metadata_file);
        json_put_int(json, "dropped-ms", dropped->dropped_ms);
        json_put_int(json, "restorable-until-ms", dropped->until_ms);
        json_put(json, "purge", json_boolean(dropped->fate == FATE_PURGING));
        json_array_append_new(list, json);
    }
    reply_json(request, 200, json_pack("{sO}", "dropped-tables", list));
    return OK;
}

Status restore_table(Request *request, Error *err)
{
    TableName name = {0};
    Table table;
    json_t *body;
    TRY(check_query(request, KNOWN(NULL), false, err));
    TRY(api_namespace(request, &name.ref, &name.namespace, err));
    if (request->body.size) {
        TRY(api_json_body(request, &body, err));
        TRY(check_members(body, "A restore", KNOWN("name"), err));
        TRY(json_maybe_string(body, "name", &name.name, err));
    }
    Catalog catalog = *api_catalog(request);
    catalog.for_manager = access_within(request->caller, "") == PRIVILEGE_MANAGE;
    TRY(dropped_restore(&catalog, request_parameter(request, "uuid", false), name, &request->arena,
                        &table, err));
    json_t *json = identity_to_json(&table.name, table.metadata->uuid);
    json_put_text(json, "metadata-location", table.metadata->file);
    reply_json(request, 200, json);
    return OK;
}
