/* Keeping the secrets in URLs out of what is shown. */
#include <string.h>
#include <strings.h>

#include "base/text.h"

size_t vxm_url_scheme_length(const char *text)
{
    static const char *const schemes[] = {"http://", "https://", "s3://"};
    for (size_t s = 0; s < VXM_COUNT_OF(schemes); s++)
        if (!strncasecmp(text, schemes[s], strlen(schemes[s])))
            return strlen(schemes[s]);
    return 0;
}

static void cut(char *from, const char *to)
{
    memmove(from, to, strlen(to) + 1);
}

/* A query ends at ::, or at a blank that no further parameter follows. It leaves the punctuation of
 * the sentence around it. */
static const char *end_of_query(const char *query)
{
    const char *end = query + strcspn(query, " \t\n"), *part = strstr(query, "::");
    for (const char *at = end; *at && !strchr("\n?", *at); at++)
        if (*at == '&' && at[strcspn(at, "= \t\n")] == '=')
            end = at + strcspn(at, " \t\n");
    if (part && part < end && !memchr(part, '&', (size_t)(end - part)))
        return part;
    while (strchr(":,;)'\"", end[-1]))
        end--;
    return end;
}

/* Also of a scheme that we do not read, and of a URL that lost a slash to a library for paths. */
static size_t separator_length(const char *text, const char *at)
{
    if (!strncmp(at, "://", 3))
        return 3;
    const bool is_web = (at - text >= 4 && !strncasecmp(at - 4, "http", 4)) ||
                        (at - text >= 5 && !strncasecmp(at - 5, "https", 5));
    return is_web && !strncmp(at, ":/", 2) ? 2 : 0;
}

void vxm_redact(char *text)
{
    bool follows_url = false;
    for (char *at = text; at && *at; at++) {
        char *host = at + separator_length(text, at);
        if (host > at) {
            /* A password may have been typed with a bare slash, but a port has only digits. */
            const char *colon = host + strcspn(host, ":/?[ ");
            const bool has_password =
                *colon == ':' && !strchr("/?: ", colon[1 + strspn(colon + 1, "0123456789")]);
            size_t length = strcspn(host, "/? ");
            if (has_password && !memchr(host, '@', length))
                length = strcspn(host, " ");
            const char *sign = memrchr(host, '@', length);
            if (sign)
                cut(host, sign + 1);
            follows_url = true;
            at = host - 1;
        } else if (follows_url && *at == '?' && at[1] && at[1] != ' ') {
            cut(at, end_of_query(at));
            at--;
        }
    }
}
