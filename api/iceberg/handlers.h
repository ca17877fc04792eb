// The routes of the Iceberg REST specification, named after its operations.
#pragma once
#include "api/api.h"

Handler get_config, get_token;
Handler list_namespaces, create_namespace, load_namespace, namespace_exists, drop_namespace;
Handler update_properties;
Handler list_tables, create_table, register_table, load_table, table_exists, update_table;
Handler update_tables; // commitTransaction.
Handler drop_table, unregister_table, rename_table, report_metrics;
Handler load_credentials, sign_request;
Handler list_views, create_view, register_view, load_view, view_exists, replace_view, drop_view;
Handler rename_view;
Handler list_functions, load_function, create_function, drop_function;
Handler plan_table_scan, fetch_planning_result, cancel_planning, fetch_scan_tasks;

// The settings that lead a client to our object store; never keys. The caller owns the object.
json_t *client_storage_config(const Request *request);
