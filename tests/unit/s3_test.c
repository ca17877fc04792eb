// Signing and addressing; nothing here makes a request. The signatures are botocore's.
#include "storage/store/s3_client.h"
#include "storage/store/sigv4.h"
#include "tests/unit/check.h"

#include <stdlib.h>

static const char *authorization(Sigv4Request request, const char *token, Strings headers,
                                 Arena *arena)
{
    request.region = "eu-west-1";
    request.service = "s3";
    request.time_ms = INT64_C(1709208000999);
    VEC_PUSH(arena, headers, "host: b.example");
    sigv4_sign(&request, &(AwsKeys){"id", "secret", token}, arena, &headers);
    return headers.items[headers.count - 1];
}

#define CREDENTIAL                                                                                 \
    "authorization: AWS4-HMAC-SHA256 Credential=id/20240229/eu-west-1/s3/aws4_request, "

TEST(a_path_is_signed_as_it_is_sent)
{
    SCOPED(arena_release) Arena arena = {0};
    Strings headers = {0};
    VEC_PUSH(&arena, headers, "range: bytes=0-9");
    const Sigv4Request request = {.method = "GET", .path = "/t//a%20b", .query = ""};
    assert_string_equal(authorization(request, NULL, headers, &arena), CREDENTIAL
                        "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, Signature="
                        "66a01f111ff1e66e195eac7a853298e5185ea2e417966939d3c47b89cde6ed2a");
}

TEST(the_body_the_token_and_tidied_headers_are_signed)
{
    SCOPED(arena_release) Arena arena = {0};
    Strings headers = {0};
    VEC_PUSH(&arena, headers, "x-amz-meta-a-b: 1");
    VEC_PUSH(&arena, headers, "x-amz-meta-a:   two   words ");
    const Sigv4Request request = {.method = "PUT",
                                  .path = "/k",
                                  .query = "partNumber=2&uploadId=a%2Bb",
                                  .body = bytes_of("hello")};
    assert_string_equal(authorization(request, "token", headers, &arena), CREDENTIAL
                        "SignedHeaders=host;x-amz-content-sha256;x-amz-date;x-amz-meta-a;"
                        "x-amz-meta-a-b;x-amz-security-token, Signature="
                        "25456619dd8177eb2597c99205b8e4b7db7afc5101cfb7e25cb4cb4eed385ddf");
}

TEST(aws_is_addressed_by_host_and_other_stores_by_path)
{
    static const struct {
        const char *endpoint, *region, *bucket, *key, *url;
    } cases[] = {
        {NULL, "eu-west-1", "b", "t//a b+", "https://b.s3.eu-west-1.amazonaws.com/t//a%20b%2B"},
        {NULL, "eu-west-1", "b", "", "https://b.s3.eu-west-1.amazonaws.com/"},
        {NULL, "eu-west-1", "b.c", "k", "https://s3.eu-west-1.amazonaws.com/b.c/k"},
        {NULL, "cn-north-1", "b", "k", "https://b.s3.cn-north-1.amazonaws.com.cn/k"},
        {"http://store.example:9000/", "auto", "b", "", "http://store.example:9000/b"},
        {"https://store.example/s3", "auto", "b", "k", "https://store.example/s3/b/k"},
    };
    unsetenv("AWS_ENDPOINT_URL");
    unsetenv("AWS_ENDPOINT_URL_S3");
    SCOPED(arena_release) Arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const StoreOptions options = {.s3_endpoint = cases[i].endpoint,
                                      .s3_region = cases[i].region};
        S3Client *client;
        Error err;
        assert_ok(s3_client_open(&options, &client, &err));
        const S3Url url = s3_client_url(client, (S3Object){cases[i].bucket, cases[i].key}, &arena);
        assert_string_equal(arena_printf(&arena, "%s%s%s", url.scheme, url.host, url.path),
                            cases[i].url);
        s3_client_close(client);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_is_signed_as_it_is_sent),
        cmocka_unit_test(the_body_the_token_and_tidied_headers_are_signed),
        cmocka_unit_test(aws_is_addressed_by_host_and_other_stores_by_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
