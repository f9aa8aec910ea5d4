// The API's tables are objects of equal-length columns.

export const lengthOf = (table) => Object.values(table)[0].length;
export const upTo = (length, first = 0) => Array.from({ length }, (_, index) => first + index);
export const distinct = (cells) => [...new Set(cells)];

export function rowsOf(table) {
  const columns = Object.entries(table);
  const rowAt = (row) => Object.fromEntries(columns.map(([name, cells]) => [name, cells[row]]));
  return upTo(lengthOf(table)).map(rowAt);
}

/** The rows whose `column` holds `value`. A table without that column is kept whole. */
export function where(table, column, value) {
  if (!table[column]) return table;
  const rows = upTo(lengthOf(table)).filter((row) => String(table[column][row]) === String(value));
  return Object.fromEntries(
    Object.entries(table).map(([name, cells]) => [name, rows.map((row) => cells[row])]),
  );
}
