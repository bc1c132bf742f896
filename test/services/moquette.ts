/** Moquette sends an unacknowledged message again every five seconds, which Mosquitto never does. */
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { install, mavenDependency } from './install.ts';
import { freePort, LOOPBACK } from './ports.ts';
import { java } from './prerequisites.ts';
import { scratchFolder } from './process.ts';
import { Server } from './server.ts';

const VERSION = '0.17';

/** Gives its classpath. */
export async function installMoquette(): Promise<string> {
  java();
  const folder = await install(`moquette-${VERSION}`, `Moquette ${VERSION}`, (target) => {
    mkdirSync(target, { recursive: true });
    copyFileSync(new URL('moquette.pom.xml', import.meta.url), join(target, 'pom.xml'));
    return mavenDependency('copy-dependencies', target, {
      'moquette.version': VERSION,
      outputDirectory: 'libs',
      excludeArtifactIds: 'slf4j-reload4j,slf4j-log4j12',
    });
  });
  return join(folder, 'libs', '*');
}

export async function startMoquette() {
  const classpath = await installMoquette();
  const folder = scratchFolder('moquette');
  const port = await freePort();
  // Unless told otherwise, it reports its use to its makers.
  const config = {
    host: LOOPBACK,
    port,
    websocket_port: 'disabled',
    telemetry_enabled: false,
    persistence_enabled: false,
  };
  const lines = Object.entries(config).map(([key, value]) => `${key} ${value}\n`);
  mkdirSync(join(folder, 'config'));
  writeFileSync(join(folder, 'config', 'moquette.conf'), lines.join(''));
  const jvm = ['-Xmx128m', '-XX:TieredStopAtLevel=1', `-Dmoquette.path=${folder}`];
  const server = new Server({
    name: 'Moquette',
    folder,
    command: java(),
    args: [...jvm, '-cp', classpath, 'io.moquette.broker.Server'],
    ready: /Server started/,
  });
  return Object.assign(await server.start(), { port, url: `mqtt://${LOOPBACK}:${port}` });
}
