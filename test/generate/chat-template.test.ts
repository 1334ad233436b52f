import { expect, onTestFinished, test, vi } from 'vitest';
import { ChatTemplate } from '../../dist/generate/chat-template.js';
import { tokenizer } from '../../dist/generate/index.js';
import { expectError } from '../helpers/index.js';
import { answers, open, read, withFields } from './support.js';

test.each(answers.templates)("$template gives transformers' text", ({ template, messages, variables, text }) => {
  vi.useFakeTimers({ now: new Date(2025, 2, 2, 15, 4, 5), toFake: ['Date'] });
  onTestFinished(() => vi.useRealTimers());
  expect(new ChatTemplate({ chat_template: template }).render(messages, variables)).toBe(text);
});

test.each(["{{ 'a: ' + messages[0].content }}", 'a: {{ messages[0].content }}'])(
  'for %s, which knows only strings, text parts are joined and others are refused',
  async (source) => {
    const render = (...content) => new ChatTemplate({ chat_template: source }).render([{ role: 'user', content }]);
    expect(render({ type: 'text', text: 'one' }, { type: 'text', text: 'two' })).toBe('a: one\ntwo');
    await expectError(() => render({ type: 'image_url' }), { code: 'ERR_TORCH_ARGUMENT', message: 'only text parts' });
  },
);

test("a generation's variables reach the template, and tools choose the template for tools", async () => {
  const templates = { chat_template: '{{ word }}', tool_use_chat_template: 'a {{ tools[0] }}' };
  const { lm, model } = await open(withFields('llama', 'tokenizer_config.json', templates));
  const [{ prompt, tokens }] = answers.texts;
  const chat = [{ role: 'user', content: '' }];
  const options = { templateVariables: { word: prompt }, maxTokens: tokens.length };
  expect((await read(lm.generate(chat, options))).ids).toEqual(tokens);
  const withTools = tokenizer(model).encode(chat, { templateVariables: { tools: ['dog'] } });
  expect(tokenizer(model).decode(withTools)).toBe('a dog');
});
