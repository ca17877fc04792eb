// The first page: settings to paste, for this server.
import { MAIN } from "./address.js";
import { refRoot, serverUrl as url } from "./api.js";
import { h } from "./dom.js";
import { heading, snippet } from "./parts.js";

const TOKENS = `${url}/v1/oauth/tokens`;

/** @typedef {{isGuarded: boolean, ref: string}} Setting The ref is empty for main. */

/** @param {Setting} setting */
function firstTable({ isGuarded }) {
  const curl = isGuarded ? "curl -u ID:SECRET" : "curl";
  const rows = `${url}/frazil/${refRoot()}/namespaces/demo/tables/first_steps/rows`;
  return [
    `printf 'id,item\\n1,Sledge\\n2,Ice skates\\n' |`,
    `  ${curl} --data-binary @- '${rows}?create=true&key=id'`,
    `${curl} '${rows}/2'`,
  ];
}

/** @param {Setting} setting */
function commandLine({ isGuarded, ref }) {
  return [
    `export FRAZIL_SERVER='${url}'${isGuarded ? " FRAZIL_CREDENTIAL=ID:SECRET" : ""}${ref && ` FRAZIL_REF=${ref}`}`,
    "frazil list",
  ];
}

/** @param {Setting} setting */
function python({ isGuarded, ref }) {
  const guard = ["    credential: ID:SECRET", `    oauth2-server-uri: ${TOKENS}`];
  return [
    "# ~/.pyiceberg.yaml",
    "catalog:",
    "  default:",
    `    uri: ${url}`,
    ...(ref ? [`    warehouse: "${ref}"`] : []),
    ...(isGuarded ? guard : []),
  ];
}

/** @param {Setting} setting */
function duckdb({ isGuarded, ref }) {
  const guard = isGuarded
    ? `CLIENT_ID 'ID', CLIENT_SECRET 'SECRET', OAUTH2_SERVER_URI '${TOKENS}'`
    : "AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none'";
  return [
    "INSTALL iceberg;",
    `ATTACH '${ref}' AS frazil (TYPE iceberg, ENDPOINT '${url}',`,
    `  ${guard});`,
  ];
}

/** @param {Setting} setting */
function spark({ isGuarded, ref }) {
  const guard = ["credential ID:SECRET", `oauth2-server-uri ${TOKENS}`];
  const settings = ["type rest", `uri ${url}`, "cache-enabled false", ...(isGuarded ? guard : [])];
  if (ref) settings.push(`warehouse ${ref}`);
  return [
    "# spark-defaults.conf",
    "spark.jars.packages org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0,org.apache.iceberg:iceberg-aws-bundle:1.12.0",
    "spark.sql.extensions org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.defaultCatalog frazil",
    "spark.sql.catalog.frazil org.apache.iceberg.spark.SparkCatalog",
    ...settings.map((setting) => `spark.sql.catalog.frazil.${setting}`),
  ];
}

/** @param {Visit} visit */
export function welcomePage({ caller, ref }) {
  const setting = { isGuarded: caller.authenticated, ref: ref.name === MAIN ? "" : ref.name };
  /** @type {(title: string, lines: (setting: Setting) => string[]) => HTMLElement} */
  const paste = (title, lines) => snippet(title, lines(setting).join("\n"));
  return [
    heading(
      "Get started",
      "Load rows into a table with a primary key, and query it from any Iceberg engine. frazil indexes, compacts and cleans it by itself.",
    ),
    ref.type !== "tag" && paste("Make a table, and fetch a row by its key", firstTable),
    h(
      "div",
      { class: "columns" },
      paste("PyIceberg and the Python client", python),
      paste("The command line", commandLine),
    ),
    paste("DuckDB", duckdb),
    paste("Spark", spark),
  ];
}
