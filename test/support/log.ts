/** A Log that keeps its lines for assertions. */
export function recordingLog(lines = [], inherited = {}) {
  const write = (level) => (message, fields) => {
    lines.push({ level, message, ...inherited, ...fields });
  };
  return {
    lines,
    debug: write('debug'),
    info: write('info'),
    warn: write('warn'),
    error: write('error'),
    child: (fields) => recordingLog(lines, { ...inherited, ...fields }),
  };
}
