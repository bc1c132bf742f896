import type { Source, SourceType } from '../../src/plugin.ts';
import { type RabbitMqOptions, rabbitmqOptions } from './options.ts';
import { RabbitMqSource } from './source.ts';
import { optionsFromUrl } from './url.ts';

export const rabbitmqSource: SourceType<RabbitMqOptions> = {
  type: 'rabbitmq',
  options: rabbitmqOptions,
  create: (options, context): Source => new RabbitMqSource(options, context),
  optionsFromUrl,
};
