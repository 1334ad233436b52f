"""A small BERT with a WordPiece tokenizer, and texts that are awkward for tokenizers."""

import unicodedata
from typing import Any

import transformers

WORDS = "the cat sat on mat dog ran to old red barn find this ada paris ##s ##ed ' . , ? ! : 東 ο δ σ ς ##ο ##δ ##σ ##ς"
LETTERS = [prefix + letter for prefix in ("", "##") for letter in "abcdefghijklmnopqrstuvwxyz0123456789"]
VOCABULARY = list(dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.split(), *LETTERS]))
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1}
MAX_LENGTH = 48
TEXTS = [
    "The cat sat.",
    "",
    "🙂 Ada's dog ran to 東京, didn't it?",
    unicodedata.normalize("NFD", " Việt\u0085ΟΔΟΣ [SEP] ﾊﾟｿ𩸽 "),
]
LONG = "The old red barn. " * 9 + "Ada ran to Paris, 🙂 and the dog sat on the mat."


def word_pieces(**options: Any) -> Any:
    vocabulary = {token: index for index, token in enumerate(VOCABULARY)}
    return transformers.BertTokenizer(vocab=vocabulary, model_max_length=MAX_LENGTH, **options)


def bert_config(**options: Any) -> Any:
    sizes = {"vocab_size": len(VOCABULARY), "max_position_embeddings": MAX_LENGTH, **SIZES}
    return transformers.BertConfig(initializer_range=0.5, **sizes, **options)
