/* Cutting pipeline text into words, and quoting a word so that it is cut the same way again. */
#ifndef VXM_PLAN_TOKENS_H
#define VXM_PLAN_TOKENS_H

#include "base/text.h"

/* Each token is stored behind one character that says what it is. */
enum { VXM_TOKEN_WORD = 'w', VXM_TOKEN_BANG = '!', VXM_TOKEN_LINE_END = '\n' };

vxm_status vxm_split_text(const char *text, bool comments, vxm_strings *tokens, vxm_error *error);
vxm_status vxm_split_words(const char *const *words, size_t count, vxm_strings *tokens,
                           vxm_error *error);
/* The length of KEY in a word of the form KEY=VALUE, else 0. */
size_t vxm_key_length(const char *word);
void vxm_text_add_quoted(vxm_text *text, const char *word);

#endif
