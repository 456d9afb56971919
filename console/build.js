// Builds the files that the server embeds. With --check, it compares them instead of writing them.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import process from 'node:process';
import { build } from 'esbuild';

const OUTPUT = '../crates/server/console';
const GENERATED = '/* Generated from console/ by `npm run build`. */';

/** The licences of the bundled packages, each text once. */
function licenceNotices(inputs) {
  const packages = new Set(
    Object.keys(inputs).flatMap((path) => /(?<=^node_modules\/)(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
  );
  const holders = new Map();
  for (const name of [...packages].sort()) {
    const licence = readFileSync(join('node_modules', name, 'LICENSE'), 'utf8').trim();
    holders.set(licence, [...(holders.get(licence) ?? []), name]);
  }
  return [...holders].map(([licence, names]) => `/*! ${names.join(', ')}\n\n${licence}\n*/\n`).join('');
}

const { outputFiles, metafile } = await build({
  entryPoints: [
    { in: 'src/main.tsx', out: 'console' },
    { in: 'src/styles/index.css', out: 'console' },
  ],
  outdir: OUTPUT,
  bundle: true,
  minify: true,
  format: 'esm',
  target: ['chrome123', 'firefox124', 'safari17.5'],
  banner: { js: GENERATED, css: GENERATED },
  metafile: true,
  write: false,
});

const files = [
  ...outputFiles.map(({ path, text }) => [
    basename(path),
    path.endsWith('.js') ? text + licenceNotices(metafile.inputs) : text,
  ]),
  ...['index.html', 'icon.svg'].map((name) => [name, readFileSync(join('static', name), 'utf8')]),
];

for (const [name, text] of files) {
  const path = join(OUTPUT, name);
  if (existsSync(path) && readFileSync(path, 'utf8') === text) continue;
  if (process.argv.includes('--check')) {
    process.stderr.write(`${path} differs from its source. Run \`npm run build\` in console/.\n`);
    process.exitCode = 1;
  } else {
    writeFileSync(path, text);
  }
}
