import type { SourceType } from '../src/plugin.ts';
import { kafkaSource } from './kafka/index.ts';
import { mqttSource } from './mqtt/index.ts';
import { rabbitmqSource } from './rabbitmq/index.ts';

export const builtInSources: readonly SourceType[] = [kafkaSource, mqttSource, rabbitmqSource];
