#include "server/ingest/kafka_settings.h"

#include "base/text.h"

#include <fnmatch.h>

static bool matches(const char *name, const char *const *patterns, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    }
    return false;
}

bool kafka_setting_is_secret(const char *name)
{
    static const char *const secrets[] = {"*password*", "*secret*",   "*passphrase*",
                                          "*.pem",      "*.config",   "*.extensions",
                                          "*.url",      "*assertion*"};
    return matches(name, secrets, COUNT_OF(secrets));
}

static Status check_name(const char *name, Error *err)
{
    static const char *const runs_code[] = {"plugin.*",
                                            "ssl.engine*",
                                            "ssl.providers",
                                            "sasl.kerberos.kinit.cmd",
                                            "sasl.kerberos.keytab",
                                            "sasl.kerberos.min.time.before.relogin"};
    static const char *const passes[] = {"bootstrap.servers",
                                         "client.id",
                                         "client.rack",
                                         "security.protocol",
                                         "ssl.ca.*",
                                         "ssl.certificate.*",
                                         "ssl.key.*",
                                         "ssl.keystore.*",
                                         "ssl.crl.location",
                                         "ssl.cipher.suites",
                                         "ssl.curves.list",
                                         "ssl.sigalgs.list",
                                         "ssl.endpoint.identification.algorithm",
                                         "enable.ssl.certificate.verification",
                                         "sasl.mechanism",
                                         "sasl.mechanisms",
                                         "sasl.username",
                                         "sasl.password",
                                         "sasl.oauthbearer.*",
                                         "enable.sasl.oauthbearer.unsecure.jwt",
                                         "sasl.kerberos.service.name",
                                         "sasl.kerberos.principal",
                                         "socket.*",
                                         "fetch.*",
                                         "queued.*",
                                         "reconnect.*",
                                         "api.version.*",
                                         "broker.address.*",
                                         "broker.version.fallback",
                                         "connections.max.idle.ms",
                                         "max.partition.fetch.bytes",
                                         "receive.message.max.bytes",
                                         "isolation.level",
                                         "check.crcs"};
    if (matches(name, runs_code, COUNT_OF(runs_code)))
        return FAIL(err, ERR_INVALID, "%.100s is refused: it could load code or run a command",
                    name);
    if (!matches(name, passes, COUNT_OF(passes)))
        return FAIL(err, ERR_INVALID,
                    "%.100s is not one of librdkafka's settings for reaching and reading brokers; "
                    "frazil keeps the offsets itself, and joins no group",
                    name);
    return OK;
}

static Status set(rd_kafka_conf_t *conf, const char *name, const char *value, Error *err)
{
    char why[512];
    if (rd_kafka_conf_set(conf, name, value, why, sizeof why) == RD_KAFKA_CONF_OK)
        return OK;
    return kafka_setting_is_secret(name) && strstr(why, value)
               ? FAIL(err, ERR_INVALID, "%.100s is not valid", name)
               : FAIL(err, ERR_INVALID, "%s", why);
}

static Status set_all(rd_kafka_conf_t *conf, json_t *settings, Error *err)
{
    static const char *const ours[][2] = {
        {"client.id", "frazil"},
        {"enable.auto.commit", "false"},
        {"enable.auto.offset.store", "false"},
        {"auto.offset.reset", "error"},
        {"enable.partition.eof", "true"},
        {"check.crcs", "true"},
        {"queued.max.messages.kbytes", "32768"},
        {"fetch.max.bytes", "8388608"},
        {"socket.keepalive.enable", "true"},
    };
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        TRY(set(conf, ours[i][0], ours[i][1], err));
    // Otherwise librdkafka runs kinit through a shell. One built without Kerberos may not know it.
    rd_kafka_conf_set(conf, "sasl.kerberos.min.time.before.relogin", "0", NULL, 0);

    const char *name, *value;
    json_t *member;
    TRY(json_need_string(settings, "bootstrap.servers", &value, err));
    json_object_foreach(settings, name, member)
    {
        TRY(check_name(name, err));
        TRY(json_need_string(settings, name, &value, err));
        TRY(set(conf, name, value, err));
    }
    return OK;
}

Status kafka_settings_apply(const json_t *settings, rd_kafka_conf_t **out, Error *err)
{
    *out = rd_kafka_conf_new();
    const Status status = set_all(*out, (json_t *)settings, err);
    if (status != OK)
        rd_kafka_conf_destroy(*out);
    return status;
}
