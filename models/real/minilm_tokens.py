"""MiniLM with a vector for each token beside the sentence's, so that padded results have something to trim."""

import torch

from models.real._shared import OUTPUT, tokenize
from models.real.minilm import SENTENCES, pretrained
from models.support import case, save, write_answers


class TokenEmbedder(torch.nn.Module):
    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, text: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        hidden = self.encoder(input_ids=text["input_ids"], attention_mask=text["attention_mask"])[0]
        mask = text["attention_mask"].unsqueeze(-1).to(hidden.dtype)
        return {"tokens": hidden, "pooled": (hidden * mask).sum(1) / mask.sum(1)}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    embedder, tokenizer = pretrained()
    model = TokenEmbedder(embedder.encoder).eval()
    save(torch.jit.trace(model, (tokenize(tokenizer, SENTENCES),), strict=False), OUTPUT / "minilm_tokens")
    singles = [case(model, tokenize(tokenizer, [sentence])) for sentence in SENTENCES]
    write_answers(OUTPUT / "minilm_tokens", {"singles": singles})
