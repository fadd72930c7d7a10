#include "plan/tokens.h"

#include <stdlib.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define WORD_ENDS " \t\r\n!"

static vxm_status take_word(const char **text, char *word, vxm_error *error)
{
    const char *at = *text;
    while (*at && !strchr(WORD_ENDS, *at) && !vxm_blank_length(at)) {
        if (*at != '"' && *at != '\'') {
            *word++ = *at++;
            continue;
        }
        const char *end = strchr(at + 1, *at);
        if (!end)
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "the quote in %.*s is never closed",
                            (int)strcspn(*text, "\r\n"), *text);
        memcpy(word, at + 1, (size_t)(end - at - 1));
        word += end - at - 1;
        at = end + 1;
    }
    *word = '\0';
    *text = at;
    return VXM_OK;
}

vxm_status vxm_split_text(const char *text, bool comments, vxm_strings *tokens, vxm_error *error)
{
    char *word = malloc(strlen(text) + 1);
    vxm_status status = word ? VXM_OK : VXM_FAIL_MEMORY(error);
    while (status == VXM_OK && *text) {
        if (vxm_blank_length(text)) {
            text += vxm_blank_length(text);
        } else if (comments && *text == '#') {
            text += strcspn(text, "\n");
        } else if (strchr(WORD_ENDS, *text)) {
            status = vxm_strings_add(tokens, error, "%c",
                                     *text++ == '!' ? VXM_TOKEN_BANG : VXM_TOKEN_LINE_END);
        } else {
            status = take_word(&text, word, error);
            if (status == VXM_OK)
                status = vxm_strings_add(tokens, error, "%c%s", VXM_TOKEN_WORD, word);
        }
    }
    free(word);
    return status;
}

vxm_status vxm_split_words(const char *const *words, size_t count, vxm_strings *tokens,
                           vxm_error *error)
{
    for (size_t i = 0; i < count; i++) {
        if (!words[i])
            return VXM_FAIL(error, VXM_ERROR_ARGUMENT, "word %zu of the pipeline is NULL", i);
        if (count == 1)
            return vxm_split_text(words[0], false, tokens, error);
        VXM_TRY(strcmp(words[i], "!") == 0
                    ? vxm_strings_add(tokens, error, "%c", VXM_TOKEN_BANG)
                    : vxm_strings_add(tokens, error, "%c%s", VXM_TOKEN_WORD, words[i]));
    }
    return VXM_OK;
}

size_t vxm_key_length(const char *word)
{
    const size_t length = strspn(word, LETTERS "0123456789-");
    return strspn(word, LETTERS) && word[length] == '=' ? length : 0;
}

void vxm_text_add_quoted(vxm_text *text, const char *word)
{
    if (!strpbrk(word, WORD_ENDS "\"'#") && !strstr(word, "\xc2\xa0")) {
        vxm_text_add(text, "%s", word);
        return;
    }
    while (*word) {
        const char *quote = *word == '"' ? "'" : "\"";
        const size_t length = strcspn(word, quote);
        vxm_text_add(text, "%s%.*s%s", quote, (int)length, word, quote);
        word += length;
    }
}
