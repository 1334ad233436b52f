"""Calls the server at the given address with Python's clients, and prints what they made of its answers."""

import json
import sys

import cohere
import openai
from langchain_openai import OpenAIEmbeddings

url, given = sys.argv[1], json.loads(sys.argv[2])
client = openai.OpenAI(base_url=f"{url}/v1", api_key="none")
chat = {"model": "llama", "messages": given["messages"], "max_tokens": given["maxTokens"]}
langchain = {"model": "prompted", "base_url": f"{url}/v1", "api_key": "none"}
ranking = {"model": "reranker", "query": given["query"], "documents": given["texts"]}


def refusal(call):
    try:
        call()
    except openai.BadRequestError as error:
        return error.param


with open(given["wav"], "rb") as file:
    transcript = client.audio.transcriptions.create(model="whisper", file=file, response_format="verbose_json")
answers = {
    "models": [each.id for each in client.models.list()],
    "embeddings": [each.embedding for each in client.embeddings.create(model="prompted", input=given["texts"]).data],
    "chat": client.chat.completions.create(**chat).choices[0].message.content,
    "streamed": "".join(
        each.choices[0].delta.content or "" for each in client.chat.completions.create(**chat, stream=True)
    ),
    "transcript": transcript.text,
    "tools": refusal(
        lambda: client.chat.completions.create(**chat, tools=[{"type": "function", "function": {"name": "f"}}])
    ),
    "langchain": OpenAIEmbeddings(**langchain, check_embedding_ctx_length=False).embed_documents(given["texts"]),
    "cohere": [
        [[each.index, each.relevance_score] for each in kind(api_key="none", base_url=url).rerank(**ranking).results]
        for kind in (cohere.Client, cohere.ClientV2)
    ],
}
print(json.dumps(answers))
