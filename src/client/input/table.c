/*
 * table.c
 *		Reads the rows of a plain or CSV file.
 */
#include <inttypes.h>

#include "client/input/columns.h"
#include "client/input/layout.h"

static bool
is_row_count(SemsgText line)
{
	const char *space = memchr(line.data, ' ', line.length);
	SemsgText unit = semsg_text_from(line, space ? (size_t) (space - line.data) : 0);

	return line.data[0] == '(' &&
		   (semsg_text_equal(unit, SEMSG_LITERAL(" rows)")) ||
			semsg_text_equal(unit, SEMSG_LITERAL(" row)"))) &&
		   semsg_is_digits((SemsgText){line.data + 1, line.length - unit.length - 1});
}

bool
semsg_line_is_filler(SemsgText line)
{
	size_t marks = 0;

	line = semsg_cell_trim(line);

	/* An empty row of a spreadsheet still has its delimiters, and DOS ends a file with Ctrl-Z. */
	while (marks < line.length && line.data[marks] && strchr("-+=|,;\" \t\x1A", line.data[marks]))
		marks++;
	return marks == line.length || line.data[0] == '#' || is_row_count(line);
}

bool
semsg_is_full_path(SemsgText name)
{
	return name.length > 0 && (name.data[0] == '/' || memmem(name.data, name.length, "://", 3));
}

/* Gives the words that are too many to the file's name, unless they could be another field's. */
static void
join_name(const SemsgLayout *layout, const SemsgCommand *shape, SemsgCells *cells)
{
	int extra = cells->count - layout->count;
	int name = -1;

	for (int i = 0; i < layout->count; i++)
	{
		int field = layout->fields[i];

		if (field == shape->file_field)
			name = i;
		else if (field >= 0 && shape != &semsg_dump_shape &&
				 shape->fields[field].kind == SEMSG_KIND_TEXT)
			return;
	}
	if (extra <= 0 || name < 0)
		return;

	SemsgText last = cells->each[name + extra];

	cells->each[name].length = (size_t) (last.data + last.length - cells->each[name].data);
	cells->count = layout->count;
	for (int i = name + 1; i < cells->count; i++)
		cells->each[i] = cells->each[i + extra];
}

static bool
check_count(const SemsgLayout *layout, const SemsgCells *cells, SemsgError *error)
{
	bool at_blanks = layout->separator == SEMSG_SEPARATE_AT_BLANKS;

	/* Spreadsheets may leave out the empty cells at the end of a row. */
	if (at_blanks ? cells->count == layout->count : cells->count <= layout->count)
		return true;
	semsg_fail(error, "expected %d values, but found %d", layout->count, cells->count);
	return semsg_hint(error, at_blanks ? "Write - for an empty value. If a value holds blanks, "
										 "separate the values with tabs, or use CSV."
									   : "Put quotes around a value that holds the delimiter.");
}

bool
semsg_layout_apply(const SemsgLayout *layout, const SemsgCommand *shape, SemsgCells *cells,
				   SemsgValue *row, SemsgError *error)
{
	if (layout->separator == SEMSG_SEPARATE_AT_BLANKS)
		join_name(layout, shape, cells);
	if (!check_count(layout, cells, error))
		return false;
	memset(row, 0, SEMSG_MAX_FIELDS * sizeof(SemsgValue));
	for (int i = 0; i < cells->count; i++)
	{
		int field = layout->fields[i];

		if (field == SEMSG_COLUMN_COMMAND &&
			!semsg_column_check_command(shape, cells->each[i], error))
			return false;
		if (field >= 0 && !semsg_column_parse(&shape->fields[field],
											  semsg_cell_trim(cells->each[i]), &row[field], error))
			return false;
	}
	for (int i = 0; i < shape->field_count; i++)
		if (shape->fields[i].required && row[i].type == SEMSG_NULL)
			return semsg_fail(error, "%s is missing", shape->fields[i].column);
	return true;
}

static bool
make_row(const SemsgRows *rows, const SemsgLayout *layout, SemsgCells *cells, SemsgValue *row,
		 SemsgError *error)
{
	const SemsgValue *file = &row[rows->shape->file_field];

	if (!semsg_layout_apply(layout, rows->shape, cells, row, error))
		return false;
	for (int i = 0; i < rows->shape->field_count; i++)
	{
		if (row[i].type != SEMSG_STRING)
			continue;
		if (!semsg_rows_check_encoding(rows, row[i].text, error))
			return false;
		if (memchr(row[i].text.data, '\0', row[i].text.length))
			return semsg_fail(error, "%s contains a NUL byte", rows->shape->fields[i].column);
		if (memmem(row[i].text.data, row[i].text.length, "\033[", 2))
		{
			semsg_fail(error, "\"%s\" holds a terminal's colour codes", SEMSG_EXCERPT(row[i].text));
			return semsg_hint(error, "Make the list again with --color=never.");
		}
	}
	if (!layout->has_full_paths || semsg_is_full_path(file->text))
		return true;
	semsg_fail(error, "\"%s\" is not a full path or URL, unlike the other names",
			   SEMSG_EXCERPT(file->text));
	return semsg_hint(error, "Remove a title or a total, or start it with #. If it is a file, "
							 "say so with --format plain or --format csv.");
}

static bool
read_lines(SemsgRows *rows, SemsgSource *source, const SemsgLayout *layout, SemsgCells *cells,
		   SemsgError *error)
{
	SemsgValue row[SEMSG_MAX_FIELDS];
	SemsgText line;
	int64_t first_line = 0;

	while (!rows->stopped)
	{
		if (!semsg_source_line(source, false, &line, error))
			return false;
		if (!line.data)
			return !cells->is_open ||
				   semsg_fail(error,
							  "it is truncated, or the quote in line %" PRId64 " is not closed",
							  first_line);
		if (!cells->is_open && (source->line <= layout->header_line || semsg_line_is_filler(line)))
			continue;
		if (!cells->is_open)
			first_line = source->line;

		bool ok = semsg_cells_split(cells, layout->separator, line, error);

		if (cells->is_open)
			continue;
		rows->last_row_unterminated = source->unterminated;
		if (ok && source->unterminated && rows->shape == &semsg_dump_shape && cells->has_parser &&
			cells->seen < layout->count)
			return semsg_fail(error, "it is truncated in the middle of line %" PRId64,
							  source->line);
		ok = ok && make_row(rows, layout, cells, row, error);
		semsg_rows_deliver(rows, first_line, ok ? row : NULL, error);
	}
	return true;
}

bool
semsg_read_table(SemsgRows *rows, SemsgSource *source, SemsgError *error)
{
	SemsgLayout layout;
	SemsgCells cells = {0};
	bool ok = semsg_layout_find(rows, source, &layout, error) &&
			  read_lines(rows, source, &layout, &cells, error);

	semsg_cells_reset(&cells);
	return ok;
}
