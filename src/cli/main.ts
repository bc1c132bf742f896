#!/usr/bin/env node
import { join } from 'node:path';
import { loadChunk } from './code-cache.ts';

loadChunk(join(import.meta.dirname, '../../bundle/program.cjs'));
