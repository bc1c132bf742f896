import type { Source, SourceType } from '../../src/plugin.ts';
import { type MqttOptions, mqttOptions, optionsFromUrl } from './options.ts';
import { MqttSource } from './source.ts';

export const mqttSource: SourceType<MqttOptions> = {
  type: 'mqtt',
  options: mqttOptions,
  create: (options, context): Source => new MqttSource(options, context),
  optionsFromUrl,
};
