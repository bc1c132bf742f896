import { createColumn, DecimalColumn } from '../columns.ts';
import { Rows } from '../rows.ts';

export type ColumnScales = readonly { readonly name: string; readonly scale?: number }[];

/**
 * Deephaven drops a decimal's trailing zeros when it is read, and yet tells the key 100 from 1E+2. This gives rows
 * that were read back the keys that they were written with: at the column's scale, or else with no exponent.
 */
export function respellKeys(rows: Rows, keys: readonly string[], options: ColumnScales): Rows {
  const columns = rows.columns.map((column, index) => {
    const { name, type } = rows.headers[index];
    if (!(column instanceof DecimalColumn) || !keys.includes(name)) return column;
    const scale = options.find((each) => each.name === name)?.scale ?? 0;
    const respelled = createColumn(type) as DecimalColumn;
    for (let row = 0; row < column.length; row++) respelled.appendPadded(column, row, scale);
    return respelled;
  });
  return new Rows(rows.headers, columns);
}
