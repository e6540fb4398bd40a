export interface Question {
  text: string;
  where: string;
  /** Where the expression starts in the box. */
  offset: number;
}

export const isExpression = (input: string) =>
  /(^|[\s(!])(object|cells)[.[]|\w\(object\s*[,)]|^\s*(cluster|now)\s*([=!<>]=|[<>.-]\s|in\s)/.test(input);

/** Reads the search box: words, a CEL expression, or words followed by "where" and an expression. */
export function parseQuestion(input: string): Question {
  const keyword = /(^|\s)where\s+/.exec(input);
  if (keyword && !isExpression(input.slice(0, keyword.index))) {
    const offset = keyword.index + keyword[0].length;
    return { text: input.slice(0, keyword.index).trim(), where: input.slice(offset), offset };
  }
  return isExpression(input) ? { text: '', where: input, offset: 0 } : { text: input.trim(), where: '', offset: input.length };
}

/** CEL for events that have each word in what they say, which a query's text does not look at. */
export function eventsWith(words: string): string {
  const places = '[cells.Type, cells.Reason, cells.Message, cells.Object, object.metadata.name, object.metadata.namespace]';
  const lower = words.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
  return (lower.match(/\S+/g) ?? [])
    .map((word) => `${places}.exists(p, string(p).lowerAscii().contains(${JSON.stringify(word)}))`)
    .join(' && ');
}
