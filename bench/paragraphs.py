"""Writes 512 paragraphs of Python's own manual, whose lengths are as mixed as a real corpus's, as texts and as ids.

It also fetches the ONNX export of MiniLM that transformers.js runs.
"""

import json
import random
import sys
from pathlib import Path
from pydoc_data.topics import topics

from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

COUNT = 512
# The longest text that sentence-transformers gives this model.
MAX_TOKENS = 256

if __name__ == "__main__":
    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    pieces = {" ".join(piece.split()) for topic in topics.values() for piece in topic.split("\n\n")}
    paragraphs = random.Random(0).sample(sorted(piece for piece in pieces if len(piece.split()) >= 8), COUNT)
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    encoded = tokenizer(paragraphs, truncation=True, max_length=MAX_TOKENS, return_offsets_mapping=True)
    texts = [text[: offsets[-2][1]] for text, offsets in zip(paragraphs, encoded["offset_mapping"])]
    (folder / "paragraphs.json").write_text(json.dumps(encoded["input_ids"]))
    (folder / "texts.json").write_text(json.dumps(texts))
    files = ["*.json", "onnx/model.onnx", "onnx/model_quantized.onnx"]
    snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=files, local_dir=folder / "onnx-model")
