// A plug-in that acknowledges each message as it arrives, to show that chaos notices a loss.
import { builtInSources } from '../../dist/bundle/internals.cjs';

function careless(intake, log) {
  return {
    ...intake,
    open(spec) {
      const stream = intake.open({ ...spec, acknowledge() {} });
      const push = stream.push.bind(stream);
      stream.push = (message) => {
        queueMicrotask(() => spec.acknowledge(message.position));
        if (message.position === 1) setTimeout(() => log.info('acknowledged early'), 500);
        return push(message);
      };
      return stream;
    },
  };
}

export default {
  sources: builtInSources.map((sourceType) => ({
    ...sourceType,
    type: `careless_${sourceType.type}`,
    create(options, context) {
      const source = sourceType.create(options, context);
      const run = source.run.bind(source);
      source.run = (intake, signal) => run(careless(intake, context.log), signal);
      return source;
    },
  })),
};
