const readonly = (names) => ({ globals: Object.fromEntries(names.map((name) => [name, 'readonly'])) });
const browser = [
  'AbortController', 'TextDecoderStream', 'addEventListener', 'document', 'fetch', 'history', 'location', 'sessionStorage',
];

module.exports = [
  require('@eslint/js').configs.recommended,
  { ignores: ['crates/server/console/**'], languageOptions: readonly(['process']) },
  { files: ['crates/server/console/*.js'], languageOptions: readonly(browser) },
];
