import type { Json } from '../api/types';
import { text } from './format';

// A spreadsheet runs text that starts like a formula, in quotes too. One that splits at semicolons or tabs does not
// see our quotes, and starts a new cell after each of those and each line break.
const formula = /(^|[;\t\r\n])(?=(?:[^\S\t\r\n]|")*[=+\-@＝＋－＠])/g;

function cell(value: Json | undefined): string {
  const inert = typeof value === 'number' ? text(value) : text(value).replace(formula, "$1'");
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

export const csvLine = (values: (Json | undefined)[]) => values.map(cell).join(',') + '\r\n';

/** Without this at its start, Excel does not read a file as UTF-8. */
export const byteOrderMark = '\uFEFF';
