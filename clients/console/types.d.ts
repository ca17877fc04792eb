// The replies that the console reads. openapi.yaml and Iceberg's specification define them in full.

// Integers that a double would round arrive as `bigint`.
type Long = number | bigint;
type Child = Node | string | null | undefined | false | Child[];
type Texts = Record<string, string>;

interface TableName {
  namespace: string[];
  name: string;
}

interface Caller {
  authenticated: boolean;
  name?: string;
  "on-catalog": string;
}

interface Shelf {
  namespace: string[];
  tables: string[];
  views: string[];
}

type Type =
  | string
  | { type: "struct"; fields: Field[] }
  | { type: "list"; "element-id": number; element: Type; "element-required": boolean }
  | {
      type: "map";
      "key-id": number;
      key: Type;
      "value-id": number;
      value: Type;
      "value-required": boolean;
    };

interface Field {
  id: number;
  name: string;
  required: boolean;
  type: Type;
  doc?: string;
}

interface Schema {
  "schema-id": number;
  fields: Field[];
  "identifier-field-ids"?: number[];
}

interface Transformed {
  "source-id": number;
  transform: string;
  direction?: string;
}

interface Snapshot {
  "snapshot-id": Long;
  "parent-snapshot-id"?: Long;
  "sequence-number"?: number;
  "schema-id"?: number;
  "timestamp-ms": number;
  summary?: Texts;
}

interface Metadata {
  "format-version": number;
  "table-uuid": string;
  location: string;
  "current-schema-id": number;
  schemas: Schema[];
  "default-spec-id": number;
  "partition-specs": { "spec-id": number; fields: Transformed[] }[];
  "default-sort-order-id": number;
  "sort-orders": { "order-id": number; fields: Transformed[] }[];
  properties?: Texts;
  snapshots?: Snapshot[];
  refs?: Record<string, { "snapshot-id": Long; type: string }>;
}

interface ViewMetadata {
  "current-version-id": number;
  schemas: Schema[];
  versions: {
    "version-id": number;
    "schema-id": number;
    representations: { sql: string; dialect: string }[];
  }[];
}

interface Job {
  id: string;
  service: string;
  state: string;
  namespace: string[];
  table: string;
  ref?: string | null; // Absent for main, and null once it is deleted.
  reason: string;
  "created-ms": number;
  "started-ms"?: number;
  "ended-ms"?: number;
  progress?: { done: number; total: number };
  result?: Record<string, unknown>;
  error?: string;
}

interface Standing {
  reason: string;
  "next-run-ms"?: number;
  "current-job"?: Job;
  "last-job"?: Job;
  "skipped-files"?: { file: string; reason: string }[];
}

interface TableStatus {
  snapshots: number;
  "archived-snapshots": number;
  "data-files"?: number;
  "delete-files"?: number;
  bytes?: number;
  records?: number;
  rows?: number;
  index?: { keys: number; bytes: number; "unindexed-files": number };
  error?: string;
  "deletion-held"?: boolean;
  services: Record<string, Standing>;
}

interface Layout {
  "file-sizes": { "up-to-bytes": number | null; "data-files": number; bytes: number }[];
  "partition-count": number;
  partitions: {
    partition: Record<string, string | null>;
    "data-files": number;
    records: number;
    bytes: number;
  }[];
}

interface TimelineEvent extends Partial<Job> {
  action: string;
  state: string;
  origin: string;
  "created-ms": number;
  operation?: string;
  "snapshot-id"?: string;
  summary?: Texts;
  savepoint?: string;
  from?: string;
  updates?: string[];
}

interface Stream {
  name: string;
  topic?: string;
  "topic-pattern"?: string;
  "source-table"?: TableName;
  table: TableName;
  status: {
    state: string;
    reason?: string;
    lag: number | null;
    records: number;
    "dead-letters": number;
    "committed-ms"?: number;
  };
}

interface Ref {
  name: string;
  type: "branch" | "tag";
  head: string;
  from?: string;
  "created-by"?: string;
  "created-ms"?: number;
}

// A namespace has no name besides its levels.
interface Named {
  namespace: string[];
  name?: string;
}

interface RefEvent extends Partial<Named> {
  cursor: string;
  "time-ms": number;
  action: string;
  kind: string;
  from?: string;
  source?: TableName;
  "snapshot-id"?: string;
}

interface RefState extends Named {
  properties?: Texts;
  "snapshot-id"?: string | null;
  "schema-id"?: number;
  summary?: Texts;
}

interface RefChange extends Named {
  kind: string;
  change: string;
  before?: RefState;
  after?: RefState;
}

// What each page gets.
interface Visit {
  caller: Caller;
  ref: Ref;
  query: URLSearchParams; // Of the console's own address.
  signal: AbortSignal; // Fires when the page is left.
}

// What each tab of a table gets.
interface OpenTable extends Visit {
  name: TableName;
  path: string; // Under /frazil/v1.
  metadata: Metadata;
  schema: Schema;
}

interface Column<Row> {
  title: Child;
  cell: (row: Row) => Child;
  kind?: "number" | "wide" | "tight";
}
