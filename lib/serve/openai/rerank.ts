// POST /v1/rerank, in the shape that Cohere and Jina share. Cohere's newer clients call it as /v2/rerank.
import { randomUUID } from 'node:crypto';
import { isPlainObject } from '../../support/objects.js';
import { anyText, flag, wholeNumber } from '../../values/input/options.js';
import { MAX_TASK_ITEMS } from '../protocol/limits.js';
import type { InferResponse } from '../protocol/messages.js';
import { detailedRequest, type Endpoint, jsonContent, numbersOf, promptTokensOf } from './endpoint.js';
import { ignored, listUpTo, readFields, required, unsupported } from './fields.js';

/** A text, or an object that is ranked by its `text`. Its other fields only come back with it. */
function readDocument(value: unknown, where: string): { text: string } {
  return isPlainObject(value)
    ? { ...value, text: anyText(value.text, `${where}.text`) }
    : { text: anyText(value, where) };
}

const FIELDS = {
  model: ignored,
  query: anyText,
  documents: listUpTo(MAX_TASK_ITEMS, readDocument),
  top_n: wholeNumber(1),
  return_documents: flag,
  truncate: flag,
  rank_fields: unsupported(['text']),
  max_chunks_per_doc: unsupported(),
  max_tokens_per_doc: unsupported(),
  priority: ignored,
  user: ignored,
};

export const rerank: Endpoint = {
  task: 'rerank',
  translate(given) {
    const { top_n, return_documents, truncate, ...fields } = readFields(given, FIELDS);
    const query = required(fields.query, 'query');
    const documents = required(fields.documents, 'documents');
    const content = (response: InferResponse) => {
      const results = numbersOf(response, 'scores')
        .map((relevance_score, index) => ({
          index,
          relevance_score,
          document: return_documents ? documents[index] : undefined,
        }))
        .sort((a, b) => b.relevance_score - a.relevance_score)
        .slice(0, top_n);
      const tokens = promptTokensOf(response);
      // Jina's clients read the count from `usage`, and Cohere's from `meta`.
      const counts = { usage: { total_tokens: tokens }, meta: { tokens: { input_tokens: tokens } } };
      return jsonContent({ id: randomUUID(), model: response.modelName, results, ...counts });
    };
    const passages = documents.map(({ text }) => text);
    return { request: detailedRequest({ query: [query], passages }, { truncate }), content };
  },
};
