const MASK = '***';
/** A shorter secret is masked only as a whole word, so that `test` leaves `latest` alone. */
const ANYWHERE_LENGTH = 8;
/** A shorter secret is masked only where a credential would stand, since it is bound to be a word or a number. */
const WORD_LENGTH = 3;

const NOT_AFTER_WORD = '(?<![A-Za-z0-9])';
const NOT_BEFORE_WORD = '(?![A-Za-z0-9])';
const AFTER_CREDENTIAL_NAME = `(?<=(?:[Pp]assword|[Ss]ecret|[Tt]oken|psk|PSK|Bearer)["']?[ :=]{1,3}["']?)`;
const URL_PASSWORD = /(:\/\/[^\s:/@]{0,256}:)[^\s/]{1,1024}@/g;

/** Control characters, line separators, marks that reorder text, and halves of surrogate pairs. */
const UNPRINTABLE = /[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}\p{Cs}]/gu;
const SHORT_ESCAPES: Readonly<Record<string, string>> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };

const patterns = new WeakMap<ReadonlySet<string>, { size: number; pattern: RegExp }>();

/** Masks the secrets, and the password of any URL. The set may grow between calls. */
export function redact(text: string, secrets: ReadonlySet<string>): string {
  let known = patterns.get(secrets);
  if (known?.size !== secrets.size) {
    known = { size: secrets.size, pattern: patternOf(secrets) };
    patterns.set(secrets, known);
  }
  return text.replace(known.pattern, MASK).replace(URL_PASSWORD, `$1${MASK}@`);
}

function patternOf(secrets: ReadonlySet<string>): RegExp {
  const spellings = new Set([...secrets].flatMap(spellingsOf).filter((spelling) => spelling.trim() !== ''));
  // The longest first, since one secret may begin with another.
  const choices = [...spellings]
    .sort((a, b) => b.length - a.length)
    .map((spelling) => {
      const literal = spelling.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
      if (spelling.length >= ANYWHERE_LENGTH) return literal;
      return (
        (spelling.length >= WORD_LENGTH ? NOT_AFTER_WORD : AFTER_CREDENTIAL_NAME) + literal + NOT_BEFORE_WORD
      );
    });
  return new RegExp(choices.join('|') || '(?!)', 'g');
}

/** The ways in which errors quote text. */
function spellingsOf(secret: string): string[] {
  const spellings = [secret, JSON.stringify(secret).slice(1, -1), encodeURIComponent(secret.toWellFormed())];
  if (secret.length >= ANYWHERE_LENGTH) spellings.push(Buffer.from(secret).toString('base64'));
  return spellings;
}

/** Gives one line that a terminal shows and does not obey. The escapes are JSON's, so JSON stays JSON. */
export function printable(text: string): string {
  return text.replace(
    UNPRINTABLE,
    (character) => SHORT_ESCAPES[character] ?? `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

const MAX_REASON_LENGTH = 1000;

/** A reason that is fit to show. It is cut last, so that no part of a secret is left. */
export function showable(reason: string, secrets: ReadonlySet<string>): string {
  const text = printable(redact(reason, secrets));
  return text.length > MAX_REASON_LENGTH ? `${text.slice(0, MAX_REASON_LENGTH - 1).toWellFormed()}…` : text;
}
