// What benchmarks and tests reach in the built bundle. The package does not export it.
export { builtInSources } from '../connectors/index.ts';
export { NotReady } from './core/errors.ts';
export { DEFAULT_LIMITS } from './core/limits.ts';
export { tuneRuntime } from './core/runtime.ts';
export { builtInFormats } from './formats/index.ts';
export { MessageDecoder } from './mapping/message-decoder.ts';
export { bookkeepingColumn, columnsOptions, conditionOptions, explodeOptions } from './mapping/options.ts';
export { tableHeader } from './mapping/spec.ts';
export { Batch } from './table/batch.ts';
