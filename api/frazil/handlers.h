// frazil's own routes, under /frazil/v1.
#pragma once
#include "api/api.h"
#include "server/catalog/journal.h"

Handler write_rows, get_row, lookup_rows, list_rows;
Handler get_changes, get_timeline, get_events;
Handler roll_back, list_savepoints, create_savepoint, delete_savepoint;
Handler list_consumers, create_consumer, get_consumer, advance_consumer, delete_consumer;
Handler list_streams, create_stream, get_stream, delete_stream, pause_stream, resume_stream;
Handler run_doctor, list_dropped_tables, restore_table;
Handler import_table;
Handler list_refs, create_ref, get_ref, delete_ref, get_ref_log, get_ref_diff, merge_ref;
Handler get_tree, get_status, get_layout, run_service;
Handler list_jobs, create_job, get_job, delete_job;
Handler list_principals, create_principal, get_principal, delete_principal;
Handler rotate_secret, revoke_secrets, set_membership, get_caller;
Handler list_roles, create_role, get_role, delete_role;
Handler list_grants, create_grant, get_grant, delete_grant, get_audit;

json_t *job_to_json(const Job *job); // The caller owns it.
// Adds an item of the journal, if the caller may know of it.
MUST_USE Status add_event_if_visible(Request *request, JournalItem item, json_t *events,
                                     Error *err);
