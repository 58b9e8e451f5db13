/* What can be told of credentials without a request. No test here opens a connection. */
#include <gtest/gtest.h>

#include <atomic>
#include <string>
#include <vector>

using std::atomic_bool;

extern "C" {
#include "libs/blobstore/aws_container.h"
#include "libs/blobstore/aws_web_identity.h"
#include "libs/blobstore/libcurl.h"
}

namespace {

using Variables = std::vector<std::string>;

std::string environment_of(const Variables &variables) {
    std::string text;
    for (const std::string &variable : variables)
        text += variable + '\0';
    return text;
}

std::string take(buffer *text) {
    std::string taken(reinterpret_cast<char *>(text->data), text->size);
    buffer_cleanup(text);
    return taken;
}

/* The URL, or else the error. */
std::string container_url(const Variables &variables) {
    EXPECT_EQ(libcurl_load(nullptr), 0);
    std::string environment = environment_of(variables);
    buffer url = {};
    struct error err = {};
    int r = aws_container_url({environment.data(), environment.size()}, &url, &err);
    return r < 0 ? error_text(&err, r) : take(&url);
}

std::string sts_url(const Variables &variables) {
    std::string environment = environment_of(variables);
    buffer url = {};
    aws_sts_url({environment.data(), environment.size()}, &url);
    return take(&url);
}

const std::string relative = "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=";
const std::string full = "AWS_CONTAINER_CREDENTIALS_FULL_URI=";

TEST(ContainerUrl, IsOnlyWhatTheVariablesName) {
    EXPECT_EQ(container_url({relative, full}), strerror(ENOENT));
    EXPECT_EQ(container_url({relative + "/v2/id", full + "http://localhost/"}),
              "http://169.254.170.2/v2/id");
    EXPECT_NE(container_url({relative + ".example.com/"}).find("slash"), std::string::npos);
}

TEST(ContainerUrl, IsPlainOnlyForThisHostsAgents) {
    for (const char *url : {"https://example.com/a", "http://127.8.0.1:80/a", "http://localhost",
                            "http://[::1]:1/", "http://169.254.170.2/a",
                            "http://169.254.170.23/v1/credentials", "http://[fd00:ec2::23]/v1"})
        EXPECT_EQ(container_url({full + url}), url);
    for (const char *url :
         {"http://example.com/", "http://127.0.0.1.example.com/", "http://localhost@example.com/",
          "http://169.254.169.254/", "file://localhost/etc/passwd", "localhost/a", "http://"})
        EXPECT_NE(container_url({full + url}).find("must be https"), std::string::npos) << url;
}

TEST(StsUrl, GoesByTheRegionUnlessAVariableNamesIt) {
    EXPECT_EQ(sts_url({}), "https://sts.us-east-1.amazonaws.com/");
    EXPECT_EQ(sts_url({"AWS_DEFAULT_REGION=eu-west-1", "AWS_ENDPOINT_URL_S3=http://s3"}),
              "https://sts.eu-west-1.amazonaws.com/");
    EXPECT_EQ(sts_url({"AWS_REGION=cn-north-1"}), "https://sts.cn-north-1.amazonaws.com.cn/");
    EXPECT_EQ(sts_url({"AWS_ENDPOINT_URL=http://all"}), "http://all");
    EXPECT_EQ(sts_url({"AWS_ENDPOINT_URL=http://all", "AWS_ENDPOINT_URL_STS=http://own"}),
              "http://own");
}

TEST(Expiry, HasAZoneAndMayHaveAFraction) {
    for (const char *text :
         {"2030-01-31T12:00:00Z", "2030-01-31T12:00:00.123456+00:00", "2030-01-31T14:30:00+02:30",
          "2030-01-31T07:00:00-0500", "2030-01-31T12:00:00UTC"}) {
        time_t expiry = 0;
        EXPECT_EQ(aws_parse_expiry(text, &expiry, nullptr), 0) << text;
        EXPECT_EQ(expiry, 1896091200) << text;
    }
    for (const char *text : {"", "1896091200", "2030-01-31T12:00:00", "2030-01-31T12:00:00Zx"}) {
        time_t expiry = 0;
        EXPECT_EQ(aws_parse_expiry(text, &expiry, nullptr), -ENOKEY) << text;
    }
}

} // namespace
