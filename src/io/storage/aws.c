#include "io/storage/aws.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "io/storage/storage.h"

/* The key of each setting in a profile, and its variables in order of precedence. */
static const struct {
    const char *key, *variables[2];
} sources[VXM_AWS_COUNT] = {
    [VXM_AWS_KEY] = {"aws_access_key_id", {"AWS_ACCESS_KEY_ID"}},
    [VXM_AWS_SECRET] = {"aws_secret_access_key", {"AWS_SECRET_ACCESS_KEY"}},
    [VXM_AWS_TOKEN] = {"aws_session_token", {"AWS_SESSION_TOKEN"}},
    [VXM_AWS_REGION] = {"region", {"AWS_REGION", "AWS_DEFAULT_REGION"}},
    [VXM_AWS_ENDPOINT] = {"endpoint_url", {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}},
    [VXM_AWS_CA_BUNDLE] = {"ca_bundle", {"AWS_CA_BUNDLE"}}};

/* NULL if it is unset or empty. */
static const char *variable(const char *name)
{
    const char *value = name ? getenv(name) : NULL;
    return value && *value ? value : NULL;
}

static char *trimmed(char *text)
{
    text += strspn(text, " \t");
    for (char *end = strchr(text, '\0'); end > text && (end[-1] == ' ' || end[-1] == '\t');)
        *--end = '\0';
    return text;
}

/* Sets those of `values` that are NULL to the profile's, which point into `text`. Returns whether
 * the profile is there. */
static bool parse_profile(char *text, const char *profile, const char **values)
{
    bool found = false, is_inside = false;
    for (char *rest = text; rest;) {
        char *value = trimmed(strsep(&rest, "\n"));
        if (*value == '[') {
            char *title = value + 1;
            title[strcspn(title, "]")] = '\0';
            title = trimmed(title);
            is_inside =
                !strcmp(strncmp(title, "profile ", 8) ? title : trimmed(title + 8), profile);
            found |= is_inside;
            continue;
        }
        const char *key = trimmed(strsep(&value, "="));
        for (int v = 0; is_inside && value && v < VXM_AWS_COUNT; v++)
            if (!values[v] && !strcasecmp(key, sources[v].key))
                values[v] = trimmed(value);
    }
    return found;
}

/* Leaves `text` NULL if there is no such file. */
static vxm_status load(const char *named_by, const char *usual, char **text, vxm_error *error)
{
    const char *given = variable(named_by), *home = variable("HOME");
    if (given && !strncmp(given, "~/", 2)) {
        usual = given + 2;
        given = NULL;
    }
    if (!given && !home)
        return VXM_OK;
    const vxm_path path = given ? vxm_path_join(given, "") : vxm_path_join(home, usual);
    return vxm_entry_at(path.text).kind ? vxm_read_text_file(path.text, text, error) : VXM_OK;
}

bool vxm_is_aws_region(const char *text)
{
    return *text && strlen(text) < 64 &&
           !text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_")];
}

static vxm_status combine(char *const *files, vxm_aws_settings *settings, vxm_error *error)
{
    const char *profile = variable("AWS_PROFILE"), *stored[VXM_AWS_COUNT] = {NULL};
    profile = profile ? profile : variable("AWS_DEFAULT_PROFILE");
    bool found = !profile || !strcmp(profile, "default");
    for (int f = 0; f < 2; f++)
        found |= parse_profile(files[f], profile ? profile : "default", stored);
    if (!found)
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the AWS profile '%s' is in neither ~/.aws/credentials nor ~/.aws/config: "
                        "check AWS_PROFILE",
                        profile);
    const char *no_signing = variable("AWS_NO_SIGN_REQUEST");
    const bool is_anonymous =
        no_signing &&
        vxm_find_name(no_signing, (const char *const[]){"0", "no", "false", NULL}) < 0;
    const bool keys_are_given = variable(sources[VXM_AWS_KEY].variables[0]);
    for (int v = 0; v < VXM_AWS_COUNT; v++) {
        const char *value = variable(sources[v].variables[0]);
        value = value ? value : variable(sources[v].variables[1]);
        /* The key, its secret and its token come from one place. */
        if (v <= VXM_AWS_TOKEN)
            value = is_anonymous ? NULL : keys_are_given ? value : stored[v];
        else if (!value)
            value = stored[v];
        if (!value || !*value)
            value = v == VXM_AWS_REGION ? "us-east-1" : "";
        if (!(settings->values[v] = strndup(value, strcspn(value, "\r\n"))))
            return VXM_FAIL_MEMORY(error);
    }
    return VXM_OK;
}

static vxm_status check(vxm_aws_settings *settings, vxm_error *error)
{
    char *endpoint = settings->values[VXM_AWS_ENDPOINT];
    while (vxm_ends_with(endpoint, "/"))
        endpoint[strlen(endpoint) - 1] = '\0';
    if (*endpoint &&
        ((!vxm_starts_with(endpoint, "http://") && !vxm_starts_with(endpoint, "https://")) ||
         strpbrk(endpoint, "?#@")))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the S3 endpoint is no plain URL: set AWS_ENDPOINT_URL as in "
                        "https://s3.example.org");
    if (!vxm_is_aws_region(settings->values[VXM_AWS_REGION]))
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the AWS region is not valid: set AWS_REGION as in eu-west-1");
    if (*settings->values[VXM_AWS_KEY] && !*settings->values[VXM_AWS_SECRET])
        return VXM_FAIL(error, VXM_ERROR_ARGUMENT,
                        "the AWS access key has no secret: set AWS_SECRET_ACCESS_KEY, or "
                        "aws_secret_access_key in the profile");
    return VXM_OK;
}

vxm_status vxm_aws_settings_read(vxm_aws_settings *settings, vxm_error *error)
{
    char *files[2] = {NULL};
    vxm_status status = load("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials", &files[0], error);
    if (status == VXM_OK)
        status = load("AWS_CONFIG_FILE", ".aws/config", &files[1], error);
    if (status == VXM_OK)
        status = combine(files, settings, error);
    free(files[0]);
    free(files[1]);
    return status == VXM_OK ? check(settings, error) : status;
}

void vxm_aws_settings_clear(vxm_aws_settings *settings)
{
    for (int v = 0; v < VXM_AWS_COUNT; v++)
        free(settings->values[v]);
}
