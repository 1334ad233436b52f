"""SigLIP's tokenizer as a tokenizer.json. transformers has it only in Python, and the hub's file gives other ids."""

import re
import string
from typing import Any

from sentencepiece import sentencepiece_model_pb2
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

# Python lowers a sigma at the end of a word to another letter than elsewhere.
FINAL_SIGMA = Regex(r"\p{Cased}\p{Case_Ignorable}*\KΣ(?!\p{Case_Ignorable}*\p{Cased})")
LOWER_CASE = [normalizers.Replace(FINAL_SIGMA, "ς"), normalizers.Lowercase()]


def siglip_backend(tokenizer: Any) -> Tokenizer:
    saved = sentencepiece_model_pb2.ModelProto.FromString(tokenizer.sp_model.serialized_model_proto())
    pieces = [(each.piece, each.score) for each in saved.pieces]
    backend = Tokenizer(models.Unigram(pieces, saved.trainer_spec.unk_id, saved.trainer_spec.byte_fallback))
    charsmap = saved.normalizer_spec.precompiled_charsmap
    steps = [
        *(LOWER_CASE if tokenizer.do_lower_case else []),
        normalizers.Replace(Regex(f"[{re.escape(string.punctuation)}]"), ""),
        normalizers.Replace(Regex(r"[\s▁\x1c-\x1f]+"), " "),
        # This library's Precompiled does not compose characters as SentencePiece does, so NFKC does that first.
        *([normalizers.NFKC(), normalizers.Precompiled(charsmap)] if charsmap else []),
        normalizers.Replace(Regex(" {2,}"), " "),
        normalizers.Strip(),
    ]
    backend.normalizer = normalizers.Sequence(steps)
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Sequence([decoders.Metaspace(), decoders.ByteFallback()])
    backend.add_special_tokens(list(tokenizer.added_tokens_decoder.values()))
    end = tokenizer.eos_token
    backend.post_processor = processors.TemplateProcessing(f"$A {end}", special_tokens=[(end, tokenizer.eos_token_id)])
    return backend
