export { unframeJson } from './framing.ts';
export type { RegistryOptions } from './options.ts';
export { registryOptions } from './options.ts';
