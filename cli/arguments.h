/* The commands and options, each declared once, and the command line taken apart by them. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "console.h"

typedef enum option_id {
    OPTION_OUTPUT,
    OPTION_PIPELINE,
    OPTION_AXES,
    OPTION_JOIN,
    OPTION_RAW,
    OPTION_PAGES,
    OPTION_MISSING,
    OPTION_SPACING,
    OPTION_INTERVAL,
    OPTION_DEVICES,
    OPTION_MEMORY,
    OPTION_DEVICE_MEMORY,
    OPTION_THREADS,
    OPTION_SCRATCH,
    OPTION_OVERWRITE,
    OPTION_RESUME,
    OPTION_COMPRESS,
    OPTION_FORMAT_VERSION,
    OPTION_LEVELS,
    OPTION_CHUNKS,
    OPTION_EXPLAIN,
    OPTION_REPORT,
    OPTION_QUIET,
    OPTION_JSON,
    OPTION_MARKDOWN,
    OPTION_TEST,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_MAN,
    OPTION_COMPLETION,
    OPTION_COUNT
} option_id;

#define OPTION_BIT(id) (1u << (id))

typedef struct option {
    const char *name;
    char letter;       /* 0 where there is no short form */
    const char *value; /* what help calls it; NULL for a switch */
    const char *help;
} option;

typedef struct arguments arguments;

typedef struct command {
    const char *name;
    const char *usage;
    const char *summary;
    const char *help;
    const char *example;
    unsigned options; /* the OPTION_BITs of those that it takes */
    exit_status (*run)(const arguments *given);
} command;

struct arguments {
    const command *command;           /* NULL only beside --help and those after it */
    const char *values[OPTION_COUNT]; /* NULL if not given; empty for a switch */
    const char *const *operands;      /* the words before -o */
    size_t operand_count;
    const char *const *pipeline; /* the words after it */
    size_t pipeline_count;
};

enum { COMMAND_COUNT = 5 };
extern const command commands[COMMAND_COUNT];
extern const option options[OPTION_COUNT];

/* `words` follow the program's name. They are rearranged, and the result points into them. */
exit_status arguments_parse(const char **words, size_t count, arguments *given);

/* `topic` may be NULL, for the overview. */
void print_help(const command *topic);
void print_manual(void);
void print_completion(void);

exit_status command_run(const arguments *given);
exit_status command_batch(const arguments *given);
exit_status command_info(const arguments *given);
exit_status command_devices(const arguments *given);
exit_status command_steps(const arguments *given);

#endif
