#include "batch_ranks.h"

#include <stdlib.h>
#include <string.h>

#include "ranks.h"

typedef enum subject { WANTS_TASK, HAS_RESULT, LEAVES, HERE_IS_TASK, NO_TASK } subject;

/* Strings follow it, each with its NUL. */
typedef struct letter {
    subject subject;
    batch_result result; /* or just the tally of one who asks, or the index of a task */
} letter;

static bool send_letter(int to, letter head, char *const *texts, size_t count)
{
    size_t bytes = sizeof head;
    for (size_t i = 0; i < count; i++)
        bytes += strlen(texts[i]) + 1;
    char *data = allocated(malloc(bytes)), *end = mempcpy(data, &head, sizeof head);
    for (size_t i = 0; i < count; i++)
        end = stpcpy(end, texts[i]) + 1;
    return ranks_send(to, data, bytes);
}

static bool receive_letter(int *from, letter *head, text_list *texts)
{
    size_t bytes;
    char *data = ranks_receive(from, &bytes);
    if (!data)
        return false;
    memcpy(head, data, sizeof *head);
    for (size_t at = sizeof *head; at < bytes; at += strlen(data + at) + 1)
        text_list_take(texts, allocated(strdup(data + at)));
    free(data);
    return true;
}

static bool send_task(batch_ledger *ledger, int to)
{
    batch_task task;
    if (!ledger_take(ledger, &task))
        return send_letter(to, (letter){.subject = NO_TASK}, NULL, 0);
    const bool sent = send_letter(to, (letter){HERE_IS_TASK, {.index = task.index}},
                                  task.names.items, task.names.count);
    text_list_clear(&task.names);
    return sent;
}

bool batch_serve(batch_ledger *ledger, int *ranks_working)
{
    int from;
    letter head;
    text_list texts = {0};
    if (!*ranks_working || !receive_letter(&from, &head, &texts))
        return false;
    if (head.subject == HAS_RESULT)
        ledger_record(ledger, &head.result, &texts);
    if (head.subject == WANTS_TASK)
        ledger_add_tally(ledger, &head.result.tally);
    text_list_clear(&texts);
    *ranks_working -= head.subject == LEAVES;
    return head.subject != WANTS_TASK || send_task(ledger, from);
}

bool batch_ask_leader(const batch_tally *asker, batch_task *task)
{
    int from;
    letter head;
    text_list texts = {0};
    /* Any of this rank's askers may take any of their answers. */
    const bool found = send_letter(0, (letter){WANTS_TASK, {.tally = *asker}}, NULL, 0) &&
                       receive_letter(&from, &head, &texts) && head.subject == HERE_IS_TASK &&
                       texts.count >= 2;
    if (found)
        *task = (batch_task){head.result.index, texts};
    else
        text_list_clear(&texts);
    return found;
}

void batch_tell_leader(const batch_result *result, const text_list *messages)
{
    send_letter(0, (letter){HAS_RESULT, *result}, messages->items, messages->count);
}

void batch_leave_leader(void)
{
    send_letter(0, (letter){.subject = LEAVES}, NULL, 0);
}
