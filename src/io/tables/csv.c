/* A table as CSV: one header row, then a line for each row. */
#include <string.h>

#include "io/formats/csv/csv_text.h"
#include "io/tables/formats.h"

/* Quotes any text that a reader could split, trim, or take for a comment or an empty line. */
static void put_text(vxm_stream *out, const char *text)
{
    const size_t length = strlen(text);
    const bool is_quoted = !length || strpbrk(text, ",;\"\t\r\n") || *text == '#' ||
                           vxm_blank_length(text) || text[length - 1] == ' ';
    fputs(is_quoted ? "\"" : "", out->text);
    fputs(vxm_starts_formula(text) ? "'" : "", out->text);
    for (const char *quote; (quote = strchr(text, '"')); text = quote + 1) {
        fwrite(text, 1, (size_t)(quote - text), out->text);
        fputs("\"\"", out->text);
    }
    fputs(text, out->text);
    fputs(is_quoted ? "\"" : "", out->text);
}

static void put_table(vxm_stream *out, const vxm_row_source *table)
{
    for (size_t c = 0; c < table->column_count; c++) {
        put_text(out, table->columns[c].name);
        fputs(c + 1 < table->column_count ? "," : "\n", out->text);
    }
    vxm_row_block block = {0};
    const vxm_datum *cells;
    for (int64_t row = 0; vxm_stream_takes_row(out, table, row, &block, &cells); row++)
        for (size_t c = 0; c < table->column_count; c++) {
            if (table->columns[c].type == VXM_COLUMN_TEXT)
                put_text(out, cells[c].text);
            else if (table->columns[c].type == VXM_COLUMN_INT64)
                fputs(vxm_integer_string(cells[c].integer).text, out->text);
            else
                fputs(vxm_real_string(cells[c].real).text, out->text);
            fwrite(c + 1 < table->column_count ? "," : "\n", 1, 1, out->text);
        }
    vxm_row_block_clear(&block);
}

void vxm_write_csv(vxm_stream *out, const vxm_measurements *found, const char *title)
{
    if (found->table) {
        put_table(out, found->table);
        return;
    }
    vxm_row_source table;
    out->status = vxm_measurements_table(found, &table, out->error);
    if (out->status == VXM_OK)
        put_table(out, &table);
    vxm_row_source_clear(&table);
}
