const FRAGMENT_LENGTH = 4;
/** An escape such as `\n`, `\xe9` or `%40`, a word, or any other character. */
const TOKEN = /(\\(?:x[\da-f]{2}|u[\da-f]{4}|.)|%[\da-f]{2})|([\p{L}\p{N}]+)|./gisu;

/**
 * Masks whatever may be a part of one of the values, in text that quotes them cut, folded or escaped,
 * as a traceback does. It also masks innocent words that a value happens to hold.
 */
export function maskFragments(text: string, values: readonly string[]): string {
  const known = values.map((value) => normalised(value).trim()).filter((value) => value !== '');
  const isInValue = (part: string): boolean => known.some((value) => value.includes(normalised(part)));
  const tokens = [...text.matchAll(TOKEN)];
  const masked = tokens.map(({ 0: token, 2: word, index }) => {
    if (word && isInValue(word)) return true;
    // A value may be joined to other letters, or have none.
    return known.some((value) => {
      const length = Math.min(FRAGMENT_LENGTH, value.length);
      for (let at = Math.max(0, index - length + 1); at < index + token.length; at++) {
        const fragment = text.slice(at, at + length).toLowerCase();
        if (fragment.length === length && value.includes(fragment)) return true;
      }
      return false;
    });
  });
  // Punctuation and escapes that touch a masked part may belong to it.
  const mayBelong = tokens.map(
    ([token, escaped, word]) => !word && (escaped !== undefined || isInValue(token)),
  );
  for (let at = 1; at < tokens.length; at++) masked[at] ||= mayBelong[at] && masked[at - 1];
  for (let at = tokens.length - 2; at >= 0; at--) masked[at] ||= mayBelong[at] && masked[at + 1];
  return tokens.map(([token], at) => (masked[at] ? (masked[at - 1] ? '' : '***') : token)).join('');
}

function normalised(text: string): string {
  return text.toLowerCase().replace(/\s+/g, ' ');
}
