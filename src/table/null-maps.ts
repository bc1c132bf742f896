import { type Column, createColumn, MapColumn, RepeatedColumn, UnionColumn } from './columns.ts';
import { Rows } from './rows.ts';

/** The column itself if it holds maps, and those inside it. */
function mapsIn(column: Column): MapColumn[] {
  if (column instanceof UnionColumn) return column.members.flatMap(mapsIn);
  if (!(column instanceof RepeatedColumn)) return [];
  return [...(column instanceof MapColumn ? [column] : []), ...column.children.flatMap(mapsIn)];
}

export function mayHaveNullMaps(column: Column): boolean {
  return mapsIn(column).some((map) => map.mayHaveNulls);
}

/** The same rows with an empty map for each null one in the named columns. The given rows stay as they are. */
export function withEmptyMaps(rows: Rows, names: readonly string[]): Rows {
  const columns = rows.columns.map((column, index) => {
    const { name, type } = rows.headers[index];
    if (!names.includes(name) || !mayHaveNullMaps(column)) return column;
    const copy = createColumn(type);
    copy.appendRange(column, 0, column.length);
    for (const map of mapsIn(copy)) map.makeNullsEmpty();
    return copy;
  });
  return new Rows(rows.headers, columns);
}
