import type { Json } from '../api/types';
import { text } from './format';

function cell(value: Json | undefined): string {
  // A spreadsheet runs text that starts like a formula, in quotes too.
  const inert = typeof value === 'string' && /^\s*[=+\-@\t\r]/.test(value) ? `'${value}` : text(value);
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

export const csvLine = (values: (Json | undefined)[]) => values.map(cell).join(',') + '\r\n';
