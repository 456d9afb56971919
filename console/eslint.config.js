import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import hooks from 'eslint-plugin-react-hooks';
import typescript from 'typescript-eslint';

const asText = 'Names, values and errors come from outside, so they are rendered as text.';

export default defineConfig(js.configs.recommended, {
  files: ['src/**/*.{ts,tsx}'],
  extends: [typescript.configs.strictTypeChecked],
  languageOptions: { parserOptions: { projectService: true } },
  plugins: { hooks },
  rules: {
    'hooks/rules-of-hooks': 'error',
    'hooks/exhaustive-deps': 'error',
    '@typescript-eslint/no-confusing-void-expression': ['error', { ignoreArrowShorthand: true }],
    '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
    'no-restricted-globals': [
      'error',
      { name: 'localStorage', message: 'Logins and statements must not outlive the tab.' },
    ],
    'no-restricted-syntax': [
      'error',
      { selector: 'JSXIdentifier[name="dangerouslySetInnerHTML"]', message: asText },
      { selector: 'Identifier[name=/^(innerHTML|outerHTML|insertAdjacentHTML)$/]', message: asText },
    ],
  },
});
