openapi: 3.1.0
info:
  title: frazil
  version: 0.3.1
  description: |
    An Apache Iceberg REST catalog. Routes under `/v1` follow the Iceberg REST specification, which
    defines table metadata, requirements and updates in full.

    `{prefix}` names a catalog ref, and may be left out together with its slash: `/v1/namespaces`
    is `/v1/main/namespaces`.
servers:
  - url: http://127.0.0.1:8181
security: [{token: []}, {credential: []}, {}] # The last, where authentication is off.

paths:
  /healthz:
    get:
      operationId: getHealth
      security: []
      summary: Whether the process answers
      responses:
        "200": {$ref: "#/components/responses/Health"}

  /readyz:
    get:
      operationId: getReadiness
      security: []
      summary: Whether the database and the warehouse answer
      responses:
        "200": {$ref: "#/components/responses/Health"}
        "503": {$ref: "#/components/responses/Error"}

  /metrics:
    get:
      operationId: getMetrics
      summary: Figures for Prometheus
      responses:
        "200":
          description: Prometheus's text format
          content:
            text/plain: {}
        default: {$ref: "#/components/responses/Error"}

  /openapi.yaml:
    get:
      operationId: getOpenApi
      summary: This document
      responses:
        "200":
          description: The document
          content:
            application/yaml: {}

  /:
    get:
      operationId: getConsole
      security: []
      summary: The web console
      responses:
        "200":
          description: Its page
          content:
            text/html: {}

  /console/{file}:
    parameters:
      - {name: file, in: path, required: true, schema: {type: string}}
    get:
      operationId: getConsoleFile
      security: []
      summary: A script, a style sheet or an image of the console
      responses:
        "200": {description: The file}
        default: {$ref: "#/components/responses/Error"}

  /v1/oauth/tokens:
    post:
      operationId: getToken
      summary: An access token, for a credential or in exchange for another token
      description: The credential may also come as Basic authentication.
      security: []
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [grant_type]
              properties:
                grant_type:
                  enum: [client_credentials, "urn:ietf:params:oauth:grant-type:token-exchange"]
                client_id: {type: string}
                client_secret: {type: string}
                subject_token: {type: string}
                scope: {type: string, description: Ignored}
      responses:
        "200":
          description: The token
          content:
            application/json:
              schema:
                type: object
                required: [access_token, token_type, expires_in, issued_token_type]
                properties:
                  access_token: {type: string}
                  token_type: {const: bearer}
                  expires_in: {type: integer}
                  issued_token_type: {type: string}
        "400": {$ref: "#/components/responses/OAuthError"}
        "401": {$ref: "#/components/responses/OAuthError"}
        "429": {$ref: "#/components/responses/OAuthError"}
        default: {$ref: "#/components/responses/Error"}

  /v1/config:
    get:
      operationId: getConfig
      summary: Settings for a client, and the Iceberg routes that are served
      parameters:
        - name: warehouse
          in: query
          description: Empty, the warehouse's name or URL, or the name of a catalog ref
          schema: {type: string}
      responses:
        "200":
          description: The settings
          content:
            application/json:
              schema:
                type: object
                required: [defaults, overrides, endpoints]
                properties:
                  defaults: {$ref: "#/components/schemas/Properties"}
                  overrides: {$ref: "#/components/schemas/Properties"}
                  endpoints: {$ref: "#/components/schemas/Strings"}
                  idempotency-key-lifetime: {type: string, description: An ISO 8601 duration}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces:
    parameters:
      - $ref: "#/components/parameters/prefix"
    get:
      operationId: listNamespaces
      summary: The namespaces at the top, or directly within `parent`
      parameters:
        - name: parent
          in: query
          description: Levels joined by the byte 0x1F
          schema: {type: string}
        - $ref: "#/components/parameters/pageToken"
        - $ref: "#/components/parameters/pageSize"
      responses:
        "200":
          description: The namespaces, in byte order
          content:
            application/json:
              schema:
                type: object
                required: [namespaces]
                properties:
                  namespaces: {type: array, items: {$ref: "#/components/schemas/Namespace"}}
                  next-page-token: {type: string}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createNamespace
      summary: Create a namespace, and any missing levels above it
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NamespaceWithProperties"}
      responses:
        "200": {$ref: "#/components/responses/Namespace"}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
    get:
      operationId: loadNamespace
      summary: A namespace's properties
      responses:
        "200": {$ref: "#/components/responses/Namespace"}
        default: {$ref: "#/components/responses/Error"}
    head:
      operationId: namespaceExists
      summary: Whether a namespace exists
      responses:
        "204": {description: It does}
        "404": {description: It does not}
    delete:
      operationId: dropNamespace
      summary: Drop an empty namespace
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {description: Dropped}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/properties:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
    post:
      operationId: updateProperties
      summary: Set and remove a namespace's properties
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                updates: {$ref: "#/components/schemas/Properties"}
                removals: {$ref: "#/components/schemas/Strings"}
      responses:
        "200":
          description: What became of each key
          content:
            application/json:
              schema:
                type: object
                required: [updated, removed, missing]
                properties:
                  updated: {$ref: "#/components/schemas/Strings"}
                  removed: {$ref: "#/components/schemas/Strings"}
                  missing: {$ref: "#/components/schemas/Strings"}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/tables:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
    get:
      operationId: listTables
      summary: The tables in a namespace
      parameters:
        - $ref: "#/components/parameters/pageToken"
        - $ref: "#/components/parameters/pageSize"
      responses:
        "200":
          description: The tables, in byte order
          content:
            application/json:
              schema:
                type: object
                required: [identifiers]
                properties:
                  identifiers: {type: array, items: {$ref: "#/components/schemas/TableIdentifier"}}
                  next-page-token: {type: string}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createTable
      summary: Create a table, or stage one for a commit with `assert-create`
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, schema]
              properties:
                name: {type: string}
                schema: {type: object, description: An Iceberg schema. Its fields get fresh ids.}
                location: {type: string, description: By default the table's UUID in the warehouse}
                partition-spec: {type: object}
                write-order: {type: object}
                properties: {$ref: "#/components/schemas/Properties"}
                stage-create: {type: boolean, default: false}
      responses:
        "200": {$ref: "#/components/responses/Table"}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/register:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
    post:
      operationId: registerTable
      summary: Give a name to a table whose metadata file exists
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, metadata-location]
              properties:
                name: {type: string}
                metadata-location: {type: string}
                overwrite: {type: boolean, default: false}
      responses:
        "200": {$ref: "#/components/responses/Table"}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/tables/{table}:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    get:
      operationId: loadTable
      summary: A table's metadata
      parameters:
        - name: snapshots
          in: query
          description: With `refs`, only the snapshots that branches and tags point at
          schema: {type: string, enum: [all, refs], default: all}
        - {name: If-None-Match, in: header, schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Table"}
        "304": {description: Unchanged since the given ETag}
        default: {$ref: "#/components/responses/Error"}
    head:
      operationId: tableExists
      summary: Whether a table exists
      responses:
        "204": {description: It does}
        "404": {description: It does not}
    post:
      operationId: updateTable
      summary: Commit to a table
      description: |
        A 200 means that the commit is durable, and a 4xx that it did not and will not land. After
        `CommitStateUnknownException` it may have landed.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Commit"}
      responses:
        "200": {$ref: "#/components/responses/Table"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: dropTable
      summary: Drop a table
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
        - name: purgeRequested
          in: query
          description: Also have its files deleted
          schema: {type: boolean, default: false}
      responses:
        "204": {description: Dropped}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/tables/rename:
    parameters:
      - $ref: "#/components/parameters/prefix"
    post:
      operationId: renameTable
      summary: Rename a table, or move it to another namespace. Its files stay where they are.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [source, destination]
              properties:
                source: {$ref: "#/components/schemas/TableIdentifier"}
                destination: {$ref: "#/components/schemas/TableIdentifier"}
      responses:
        "204": {description: Renamed}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/transactions/commit:
    parameters:
      - $ref: "#/components/parameters/prefix"
    post:
      operationId: commitTransaction
      summary: Commit to several tables, all or none
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [table-changes]
              properties:
                table-changes:
                  type: array
                  items:
                    allOf:
                      - {$ref: "#/components/schemas/Commit"}
                      - required: [identifier]
                        properties:
                          identifier: {$ref: "#/components/schemas/TableIdentifier"}
      responses:
        "204": {description: Committed}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/tables/{table}/unregister:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    post:
      operationId: unregisterTable
      summary: Take a table out of the catalog, leaving its files, and give its last metadata
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "200": {$ref: "#/components/responses/Table"}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/tables/{table}/credentials:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    get:
      operationId: loadCredentials
      summary: Get temporary S3 keys for a table, or for one that is staged under its name
      responses:
        "200":
          description: One credential; none without `--vend-credentials`, or for a table outside S3
          content:
            application/json:
              schema:
                type: object
                required: [storage-credentials]
                properties:
                  storage-credentials: {$ref: "#/components/schemas/StorageCredentials"}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/tables/{table}/sign:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    post:
      operationId: signRequest
      summary: Sign a request to S3 that stays within a table's folders and the caller's rights
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [method, uri, headers]
              properties:
                method: {type: string, examples: [GET]}
                uri: {type: string}
                headers: {$ref: "#/components/schemas/Headers"}
                body: {type: string, description: Needed for a bulk delete}
                provider: {type: string, enum: [s3]}
      responses:
        "200":
          description: Where to send it, and the headers to add
          content:
            application/json:
              schema:
                type: object
                required: [uri, headers]
                properties:
                  uri: {type: string}
                  headers: {$ref: "#/components/schemas/Headers"}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/tables/{table}/metrics:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    post:
      operationId: reportMetrics
      summary: Take an engine's report on a scan or a commit
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [report-type, table-name, snapshot-id, metrics]
              properties:
                report-type: {type: string, examples: [scan-report, commit-report]}
                table-name: {type: string}
                snapshot-id: {type: integer, format: int64}
                metrics: {type: object}
      responses:
        "204": {description: Taken}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/views:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
    get:
      operationId: listViews
      summary: The views in a namespace
      parameters:
        - $ref: "#/components/parameters/pageToken"
        - $ref: "#/components/parameters/pageSize"
      responses:
        "200":
          description: The views, in byte order
          content:
            application/json:
              schema:
                type: object
                required: [identifiers]
                properties:
                  identifiers: {type: array, items: {$ref: "#/components/schemas/TableIdentifier"}}
                  next-page-token: {type: string}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createView
      summary: Create a view
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, schema, view-version]
              properties:
                name: {type: string}
                schema: {type: object, description: An Iceberg schema}
                view-version: {$ref: "#/components/schemas/ViewVersion"}
                location: {type: string, description: By default the view's UUID in the warehouse}
                properties: {$ref: "#/components/schemas/Properties"}
      responses:
        "200": {$ref: "#/components/responses/Definition"}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/register-view:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
    post:
      operationId: registerView
      summary: Give a name to a view whose metadata file exists
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, metadata-location]
              properties:
                name: {type: string}
                metadata-location: {type: string}
      responses:
        "200": {$ref: "#/components/responses/Definition"}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/views/{view}:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/view"
    get:
      operationId: loadView
      summary: A view's metadata
      responses:
        "200": {$ref: "#/components/responses/Definition"}
        default: {$ref: "#/components/responses/Error"}
    head:
      operationId: viewExists
      summary: Whether a view exists
      responses:
        "204": {description: It does}
        "404": {description: It does not}
    post:
      operationId: replaceView
      summary: Commit to a view
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Commit"}
      responses:
        "200": {$ref: "#/components/responses/Definition"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: dropView
      summary: Drop a view. Its files stay.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {description: Dropped}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/views/rename:
    parameters:
      - $ref: "#/components/parameters/prefix"
    post:
      operationId: renameView
      summary: Rename a view, or move it to another namespace
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [source, destination]
              properties:
                source: {$ref: "#/components/schemas/TableIdentifier"}
                destination: {$ref: "#/components/schemas/TableIdentifier"}
      responses:
        "204": {description: Renamed}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/functions:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
    get:
      operationId: listFunctions
      summary: The functions in a namespace, each as its namespace's levels and then its name
      parameters:
        - $ref: "#/components/parameters/pageToken"
        - $ref: "#/components/parameters/pageSize"
      responses:
        "200":
          description: The functions, in byte order
          content:
            application/json:
              schema:
                type: object
                required: [identifiers]
                properties:
                  identifiers: {type: array, items: {$ref: "#/components/schemas/Strings"}}
                  next-page-token: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/functions/{function}:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/function"
    get:
      operationId: loadFunction
      summary: A function's metadata, with all its definitions
      responses:
        "200": {$ref: "#/components/responses/Definition"}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/tables/{table}/plan:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    post:
      operationId: planTableScan
      summary: List the files that a scan must read. docs/planning.md has the rules.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                snapshot-id: {type: integer, format: int64}
                start-snapshot-id: {type: integer, format: int64}
                end-snapshot-id: {type: integer, format: int64}
                filter:
                  description: An Iceberg predicate
                  oneOf: [{type: boolean}, {type: object}]
                select: {type: array, items: {type: string}}
                stats-fields: {type: array, items: {type: string}}
                case-sensitive: {type: boolean, default: true}
                use-snapshot-schema: {type: boolean, default: false}
                min-rows-requested: {type: integer, format: int64, minimum: 0}
      responses:
        "200": {$ref: "#/components/responses/ScanTasks"}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/tables/{table}/plan/{plan-id}:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
      - {name: plan-id, in: path, required: true, schema: {type: string}}
    get:
      operationId: fetchPlanningResult
      summary: Give the first page of a plan again
      responses:
        "200": {$ref: "#/components/responses/ScanTasks"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: cancelPlanning
      summary: Say that a plan is no longer needed
      responses:
        "204": {description: Cancelled}
        default: {$ref: "#/components/responses/Error"}

  /v1/{prefix}/namespaces/{namespace}/tables/{table}/tasks:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    post:
      operationId: fetchScanTasks
      summary: Give the next page of a plan
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [plan-task]
              properties:
                plan-task: {type: string}
      responses:
        "200": {$ref: "#/components/responses/ScanTasks"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/functions:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
    post:
      operationId: createFunction
      summary: Create a function
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, metadata]
              properties:
                name: {type: string}
                metadata:
                  type: object
                  description: Iceberg UDF metadata. What follows from the definitions may be left out.
                  required: [definitions]
                  properties:
                    definitions: {type: array, minItems: 1, items: {type: object}}
      responses:
        "200": {$ref: "#/components/responses/Definition"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/functions/{function}:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/function"
    delete:
      operationId: dropFunction
      summary: Drop a function. Its file stays.
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {description: Dropped}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/rows:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    get:
      operationId: listRows
      summary: The live rows
      parameters:
        - $ref: "#/components/parameters/branch"
        - $ref: "#/components/parameters/snapshotId"
        - $ref: "#/components/parameters/asOf"
        - {name: limit, in: query, schema: {type: integer, minimum: 0}}
        - name: by
          in: query
          description: Only the rows that have `value` in this indexed column
          schema: {type: string}
        - {name: value, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/format"
      responses:
        "200": {$ref: "#/components/responses/Lines"}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: writeRows
      summary: Write a batch of rows, all or nothing
      parameters:
        - name: op
          in: query
          description: By default `upsert` for a table with a key, and `append` for one without
          schema:
            type: string
            enum: [upsert, insert, append, delete, soft-delete, overwrite-partitions, overwrite-table]
        - $ref: "#/components/parameters/branch"
        - name: create
          in: query
          description: Make the table, and its namespace, from the batch if they are missing
          schema: {type: boolean, default: false}
        - name: key
          in: query
          description: The key columns of such a table, with commas between them
          schema: {type: string}
        - name: evolve
          in: query
          description: Add and widen columns as the batch needs
          schema: {type: boolean, default: false}
        - name: format
          in: query
          description: The body holds change events; docs/debezium.md lists their options
          schema: {type: string, enum: [debezium]}
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody: {$ref: "#/components/requestBodies/Rows"}
      responses:
        "200":
          description: The batch is in a committed snapshot
          content:
            application/json:
              schema:
                type: object
                required: [snapshot-id, inserted, updated, deleted, skipped]
                properties:
                  snapshot-id: {type: [string, "null"], description: Null if the table has none}
                  inserted: {type: integer}
                  updated: {type: integer}
                  deleted: {type: integer}
                  skipped: {type: integer}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/rows/{key}:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
      - name: key
        in: path
        required: true
        description: A segment for each identifier field, in order of field id. `+` is a plus sign.
        schema: {type: string}
    get:
      operationId: getRow
      summary: The row with a key, or 404 `NoSuchRowException`
      parameters:
        - $ref: "#/components/parameters/branch"
        - $ref: "#/components/parameters/snapshotId"
        - $ref: "#/components/parameters/asOf"
        - $ref: "#/components/parameters/locations"
      responses:
        "200":
          description: The row; as Parquet if Accept asks for that
          content:
            application/json:
              schema: {type: object}
            application/vnd.apache.parquet: {}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/lookup:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    post:
      operationId: lookupRows
      summary: A line for each key in the body, in order, with `null` where there is no row
      parameters:
        - $ref: "#/components/parameters/branch"
        - $ref: "#/components/parameters/snapshotId"
        - $ref: "#/components/parameters/asOf"
        - $ref: "#/components/parameters/locations"
        - name: by
          in: query
          description: An indexed column. Each value in the body then gets all of its rows, or none
          schema: {type: string}
      requestBody: {$ref: "#/components/requestBodies/Rows"}
      responses:
        "200": {$ref: "#/components/responses/Lines"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/changes:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    get:
      operationId: getChanges
      summary: The rows that changed between two snapshots, with `_op` and `_snapshot_id`
      parameters:
        - name: from
          in: query
          description: Changes after this snapshot id or ISO time, or `earliest` or `current`
          schema: {type: string, default: earliest}
        - name: since
          in: query
          description: Changes after this time, in milliseconds since 1970 or as an ISO time
          schema: {type: string}
        - name: consumer
          in: query
          description: Changes after this consumer's offset, which does not move
          schema: {type: string}
        - name: to
          in: query
          description: Up to this snapshot id or ISO time. `snapshot-id` and `as-of` say the same.
          schema: {type: string, default: current}
        - $ref: "#/components/parameters/branch"
        - $ref: "#/components/parameters/snapshotId"
        - $ref: "#/components/parameters/asOf"
        - {name: mode, in: query, schema: {type: string, enum: [cdc, latest], default: cdc}}
        - $ref: "#/components/parameters/format"
        - name: max-commits
          in: query
          description: End the range after so many commits
          schema: {type: integer, format: int32, minimum: 1}
        - $ref: "#/components/parameters/waitMs"
      responses:
        "200":
          description: The changes
          headers:
            Frazil-Snapshot-Id:
              description: The next request's `from`
              required: true
              schema: {type: string}
          content:
            application/x-ndjson: {}
            application/vnd.apache.parquet: {}
        "410": {$ref: "#/components/responses/Error"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/consumers:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    get:
      operationId: listConsumers
      summary: The table's named consumers
      responses:
        "200":
          description: All of them, by name
          content:
            application/json:
              schema:
                type: object
                required: [consumers]
                properties:
                  consumers: {type: array, items: {$ref: "#/components/schemas/Consumer"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createConsumer
      summary: Have the server keep a reader's offset, and spare the snapshots that it has not read
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              additionalProperties: false
              properties:
                name: {type: string, pattern: "^[A-Za-z0-9_-][A-Za-z0-9_.-]{0,254}$"}
                from: {type: [string, integer], default: earliest, description: As for changes}
                branch: {type: string, default: main}
                max-age-ms: {type: integer, format: int64, minimum: 0, default: 604800000}
      responses:
        "200": {$ref: "#/components/responses/Consumer"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/consumers/{name}:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
      - {name: name, in: path, required: true, schema: {type: string}}
    get:
      operationId: getConsumer
      summary: A consumer
      responses:
        "200": {$ref: "#/components/responses/Consumer"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteConsumer
      summary: Forget a consumer
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/consumers/{name}/ack:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
      - {name: name, in: path, required: true, schema: {type: string}}
    post:
      operationId: advanceConsumer
      summary: Move a consumer's offset
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [snapshot-id]
              additionalProperties: false
              properties:
                snapshot-id: {type: [string, integer], description: The header Frazil-Snapshot-Id}
                from: {type: [string, integer], description: 409 unless the offset is still this}
      responses:
        "200": {$ref: "#/components/responses/Consumer"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/timeline:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    get:
      operationId: getTimeline
      summary: The table's commits, rollbacks, savepoints and service runs, newest first
      parameters:
        - name: action
          in: query
          description: "`commit`, `rollback`, `savepoint`, `update` or a service's name"
          schema: {type: string}
        - {name: pageToken, in: query, allowEmptyValue: true, schema: {type: string}}
        - name: pageSize
          in: query
          schema: {type: integer, minimum: 1, maximum: 1000, default: 100}
      responses:
        "200":
          description: A page of the timeline
          content:
            application/json:
              schema:
                type: object
                required: [events]
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/TimelineEvent"}}
                  next-page-token: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/rollback:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    post:
      operationId: rollBack
      summary: Point a branch at a retained snapshot, named by its id, a time or a savepoint
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
        - $ref: "#/components/parameters/branch"
        - $ref: "#/components/parameters/snapshotId"
        - $ref: "#/components/parameters/asOf"
        - {name: savepoint, in: query, schema: {type: string}}
        - name: from
          in: query
          description: 409 unless the branch is still at this snapshot
          schema: {type: string}
        - name: restore-schema
          in: query
          description: Also make the snapshot's schema the current one; only for `main`
          schema: {type: boolean, default: false}
      responses:
        "200":
          description: Where the branch is, and where it was
          content:
            application/json:
              schema:
                type: object
                required: [branch, snapshot-id, previous-snapshot-id]
                properties:
                  branch: {type: string}
                  snapshot-id: {type: string}
                  previous-snapshot-id: {type: [string, "null"]}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/savepoints:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    get:
      operationId: listSavepoints
      summary: The table's tags
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema:
                type: object
                required: [savepoints]
                properties:
                  savepoints: {type: array, items: {$ref: "#/components/schemas/Savepoint"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createSavepoint
      summary: Tag a retained snapshot, by default the head of `main`
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              additionalProperties: false
              properties:
                name: {type: string, minLength: 1}
                branch: {type: string}
                snapshot-id: {type: [string, integer]}
                as-of: {type: [string, integer]}
                max-age-ms: {type: integer, format: int64, minimum: 1}
      responses:
        "200":
          description: The savepoint
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Savepoint"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/savepoints/{name}:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
      - {name: name, in: path, required: true, schema: {type: string}}
    delete:
      operationId: deleteSavepoint
      summary: Remove a tag
      parameters:
        - $ref: "#/components/parameters/idempotencyKey"
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/events:
    parameters:
      - $ref: "#/components/parameters/prefix"
    get:
      operationId: getEvents
      summary: The catalog's creates, drops, renames and commits, oldest first
      parameters:
        - name: cursor
          in: query
          description: That of a reply or of an event, `earliest` or `current`
          schema: {type: string, default: earliest}
        - name: pageSize
          in: query
          schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}
        - $ref: "#/components/parameters/waitMs"
      responses:
        "200":
          description: The events after the cursor
          content:
            application/json:
              schema:
                type: object
                required: [events, cursor]
                properties:
                  events: {type: array, items: {$ref: "#/components/schemas/CatalogEvent"}}
                  cursor: {type: string, description: Where to go on}
        "410": {$ref: "#/components/responses/Error"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/tree:
    parameters:
      - $ref: "#/components/parameters/prefix"
    get:
      operationId: getTree
      summary: Every namespace, table and view that the caller may know of
      responses:
        "200":
          description: Each namespace comes before those within it
          content:
            application/json:
              schema:
                type: object
                required: [namespaces]
                properties:
                  namespaces:
                    type: array
                    items:
                      type: object
                      required: [namespace, tables, views]
                      properties:
                        namespace: {$ref: "#/components/schemas/Namespace"}
                        tables: {$ref: "#/components/schemas/Strings"}
                        views: {$ref: "#/components/schemas/Strings"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/layout:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    get:
      operationId: getLayout
      summary: The data files, counted by size and by partition
      parameters:
        - $ref: "#/components/parameters/branch"
        - $ref: "#/components/parameters/snapshotId"
        - $ref: "#/components/parameters/asOf"
        - name: limit
          in: query
          description: So many of the largest partitions are listed
          schema: {type: integer, minimum: 0, default: 100}
      responses:
        "200":
          description: The counts
          content:
            application/json:
              schema:
                type: object
                required: [snapshot-id, file-sizes, partition-count, partitions]
                properties:
                  snapshot-id: {type: [string, "null"]}
                  file-sizes:
                    type: array
                    items:
                      type: object
                      required: [up-to-bytes, data-files, bytes]
                      properties:
                        up-to-bytes: {type: [integer, "null"], description: Null for the largest}
                        data-files: {type: integer}
                        bytes: {type: integer}
                  partition-count: {type: integer}
                  partitions:
                    type: array
                    items:
                      type: object
                      required: [partition, spec-id, data-files, records, bytes]
                      properties:
                        partition:
                          type: object
                          description: Each field's value as text, such as `2026-03` for a month
                          additionalProperties: {type: [string, "null"]}
                        spec-id: {type: integer}
                        data-files: {type: integer}
                        records: {type: integer, description: Deleted rows count}
                        bytes: {type: integer}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/status:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    get:
      operationId: getStatus
      summary: A table's counts, and what each service did last or why it does not run
      parameters:
        - $ref: "#/components/parameters/branch"
        - $ref: "#/components/parameters/snapshotId"
        - $ref: "#/components/parameters/asOf"
      responses:
        "200":
          description: The status
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Status"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/services/{name}:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
      - {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Service"}}
    post:
      operationId: runService
      summary: Run a service now, without waiting for a quiet table
      parameters:
        - $ref: "#/components/parameters/wait"
        - $ref: "#/components/parameters/branch"
        - name: full
          in: query
          description: For `compact` and `cluster`, rewrite every data file and leave no delete file. For `mirror`, read the Delta log afresh
          schema: {type: boolean, default: false}
        - name: dry-run
          in: query
          description: Only report
          schema: {type: boolean, default: false}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/jobs:
    get:
      operationId: listJobs
      summary: Jobs, newest first
      parameters:
        - {name: table-uuid, in: query, schema: {type: string}}
        - {name: ref, in: query, schema: {type: string}, description: Only this catalog ref's}
        - {name: service, in: query, schema: {$ref: "#/components/schemas/Service"}}
        - {name: state, in: query, schema: {$ref: "#/components/schemas/JobState"}}
        - {name: pageToken, in: query, allowEmptyValue: true, schema: {type: string}}
        - name: pageSize
          in: query
          schema: {type: integer, minimum: 1, maximum: 1000, default: 100}
      responses:
        "200":
          description: A page of jobs
          content:
            application/json:
              schema:
                type: object
                required: [jobs]
                properties:
                  jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
                  next-page-token: {type: string}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createJob
      summary: Run a service on the table that the body names
      parameters:
        - $ref: "#/components/parameters/wait"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [namespace, table, service]
              additionalProperties: false
              properties:
                namespace: {$ref: "#/components/schemas/Namespace"}
                table: {type: string}
                service: {$ref: "#/components/schemas/Service"}
                branch: {type: string}
                full: {type: boolean}
                dry-run: {type: boolean}
      responses:
        "200": {$ref: "#/components/responses/Job"}
        "202": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/jobs/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getJob
      summary: A job
      parameters:
        - $ref: "#/components/parameters/wait"
      responses:
        "200": {$ref: "#/components/responses/Job"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteJob
      summary: Cancel a job, or forget one that has ended
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/refs:
    get:
      operationId: listRefs
      summary: The catalog's branches and tags, `main` first
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema:
                type: object
                required: [refs]
                properties:
                  refs: {type: array, items: {$ref: "#/components/schemas/Ref"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createRef
      summary: Make a branch or a read-only tag of the whole catalog
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              additionalProperties: false
              properties:
                name: {type: string, pattern: "^[A-Za-z0-9_][A-Za-z0-9_.-]*$", maxLength: 100}
                type: {enum: [branch, tag], default: branch}
                from: {type: string, default: main}
                expected-head: {type: string, description: Of `from`. Any other is a 409}
      responses:
        "200": {$ref: "#/components/responses/Ref"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/refs/{name}:
    parameters:
      - $ref: "#/components/parameters/refName"
    get:
      operationId: getRef
      summary: One branch or tag
      responses:
        "200": {$ref: "#/components/responses/Ref"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteRef
      summary: Delete it, and free the files that only it held
      parameters:
        - {name: expected-head, in: query, schema: {type: string}, description: Any other is a 409}
      responses:
        "204": {description: It has gone}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/refs/{name}/log:
    parameters:
      - $ref: "#/components/parameters/refName"
    get:
      operationId: getRefLog
      summary: The last week's changes that led to it, newest first
      parameters:
        - {name: pageToken, in: query, allowEmptyValue: true, schema: {type: string}}
        - name: pageSize
          in: query
          schema: {type: integer, minimum: 1, maximum: 1000, default: 100}
      responses:
        "200":
          description: Its own, and then those of the ref that it was made from
          content:
            application/json:
              schema:
                type: object
                required: [events]
                properties:
                  events:
                    type: array
                    items:
                      oneOf:
                        - $ref: "#/components/schemas/CatalogEvent"
                        - $ref: "#/components/schemas/RefEvent"
                  next-page-token: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/refs/{name}/diff:
    parameters:
      - $ref: "#/components/parameters/refName"
    get:
      operationId: getRefDiff
      summary: What it has changed since it and another ref parted, or were last merged
      parameters:
        - {name: against, in: query, schema: {type: string, default: main}}
      responses:
        "200":
          description: The changes that the caller may read, by name
          content:
            application/json:
              schema:
                type: object
                required: [head, against, changes]
                properties:
                  head: {type: string}
                  against: {type: string}
                  changes: {type: array, items: {$ref: "#/components/schemas/RefChange"}}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/refs/{name}/merge:
    parameters:
      - $ref: "#/components/parameters/refName"
    post:
      operationId: mergeRef
      summary: Bring all of its changes to a branch at once, or none
      parameters:
        - {name: dry-run, in: query, schema: {type: boolean}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [into]
              additionalProperties: false
              properties:
                into: {type: string}
                expected-head: {type: string, description: Of the source. Any other is a 409}
                expected-target-head: {type: string}
                dry-run: {type: boolean}
      responses:
        "200":
          description: It was merged, or this is the outcome of a dry run
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Merge"}
        "409":
          description: >
            Nothing was changed. A `MergeConflictException` has the members of a merge beside
            `error`; a `CommitFailedException` says that a head has moved.
          content:
            application/json:
              schema:
                type: object
                required: [error]
                properties:
                  error: {type: object}
                  conflicts: {type: array, items: {$ref: "#/components/schemas/RefConflict"}}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/streams:
    get:
      operationId: listStreams
      summary: All streams, by name
      responses:
        "200":
          description: The streams
          content:
            application/json:
              schema:
                type: object
                required: [streams]
                properties:
                  streams: {type: array, items: {$ref: "#/components/schemas/Stream"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createStream
      summary: Feed a table from Kafka, or from another table's changes
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Stream"}
      responses:
        "200": {$ref: "#/components/responses/Stream"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/streams/{stream}:
    parameters:
      - $ref: "#/components/parameters/stream"
    get:
      operationId: getStream
      summary: A stream and its status
      responses:
        "200": {$ref: "#/components/responses/Stream"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteStream
      summary: Delete a stream. Its tables keep their rows and its offsets
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/streams/{stream}/pause:
    parameters:
      - $ref: "#/components/parameters/stream"
    post:
      operationId: pauseStream
      summary: Stop a stream until it is resumed
      responses:
        "200": {$ref: "#/components/responses/Stream"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/streams/{stream}/resume:
    parameters:
      - $ref: "#/components/parameters/stream"
    post:
      operationId: resumeStream
      summary: Run a stream that is paused or has failed, perhaps from another place
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                start: {$ref: "#/components/schemas/StreamStart"}
      responses:
        "200": {$ref: "#/components/responses/Stream"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/whoami:
    get:
      operationId: getCaller
      summary: Who the server takes the caller for
      responses:
        "200": {$ref: "#/components/responses/Caller"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/principals:
    get:
      operationId: listPrincipals
      summary: All principals, by name
      responses:
        "200":
          description: The principals
          content:
            application/json:
              schema:
                type: object
                required: [principals]
                properties:
                  principals: {type: array, items: {$ref: "#/components/schemas/Principal"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createPrincipal
      summary: Make a principal. Only this reply has its secret
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Principal"}
      responses:
        "200": {$ref: "#/components/responses/Principal"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/principals/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
    get:
      operationId: getPrincipal
      summary: A principal
      responses:
        "200": {$ref: "#/components/responses/Principal"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deletePrincipal
      summary: Delete a principal, with its secrets, tokens and grants
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/principals/{name}/rotate:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
    post:
      operationId: rotateSecret
      summary: Give a new secret. Earlier ones and their tokens end after the grace
      parameters:
        - {name: grace-ms, in: query, schema: {type: integer, minimum: 0, maximum: 31536000000, default: 0}}
      responses:
        "200": {$ref: "#/components/responses/Principal"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/principals/{name}/revoke:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
    post:
      operationId: revokeSecrets
      summary: End all of its secrets and tokens
      responses:
        "200": {$ref: "#/components/responses/Principal"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/principals/{name}/roles/{role}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string}}
      - {name: role, in: path, required: true, schema: {type: string}}
    post:
      operationId: addMembership
      summary: Give a principal a role
      responses:
        "200": {$ref: "#/components/responses/Principal"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: removeMembership
      summary: Take a role from a principal
      responses:
        "200": {$ref: "#/components/responses/Principal"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/roles:
    get:
      operationId: listRoles
      summary: All roles, by name
      responses:
        "200":
          description: The roles
          content:
            application/json:
              schema:
                type: object
                required: [roles]
                properties:
                  roles: {type: array, items: {$ref: "#/components/schemas/Role"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createRole
      summary: Make a role
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Role"}
      responses:
        "200": {$ref: "#/components/responses/Role"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/roles/{role}:
    parameters:
      - {name: role, in: path, required: true, schema: {type: string}}
    get:
      operationId: getRole
      summary: A role
      responses:
        "200": {$ref: "#/components/responses/Role"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteRole
      summary: Delete a role, with its grants
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/grants:
    get:
      operationId: listGrants
      summary: The grants on what the caller manages
      parameters:
        - {name: principal, in: query, schema: {type: string}}
        - {name: role, in: query, schema: {type: string}}
      responses:
        "200":
          description: The grants
          content:
            application/json:
              schema:
                type: object
                required: [grants]
                properties:
                  grants: {type: array, items: {$ref: "#/components/schemas/Grant"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createGrant
      summary: Grant a privilege. The same again gives the same grant
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Grant"}
      responses:
        "200": {$ref: "#/components/responses/Grant"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/grants/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getGrant
      summary: A grant
      responses:
        "200": {$ref: "#/components/responses/Grant"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteGrant
      summary: Take a grant back
      responses:
        "204": {description: Done}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/doctor:
    parameters:
      - $ref: "#/components/parameters/prefix"
    post:
      operationId: checkCatalog
      summary: Check every table and every held purge, and lift the holds of those that pass
      parameters:
        - $ref: "#/components/parameters/abandon-newer"
      responses:
        "200": {$ref: "#/components/responses/Diagnoses"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/tables/{table}/doctor:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/table"
    post:
      operationId: checkTable
      summary: Check the table's files and index, and lift its hold on deletion if it passes
      parameters:
        - $ref: "#/components/parameters/abandon-newer"
      responses:
        "200": {$ref: "#/components/responses/Diagnoses"}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/dropped-tables:
    parameters:
      - $ref: "#/components/parameters/prefix"
    get:
      operationId: listDroppedTables
      summary: The dropped tables that the caller can restore, the last to be dropped first
      responses:
        "200":
          description: All of them
          content:
            application/json:
              schema:
                type: object
                required: [dropped-tables]
                properties:
                  dropped-tables:
                    type: array
                    items:
                      $ref: "#/components/schemas/TableIdentity"
                      required: [metadata-location, dropped-ms, restorable-until-ms, purge]
                      properties:
                        metadata-location: {type: string}
                        dropped-ms: {type: integer}
                        restorable-until-ms: {type: integer}
                        purge: {type: boolean}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/dropped-tables/{uuid}/restore:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
      - {name: uuid, in: path, required: true, schema: {type: string}}
    post:
      operationId: restoreTable
      summary: Bring back a dropped table. 409 if its name is taken or a file is missing
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                name: {type: string, description: A new name in the same namespace}
      responses:
        "200":
          description: The table
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/TableIdentity"
                required: [metadata-location]
                properties:
                  metadata-location: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/{prefix}/namespaces/{namespace}/import:
    parameters:
      - $ref: "#/components/parameters/prefix"
      - $ref: "#/components/parameters/namespace"
    post:
      operationId: importTable
      summary: Make a table over the files of another format's, or bring such a table up to date
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [name, location, format]
              properties:
                name: {type: string}
                location: {type: string, description: The source's folder}
                format: {type: string, enum: [delta, hive, hudi, hudi-read-optimized, paimon]}
                key: {type: array, items: {type: string}}
                partition-types:
                  type: object
                  description: For hive, the types of columns that only folders give
                  additionalProperties: {type: string}
                properties:
                  type: object
                  description: For a new table
                  additionalProperties: {type: string}
      responses:
        "200":
          description: The table
          content:
            application/json:
              schema:
                $ref: "#/components/schemas/TableIdentity"
                required: [metadata-location, created, added-snapshots, snapshot-id, source-version]
                properties:
                  metadata-location: {type: string}
                  created: {type: boolean}
                  added-snapshots: {type: integer}
                  snapshot-id: {type: string}
                  source-version: {type: string}
        default: {$ref: "#/components/responses/Error"}

  /frazil/v1/audit:
    get:
      operationId: getAudit
      summary: Changes and denials, newest first
      parameters:
        - {name: principal, in: query, schema: {type: string}}
        - {name: outcome, in: query, schema: {$ref: "#/components/schemas/AuditOutcome"}}
        - {name: pageToken, in: query, allowEmptyValue: true, schema: {type: string}}
        - {name: pageSize, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: The entries
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/AuditEntry"}}
                  next-page-token: {type: string}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
    credential: {type: http, scheme: basic}

  parameters:
    refName: {name: name, in: path, required: true, schema: {type: string}}
    abandon-newer:
      name: abandon-newer
      in: query
      description: Give up metadata files that are newer than the recovered version
      schema: {type: boolean, default: false}
    stream: {name: stream, in: path, required: true, schema: {type: string}}
    prefix:
      name: prefix
      in: path
      required: true
      description: A catalog ref
      schema: {type: string, default: main}
    namespace:
      name: namespace
      in: path
      required: true
      description: Levels joined by `%1F`
      schema: {type: string}
    table:
      name: table
      in: path
      required: true
      schema: {type: string}
    view: {name: view, in: path, required: true, schema: {type: string}}
    function: {name: function, in: path, required: true, schema: {type: string}}
    pageToken:
      name: pageToken
      in: query
      description: Empty for the first page. Without it, the whole listing comes at once.
      allowEmptyValue: true
      schema: {type: string}
    pageSize:
      name: pageSize
      in: query
      schema: {type: integer, format: int32, minimum: 1, default: 1000}
    idempotencyKey:
      name: Idempotency-Key
      in: header
      description: A resend with the same key gets the same answer and changes nothing
      schema: {type: string}
    branch:
      name: branch
      in: query
      description: A branch of the table or, for reading, a tag
      schema: {type: string, default: main}
    snapshotId: {name: snapshot-id, in: query, schema: {type: string}}
    asOf:
      name: as-of
      in: query
      description: Milliseconds since 1970, or an ISO time, which is UTC if it has no zone
      schema: {type: string}
    format:
      name: format
      in: query
      description: Of the reply. By default, as the header Accept asks
      schema: {type: string, enum: [ndjson, parquet]}
    locations:
      name: locations
      in: query
      description: Give `{"file", "position"}` in place of each row
      schema: {type: boolean, default: false}
    wait:
      name: wait
      in: query
      description: Answer once the job has ended
      schema: {type: boolean, default: false}
    waitMs:
      name: wait-ms
      in: query
      description: While there is nothing new, wait so long for it
      schema: {type: integer, minimum: 0, maximum: 300000, default: 0}

  requestBodies:
    Rows:
      description: Rows, perhaps compressed. docs/row-bodies.md lists the options for reading them.
      required: true
      content:
        application/x-ndjson: {}
        application/json: {}
        text/csv: {}
        application/vnd.apache.parquet: {}

  responses:
    Ref:
      description: The branch or the tag
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Ref"}
    Diagnoses:
      description: The report, also when tables fail
      content:
        application/json:
          schema:
            type: object
            required: [passed, tables]
            properties:
              passed: {type: boolean}
              tables:
                type: array
                items:
                  $ref: "#/components/schemas/TableIdentity"
                  required: [passed, dropped, hold, files, indexed-rows, problems, notes]
                  properties:
                    passed: {type: boolean}
                    dropped: {type: boolean, description: It is a purge that was held}
                    hold: {enum: [none, lifted, stays]}
                    files: {type: integer}
                    indexed-rows: {type: integer}
                    problems: {type: array, items: {type: string}}
                    notes: {type: array, items: {type: string}}
    Caller:
      description: The caller
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Caller"}
    Principal:
      description: The principal
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Principal"}
    Role:
      description: The role
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Role"}
    Grant:
      description: The grant
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Grant"}
    OAuthError:
      description: A refusal, in OAuth2's shape
      content:
        application/json:
          schema:
            type: object
            required: [error, error_description]
            properties:
              error:
                enum: [invalid_request, invalid_client, invalid_grant, unsupported_grant_type]
              error_description: {type: string}
    Stream:
      description: The stream, without its secrets
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Stream"}
    ScanTasks:
      description: A page of a plan
      content:
        application/json:
          schema:
            type: object
            properties:
              status: {type: string, enum: [completed, cancelled]}
              plan-id: {type: string}
              file-scan-tasks: {type: array, items: {type: object, required: [data-file]}}
              delete-files: {type: array, items: {type: object}}
              plan-tasks: {type: array, items: {type: string}}
    Lines:
      description: A JSON value a line. Or Parquet, if Accept asks for it, without the keys that have no row
      headers:
        Frazil-Snapshot-Id: {description: The snapshot that was read, schema: {type: string}}
      content:
        application/x-ndjson: {}
        application/vnd.apache.parquet: {}
    Job:
      description: The job. A request to run one gets 200 once it has ended, and 202 before.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Job"}
    Consumer:
      description: The consumer
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Consumer"}
    Error:
      description: The request failed
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [message, type, code]
                properties:
                  message: {type: string}
                  type: {type: string, examples: [NoSuchTableException]}
                  code: {type: integer, description: The HTTP status}
    Health:
      description: All is well
      content:
        application/json:
          schema: {type: object, required: [status], properties: {status: {type: string}}}
    Namespace:
      description: The namespace
      content:
        application/json:
          schema: {$ref: "#/components/schemas/NamespaceWithProperties"}
    Table:
      description: The table
      headers:
        ETag: {schema: {type: string}}
      content:
        application/json:
          schema:
            type: object
            required: [metadata, config]
            properties:
              metadata-location: {type: string, description: Absent while the table is staged}
              metadata: {type: object, description: Iceberg table metadata}
              config: {$ref: "#/components/schemas/Properties"}
              storage-credentials: {$ref: "#/components/schemas/StorageCredentials"}
              remote-signing-config: {type: object}
    Definition:
      description: The view or the function
      content:
        application/json:
          schema:
            type: object
            required: [metadata-location, metadata]
            properties:
              metadata-location: {type: string}
              metadata: {type: object, description: Iceberg view or UDF metadata}

  schemas:
    TableIdentity:
      type: object
      required: [namespace, name, table-uuid]
      properties:
        namespace: {type: array, items: {type: string}}
        name: {type: string}
        table-uuid: {type: string}
    Caller:
      type: object
      required: [authenticated, roles, on-catalog]
      properties:
        authenticated: {type: boolean}
        name: {type: string}
        roles: {type: array, items: {type: string}}
        on-catalog: {enum: [none, read, write, manage]}
    Principal:
      type: object
      required: [name]
      properties:
        name: {type: string}
        roles: {type: array, items: {type: string}}
        created-ms: {type: integer, readOnly: true}
        secrets:
          type: array
          readOnly: true
          items:
            type: object
            properties:
              created-ms: {type: integer}
              expires-ms: {type: integer}
        client-id: {type: string, readOnly: true}
        client-secret: {type: string, readOnly: true}
        credential: {type: string, readOnly: true, description: "Both, as ID:SECRET"}
    Role:
      type: object
      required: [name]
      properties:
        name: {type: string}
        principals: {type: array, items: {type: string}, readOnly: true}
        created-ms: {type: integer, readOnly: true}
    Grant:
      description: |
        To a `principal` or a `role`. On the `catalog`, on a `namespace`, or on one `table`, `view`
        or `function` in that.
      type: object
      required: [privilege]
      properties:
        id: {type: string, readOnly: true}
        principal: {type: string}
        role: {type: string}
        privilege: {enum: [read, write, manage, branch, merge]}
        catalog: {type: boolean}
        namespace: {$ref: "#/components/schemas/Namespace"}
        table: {type: string}
        view: {type: string}
        function: {type: string}
        created-ms: {type: integer, readOnly: true}
    AuditOutcome: {enum: [changed, denied, unknown]}
    AuditEntry:
      type: object
      required: [id, time-ms, action, outcome]
      properties:
        id: {type: string}
        time-ms: {type: integer}
        principal: {type: string}
        address: {type: string}
        action: {type: string, description: The request's method and path}
        outcome: {$ref: "#/components/schemas/AuditOutcome"}
        detail: {type: string}
    Stream:
      type: object
      description: docs/streams.md describes each member
      required: [name, table]
      properties:
        name: {type: string}
        kafka: {type: object, additionalProperties: {type: string}}
        topic: {type: string}
        topic-pattern: {type: string}
        format: {type: string, enum: [json, debezium, avro], default: json}
        schema-registry: {type: object, additionalProperties: {type: string}}
        source-table: {$ref: "#/components/schemas/StreamTable"}
        source-branch: {type: string, default: main}
        hold-ms: {type: integer, default: 604800000}
        table: {$ref: "#/components/schemas/StreamTable"}
        branch: {type: string, default: main}
        create: {type: boolean, default: true}
        evolve: {type: boolean, default: true}
        key: {type: array, items: {type: string}}
        op: {type: string, enum: [upsert, append]}
        options: {type: object, additionalProperties: {type: string}}
        dead-letter: {$ref: "#/components/schemas/StreamTable"}
        start: {$ref: "#/components/schemas/StreamStart"}
        batch-ms: {type: integer, default: 1000}
        batch-bytes: {type: integer, default: 16777216}
        status:
          type: object
          readOnly: true
          required: [state, lag, records, dead-letters, created-ms]
          properties:
            state: {type: string, enum: [running, waiting, paused, failed]}
            reason: {type: string}
            lag: {type: [integer, "null"]}
            records: {type: integer}
            dead-letters: {type: integer}
            created-ms: {type: integer}
            committed-ms: {type: integer}
            snapshot-id: {type: [string, "null"], description: The source table's last one applied}
            partitions:
              type: array
              items:
                type: object
                properties:
                  topic: {type: string}
                  partition: {type: integer}
                  offset: {type: integer}
                  end-offset: {type: integer}
                  lag: {type: integer}
    StreamTable:
      type: object
      required: [namespace, name]
      properties:
        namespace: {type: array, items: {type: string}}
        name: {type: string}
    StreamStart:
      oneOf:
        - {type: string, enum: [earliest, latest]}
        - type: object
          properties:
            timestamp-ms: {type: integer}
            snapshot-id: {type: string}
            offsets:
              type: array
              items:
                type: object
                required: [partition, offset]
                properties:
                  topic: {type: string}
                  partition: {type: integer}
                  offset: {type: integer}
    Strings: {type: array, items: {type: string}}
    Properties: {type: object, additionalProperties: {type: string}}
    Namespace: {type: array, minItems: 1, items: {type: string, minLength: 1}}
    StorageCredentials:
      type: array
      description: "In a table's reply, only after `X-Iceberg-Access-Delegation: vended-credentials`"
      items:
        type: object
        required: [prefix, config]
        properties:
          prefix: {type: string}
          config: {$ref: "#/components/schemas/Properties"}
    Headers:
      type: object
      additionalProperties: {type: array, items: {type: string}}
    NamespaceWithProperties:
      type: object
      required: [namespace]
      properties:
        namespace: {$ref: "#/components/schemas/Namespace"}
        properties: {$ref: "#/components/schemas/Properties"}
    TableIdentifier:
      type: object
      required: [namespace, name]
      properties:
        namespace: {$ref: "#/components/schemas/Namespace"}
        name: {type: string}
    Commit:
      type: object
      required: [updates]
      properties:
        requirements:
          type: array
          items: {type: object, required: [type], properties: {type: {type: string}}}
        updates:
          type: array
          items: {type: object, required: [action], properties: {action: {type: string}}}
    ViewVersion:
      type: object
      required: [timestamp-ms, summary, default-namespace, representations]
      properties:
        timestamp-ms: {type: integer, format: int64}
        summary: {$ref: "#/components/schemas/Properties"}
        default-catalog: {type: string}
        default-namespace: {$ref: "#/components/schemas/Strings"}
        representations:
          type: array
          items:
            type: object
            required: [type, sql, dialect]
            properties: {type: {const: sql}, sql: {type: string}, dialect: {type: string}}
    Service: {type: string, enum: [index, deletes, compact, cluster, retention, clean, orphans, statistics, import, mirror]}
    Consumer:
      type: object
      required: [name, branch, snapshot-id, state, max-age-ms, created-ms]
      properties:
        name: {type: string}
        branch: {type: string}
        snapshot-id: {type: [string, "null"], description: The last that it acknowledged}
        state: {type: string, enum: [caught-up, behind, expired]}
        max-age-ms: {type: integer}
        created-ms: {type: integer}
        acknowledged-ms: {type: integer}
    TimelineEvent:
      type: object
      description: A service's run also has the members of its job
      required: [action, state, origin, created-ms]
      properties:
        action: {type: string}
        state: {type: string, enum: [requested, inflight, completed, failed, cancelled]}
        origin: {type: string, enum: [engine, rows, service, request]}
        created-ms: {type: integer}
        started-ms: {type: integer}
        ended-ms: {type: integer}
        job-id: {type: string}
        operation: {type: string}
        snapshot-id: {type: string}
        parent-snapshot-id: {type: [string, "null"]}
        previous-snapshot-id: {type: string}
        snapshot-state: {type: string, enum: [active, archived, expired]}
        summary: {$ref: "#/components/schemas/Properties"}
        branch: {type: string}
        savepoint: {type: string}
        from: {type: string, description: The catalog ref that a merge came from}
        updates: {$ref: "#/components/schemas/Strings"}
    Savepoint:
      type: object
      required: [name, snapshot-id, snapshot-ms]
      properties:
        name: {type: string}
        snapshot-id: {type: string}
        snapshot-ms: {type: integer, description: When the snapshot was made}
        max-age-ms: {type: integer, description: Counted from then}
    CatalogEvent:
      type: object
      required: [cursor, time-ms, action, kind, namespace]
      properties:
        cursor: {type: string}
        time-ms: {type: integer}
        action: {type: string, enum: [create, drop, rename, commit, update]}
        kind: {type: string, enum: [namespace, table, view, function]}
        namespace: {$ref: "#/components/schemas/Namespace"}
        name: {type: string}
        source: {$ref: "#/components/schemas/TableIdentifier"}
        uuid: {type: string}
        metadata-location: {type: string}
        snapshot-id: {type: string, description: The head of `main` after a table's commit}
    Ref:
      type: object
      required: [name, type, head]
      properties:
        name: {type: string}
        type: {enum: [branch, tag]}
        head: {type: string, description: The cursor of its newest change}
        from: {type: string}
        created-by: {type: string}
        created-ms: {type: integer}
    RefEvent:
      type: object
      required: [cursor, time-ms, action, kind, from]
      properties:
        cursor: {type: string}
        time-ms: {type: integer}
        action: {enum: [create, merge]}
        kind: {const: ref}
        from: {type: string}
    RefState:
      type: object
      required: [namespace]
      properties:
        namespace: {$ref: "#/components/schemas/Namespace"}
        name: {type: string}
        metadata-location: {type: string}
        properties: {type: object, description: A namespace's}
        snapshot-id: {type: [string, "null"], description: This and the next two in a diff's first 200}
        schema-id: {type: integer}
        summary: {type: object}
    RefChange:
      type: object
      required: [kind, namespace, change]
      properties:
        kind: {enum: [namespace, table, view, function]}
        namespace: {$ref: "#/components/schemas/Namespace"}
        name: {type: string}
        uuid: {type: string}
        change: {enum: [created, dropped, renamed, changed], description: A changed one may be renamed too}
        before: {$ref: "#/components/schemas/RefState"}
        after: {$ref: "#/components/schemas/RefState"}
        combined: {type: boolean, description: In a merge; the table has both sides' changes}
    RefConflict:
      type: object
      required: [kind, namespace, reason]
      properties:
        kind: {enum: [namespace, table, view, function]}
        namespace: {$ref: "#/components/schemas/Namespace"}
        name: {type: string}
        uuid: {type: string}
        reason: {type: string}
    Merge:
      type: object
      required: [merged, head, target-head, changes, conflicts]
      properties:
        merged: {type: boolean}
        head: {type: string, description: The source's}
        target-head: {type: string, description: After the merge}
        changes: {type: array, items: {$ref: "#/components/schemas/RefChange"}}
        conflicts: {type: array, items: {$ref: "#/components/schemas/RefConflict"}}
    JobState: {type: string, enum: [queued, running, waiting, completed, failed, cancelled]}
    Job:
      type: object
      required: [id, service, state, namespace, table, table-uuid, reason, created-ms]
      properties:
        id: {type: string}
        service: {$ref: "#/components/schemas/Service"}
        state: {$ref: "#/components/schemas/JobState"}
        namespace: {$ref: "#/components/schemas/Namespace"}
        table: {type: string}
        table-uuid: {type: string}
        ref: {type: [string, "null"], description: The catalog branch, unless it is main; null once deleted}
        branch: {type: string}
        full: {type: boolean}
        dry-run: {type: boolean}
        reason: {type: string, description: Why it was started}
        created-ms: {type: integer}
        started-ms: {type: integer}
        ended-ms: {type: integer}
        progress:
          type: object
          description: While it runs, in a unit of the service's choosing
          properties: {done: {type: integer}, total: {type: integer}}
        result: {type: object, description: The service's counts}
        error: {type: string, description: Names the file at fault}
    Status:
      type: object
      required: [table-uuid, snapshots, services]
      properties:
        table-uuid: {type: string}
        snapshots: {type: integer, description: In the metadata file}
        deletion-held: {type: boolean, description: Nothing is deleted until the doctor passes}
        archived-snapshots: {type: integer}
        snapshot-id: {type: [string, "null"]}
        data-files: {type: integer}
        delete-files: {type: integer}
        manifests: {type: integer}
        bytes: {type: integer}
        records: {type: integer, description: "Rows in the data files, deleted ones too"}
        rows: {type: integer, description: Live rows}
        index:
          type: object
          required: [keys, bytes, unindexed-files]
          properties:
            keys: {type: integer, description: Distinct live keys in the indexed files}
            bytes: {type: integer}
            unindexed-files: {type: integer}
        error: {type: string, description: Why some counts are missing}
        policy:
          type: object
          description: The policies that are set for the table, by property
          additionalProperties:
            type: object
            required: [value, from]
            properties:
              value: {type: string}
              from: {type: string, enum: [table, namespace, server]}
              namespace: {$ref: "#/components/schemas/Namespace"}
        services:
          type: object
          additionalProperties:
            type: object
            required: [reason]
            properties:
              reason: {type: string, description: Why it will run or why it will not}
              next-run-ms: {type: integer}
              current-job: {$ref: "#/components/schemas/Job"}
              last-job: {$ref: "#/components/schemas/Job"}
              skipped-files:
                type: array
                items:
                  type: object
                  properties: {file: {type: string}, reason: {type: string}}
